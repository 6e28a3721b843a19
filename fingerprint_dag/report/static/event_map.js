// The map of where the logs' events cluster, from what event_map.py makes.

const RATE_COLOURS = [[0, "#fdd49e"], [0.5, "#ef6548"], [1, "#7f0000"]];

function setUpEventMap(content) {
  const map = content.eventMap;
  const menu = byId("places-kind");
  const hidden = map.radius
    ? `Nothing is shown within ${shown(map.radius)} m of where any trip starts, ends or parks, which leaves ` +
      `${shown(map.shownKm)} of ${shown(map.km)} km and ${shown(map.shownEvents)} of ${shown(map.events)} events.`
    : "Nothing is hidden, so the map shows where trips start and end.";
  if (!map.roads) {
    byId("places-reading").textContent = `There is no map. ${hidden} The setting is private_radius_m.`;
    return hidePlot("places");
  }
  const labelOf = (name) => content.kinds.find((kind) => kind.name === name)?.label ?? "all events";
  const names = Object.keys(map.kinds);
  offer(menu, (names.length > 2 ? names : names.slice(-1)).map((name) => [name, capitalised(labelOf(name))]));
  const strokes = records(map.roads);
  const roads = {
    type: "scatter",
    mode: "lines",
    x: strokes.flatMap((stroke) => [stroke.x, stroke.next_x, null]),
    y: strokes.flatMap((stroke) => [stroke.y, stroke.next_y, null]),
    line: { color: "#a3acb5", width: 1.2, simplify: false },
    hoverinfo: "skip",
    name: "roads driven",
  };
  const toWorst = (spot) => visitEvent(content.events[spot.worst]);
  const columns = [
    { ...numberColumn("Spot", (spot) => spot.rank), numeric: false, cell: (spot) => element("button", {}, `Spot ${spot.rank}`) },
    numberColumn("Events", (spot) => spot.events),
    numberColumn("On trips", (spot) => spot.trips),
    numberColumn("Driven there (km)", (spot) => spot.km, 1),
    numberColumn("Per km", (spot) => spot.rate, 2),
    textColumn("The worst", (spot) => `${capitalised(content.events[spot.worst].kind.label)}: ${peakText(content.events[spot.worst])}`),
  ];

  const show = () =>
    schedule("places", () => {
      const { usual, squares, hot, spots: table } = map.kinds[menu.value];
      const spots = records(table).map((spot, number) => ({ ...spot, rank: number + 1 }));
      byId("places-reading").textContent = [
        squares ? `A dot is a square of ${map.spotSize} m with events: the larger, the more, and the darker, the more per km driven there.` : "No event is on the map.",
        squares ? `The mean is ${shown(usual, 2)} per km. ${hot ? "A hot spot, ringed, has" : "No square has"} more than chance explains, and on several trips.` : "",
        squares > spots.length ? `These are the ${shown(spots.length)} of ${shown(squares)} squares that stand out most.` : "",
        hidden,
      ].join(" ");
      byId("hot-spots").hidden = !hot;
      pagedTable("spots", { columns, order: [columns[0], false], onChoose: toWorst }).fill(spots.filter((spot) => spot.hot));
      const width = byId("places-card").clientWidth;
      const height = Math.min(720, width + 110);
      const layout = {
        height,
        showlegend: false,
        xaxis: axis("East (km)", { showgrid: false }),
        yaxis: axis("North (km)", { showgrid: false, scaleanchor: "x" }),
      };
      return draw("places", { data: [roads, ...(spots.length ? [spotDots(spots.toReversed(), usual, Math.min(width / 45, 20), height)] : [])], layout }, {
        caveat: caveat(content.recordings),
        subject: labelOf(menu.value),
        zoomOut: show,
        onClick: (point) => toWorst(spots[point.customdata - 1]),
      });
    });
  menu.onchange = show;
  show();
}

function spotDots(spots, usual, largest, height) {
  const each = (value) => spots.map(value);
  const most = Math.max(...each((spot) => spot.events), 4);
  return {
    type: "scatter",
    mode: "markers+text",
    x: each((spot) => spot.x),
    y: each((spot) => spot.y),
    customdata: each((spot) => spot.rank),
    text: each((spot) => (spot.hot && spot.rank <= PAGE_ROWS ? String(spot.rank) : "")),
    textposition: "top right",
    textfont: { weight: "bold", shadow: "auto" },
    hovertext: each((spot) => `${counted(spot.events, "event")} on ${counted(spot.trips, "trip")}<br>${shown(spot.rate, 2)} per km, over ${shown(spot.km, 1)} km`),
    hovertemplate: "%{hovertext}<extra></extra>",
    marker: {
      size: each((spot) => 3 + largest * Math.sqrt(spot.events / most)),
      color: each((spot) => spot.shrunk),
      cmin: usual,
      cmax: Math.max(...each((spot) => spot.shrunk), 4 * usual),
      colorscale: RATE_COLOURS,
      colorbar: { title: { text: "Events per km, shrunk to the mean", side: "top" }, orientation: "h", y: -50 / (height - 150), yanchor: "top", ypad: 0, lenmode: "pixels", len: 230 },
      opacity: 0.9,
      line: { color: INK, width: each((spot) => (spot.hot ? 2 : 0)) },
    },
  };
}
