// The road: a time-space diagram of one lane, and where events cluster.

const MOST_DRAWN_SAMPLES = 40000;
const STRETCHES = 30;
const UNKNOWN_LANE = "unknown";
const VIRIDIS = ["#440154", "#482475", "#414487", "#355f8d", "#2a788e", "#21918c", "#22a884", "#44bf70", "#7ad151", "#bddf26"];
const BLUE_TO_ORANGE = ["#08519c", "#3182bd", "#6baed6", "#a3c4dc", "#c4c9ce", "#d2c7ba", "#fdbe85", "#fd8d3c", "#e6550d", "#a63603"];

const laneName = (lane) => (Number.isFinite(lane) ? String(lane) : UNKNOWN_LANE);
const inOrder = (names) => [...new Set(names)].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));

// Returns a function that draws both figures for what the menus say.
function setUpRoad(content, choose) {
  const menus = Object.fromEntries(["place", "direction", "lane", "colour", "kind"].map((name) => [name, byId(`road-${name}`)]));
  offer(menus.place, content.places.map((place, number) => [number, placeName(place)]));
  const sizes = content.places.map(() => 0);
  for (const driver of content.drivers) sizes[content.places.indexOf(driver.place)]++;
  menus.place.value = sizes.indexOf(Math.max(...sizes));
  offer(menus.kind, [["", "All"], ...kindChoices(content)]);

  async function show() {
    const place = content.places[menus.place.value];
    const samples = await loadTraces(content, place);
    if (place !== content.places[menus.place.value]) return;
    const drivers = content.drivers.filter((driver) => driver.place === place);
    const directions = inOrder(drivers.map((driver) => String(driver.direction ?? 0)));
    offer(menus.direction, directions.map((direction, number) => [direction, `Carriageway ${number + 1}`]));
    const direction = Number(menus.direction.value);
    const onRoad = [...samples.row.keys()].filter(
      (i) => (samples.direction[i] || 0) === direction && content.drivers[samples.row[i]].in_diagram && !isNaN(samples.position_m[i]),
    );
    const lanes = inOrder([...new Set(onRoad.map((i) => samples.lane[i]))].map(laneName));
    offer(menus.lane, lanes.map((lane) => [lane, capitalised(lane)]));
    const inLane = onRoad.filter((i) => laneName(samples.lane[i]) === menus.lane.value);
    const events = drivers.filter((driver) => (driver.direction ?? 0) === direction).flatMap((driver) => driver.events);
    const options = { simulated: place.simulated, zoom: true, choose };
    const thinned = drivers.some((driver) => !driver.in_diagram);
    const view = { lane: menus.lane.value, colour: menus.colour.value, thinned, complete: place.complete };
    await showDiagram(content, samples, inLane, view, options);
    const ofKind = events.filter((event) => menus.kind.value === "" || event.kind === Number(menus.kind.value));
    await showClusters(ofKind, lanes, extent(onRoad.map((i) => samples.position_m[i])), { simulated: place.simulated });
  }

  for (const menu of Object.values(menus)) menu.onchange = show;
  return show;
}

function extent(values) {
  return values.reduce(([least, most], value) => [value < least ? value : least, value > most ? value : most], [Infinity, -Infinity]);
}

function showDiagram(content, samples, inLane, { lane, colour, thinned, complete }, options) {
  if (!inLane.length) {
    byId("diagram-reading").textContent = "There is no diagram, since the page has no positions for this part of the road.";
    return hidePlot("diagram");
  }
  const stride = Math.ceil(inLane.length / MOST_DRAWN_SAMPLES);
  byId("diagram-reading").textContent = [
    "Each line is a profiled vehicle: the steeper, the faster, and a band that leans backwards is a stop-and-go wave.",
    "Choose a line to see that driver.",
    lane === UNKNOWN_LANE ? "The data gives no lane for these vehicles, so they share one diagram and their lines may cross." : "",
    complete ? "" : "The data lacks some of the traffic, so an empty space need not be an empty road.",
    thinned ? "The diagram is thinned to the first vehicles to enter." : "",
    stride > 1 ? `Lines are drawn through one sample in ${stride}.` : "",
  ].join(" ");

  const bySpeed = colour === "speed";
  const colours = bySpeed ? VIRIDIS : BLUE_TO_ORANGE;
  const top = bySpeed ? Math.max(5 * Math.ceil(extent(samples.speed_mps)[1] / 5), 5) : 100;
  const value = (i) => (bySpeed ? samples.speed_mps[i] || 0 : content.drivers[samples.row[i]].aggressiveness_score);
  const [start] = extent(samples.frame);
  // An SVG line has one colour, so each colour is one line with many gaps.
  const lines = colours.map((color) => ({
    type: "scatter",
    mode: "lines",
    x: [],
    y: [],
    text: [],
    customdata: [],
    line: { color, width: 1.2 },
    hovertemplate: "%{text}<extra></extra>",
  }));
  const names = [];
  const extend = (line, i) => {
    const driver = content.drivers[samples.row[i]];
    line.x.push(driver ? (samples.frame[i] - start) / content.frameRate : null);
    line.y.push(driver ? samples.position_m[i] : null);
    line.text.push(driver && (names[driver.row] ??= `Vehicle ${plain(driver.vehicle_id)}, score ${shown(driver.aggressiveness_score)}`));
    line.customdata.push(driver?.row);
  };
  const continues = (at) => inLane[at] === inLane[at - 1] + 1 && samples.track[inLane[at]] === samples.track[inLane[at - 1]];
  let from, open;
  inLane.forEach((i, at) => {
    if (!continues(at)) return ([from, open] = [i, null]);
    if (i - from < stride && continues(at + 1)) return;
    const line = lines[Math.min(Math.floor((value(from) / top) * lines.length), lines.length - 1)];
    if (line !== open) for (const point of [-1, from]) extend(line, point);
    extend(line, i);
    [from, open] = [i, line];
  });
  const colorscale = colours.flatMap((color, number) => [number, number + 1].map((edge) => [edge / colours.length, color]));
  const colorbar = colourBar(bySpeed ? "Speed (m/s)" : "Aggressiveness score (0 to 100)");
  const scale = { type: "scatter", mode: "markers", x: [null], y: [null], marker: { color: [0], cmin: 0, cmax: top, colorscale, colorbar } };
  const layout = {
    height: 460,
    showlegend: false,
    xaxis: axis("Time (s)", { showgrid: false }),
    yaxis: axis(`Position along ${lane === UNKNOWN_LANE ? "the road" : `lane ${lane}`} (m)`, { showgrid: false }),
  };
  return draw("diagram", { data: [...lines, scale], layout }, options);
}

function showClusters(events, roadLanes, road, options) {
  const placed = events.filter((event) => event.position_m !== null);
  if (!placed.length) {
    byId("clusters-reading").textContent = events.length
      ? "The data has no positions for these events."
      : "No such event was found in the recording and direction chosen above. All but hard braking need a known leader or follower.";
    return hidePlot("clusters");
  }
  const [least, most] = extent([...road.filter(Number.isFinite), ...placed.map((event) => event.position_m)]);
  const width = 5 * Math.max(Math.ceil((most - least) / STRETCHES / 5), 1);
  const origin = width * Math.floor(least / width);
  const stretch = (position) => Math.floor((position - origin) / width);
  const lanes = inOrder([...roadLanes, ...new Set(placed.map((event) => laneName(event.lane)))]);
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
    yaxis: axis("Lane (number)", { type: "category", autorange: "reversed", showgrid: false, ticks: "", showline: false }),
  };
  return draw("clusters", { data: [cells], layout }, options);
}
