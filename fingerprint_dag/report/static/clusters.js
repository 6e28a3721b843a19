// Where events begin, by lane and stretch of the road.

const STRETCHES = 30;

function drawClusters(content, view, kind) {
  const events = view.drivers.flatMap((driver) => driver.events).filter((event) => kind === "" || event.kind.name === kind);
  const road = extent(view.onRoad.map((i) => view.samples.position_m[i]));
  const placed = events.filter((event) => event.position_m !== null);
  if (!placed.length) {
    byId("clusters-reading").textContent = events.length
      ? "The data has no positions for these events."
      : noEventsText(content, view.drivers, content.kinds.filter((each) => kind === "" || each.name === kind));
    return hidePlot("clusters");
  }
  const [least, most] = extent([...road.filter(Number.isFinite), ...placed.map((event) => event.position_m)]);
  const width = 5 * Math.max(Math.ceil((most - least) / STRETCHES / 5), 1);
  const origin = width * Math.floor(least / width);
  const stretch = (position) => Math.floor((position - origin) / width);
  const lanes = inOrder([...view.lanes, ...new Set(placed.map((event) => laneName(event.lane)))]);
  const counts = lanes.map(() => Array(stretch(most) + 1).fill(0));
  for (const event of placed) counts[lanes.indexOf(laneName(event.lane))][stretch(event.position_m)]++;
  const totals = counts[0].map((_, at) => counts.reduce((sum, lane) => sum + lane[at], 0));
  const busiest = origin + width * totals.indexOf(Math.max(...totals));
  byId("clusters-reading").textContent =
    `Where events begin, forced ones included, in the recording and direction chosen above. The most in any ${width} m is ` +
    `${shown(Math.max(...totals))} of ${shown(placed.length)}, from ${shown(busiest)} to ${shown(busiest + width)} m. ` +
    "These are counts, so a busier lane has more, and an event already under way counts where its vehicle enters.";
  const fullest = Math.max(...counts.flat());
  const cells = {
    type: "heatmap",
    x0: origin + width / 2,
    dx: width,
    y: lanes,
    z: counts,
    zmin: 0,
    zmax: fullest,
    colorscale: [[0, "#f5f6f8"], [0.35, "#fdbe85"], [1, "#a63603"]],
    colorbar: { ...colourBar(`Events per ${width} m`), dtick: Math.ceil(fullest / 4) },
    xgap: 1,
    ygap: 2,
    hovertemplate: "%{z} in lane %{y}, near %{x} m<extra></extra>",
  };
  const layout = {
    height: Math.min(Math.max(90 + 30 * lanes.length, 200), 600),
    xaxis: axis("Position along the road (m)", { showgrid: false }),
    yaxis: axis("Lane (number)", { type: "category", autorange: "reversed", showgrid: false, ticks: "", showline: false, visible: lanes.join() !== UNKNOWN_LANE }),
  };
  const subject = `${view.subject}, ${kind ? placed[0].kind.label : "all events"}`;
  return draw("clusters", { data: [cells], layout }, { caveat: caveat([view.place]), subject });
}
