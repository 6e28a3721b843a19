// The time-space diagram of one lane, with the chosen driver marked.

const MOST_DRAWN_SAMPLES = 40000;
const VIRIDIS = ["#440154", "#482475", "#414487", "#355f8d", "#2a788e", "#21918c", "#22a884", "#44bf70", "#7ad151", "#bddf26"];
const BLUE_TO_ORANGE = ["#08519c", "#3182bd", "#6baed6", "#a3c4dc", "#c4c9ce", "#d2c7ba", "#fdbe85", "#fd8d3c", "#e6550d", "#a63603"];
const DRIVER_LINE = { type: "scatter", mode: "lines", hovertemplate: "%{text}<extra></extra>" };

function drawDiagram(content, view, listeners) {
  const { samples, lane, span, driver } = view;
  const [first, last] = span ? span.map((time) => time * content.frameRate) : [-Infinity, Infinity];
  // A second beyond each end, so that thinned lines reach the edges.
  const inSpan = (i) => first - content.frameRate <= samples.frame[i] && samples.frame[i] <= last + content.frameRate;
  const inLane = (i) => laneName(samples.lane[i]) === lane;
  const points = view.onRoad.filter((i) => inSpan(i) && inLane(i));
  if (!points.length) {
    byId("diagram-reading").textContent = "There is no diagram, since the page has no positions for this lane and time.";
    return hidePlot("diagram");
  }
  const stride = Math.ceil(points.length / MOST_DRAWN_SAMPLES);
  byId("diagram-reading").textContent = [
    "Each line is a profiled vehicle: the steeper, the faster, and a band that leans backwards is a stop-and-go wave.",
    "Choose a line to see that driver.",
    span ? "Time is as in the figure above, and zooming one zooms both." : "",
    lane === UNKNOWN_LANE ? "The data gives no lane for these vehicles, so they share one diagram and their lines may cross." : "",
    view.place.complete ? "" : "The data lacks some of the traffic, so an empty space need not be an empty road.",
    view.drivers.every((each) => each.in_diagram) ? "" : "The diagram is thinned to the first vehicles to enter, and the highest scores.",
    stride > 1 ? `Lines are drawn through one sample in ${stride}.` : "",
  ].join(" ");

  const own = driver ? samplesOf(driver, samples).filter((i) => i < 0 || inSpan(i)) : [];
  const marked = (name, wanted, line) => {
    if (!own.some((i) => i >= 0 && wanted(i))) return [];
    const text = hoverText(driver);
    const x = own.map((i) => samples.frame[i] / content.frameRate);
    const y = own.map((i) => (wanted(i) ? samples.position_m[i] : null));
    return { ...DRIVER_LINE, name: wrapped(name), x, y, text: x.map(() => text), line: { color: VERMILION, ...line } };
  };
  const data = [
    ...colouredLines(content, view, points, stride),
    marked(driver && vehicleName(driver), inLane, { width: 4 }),
    marked("the same, in another lane", (i) => !inLane(i), { width: 2, dash: "dot" }),
  ].flat();
  const where = lane === UNKNOWN_LANE ? "the road" : `lane ${lane}`;
  const layout = {
    height: 520,
    margin: TIME_MARGINS,
    showlegend: true,
    xaxis: axis(content.motion.timeTitle, { showgrid: false, ...(span && { range: span }) }),
    yaxis: axis(`Position along ${where} (m)`, { showgrid: false }),
  };
  const subject = `${driver ? `${vehicleName(driver)}, ` : ""}${view.subject}${lane === UNKNOWN_LANE ? "" : `, ${where}`}`;
  const warning = caveat([view.place], content.simulatedModel && view.colour === "score");
  return draw("diagram", { data, layout }, { caveat: warning, subject, ...listeners });
}

// An SVG line has one colour, so each colour is one line with many gaps. The last trace is their colour bar.
function colouredLines(content, { samples, colour }, points, stride) {
  const bySpeed = colour === "speed";
  const colours = bySpeed ? VIRIDIS : BLUE_TO_ORANGE;
  const top = bySpeed ? Math.max(5 * Math.ceil(extent(samples.speed_mps)[1] / 5), 5) : 100;
  const value = (i) => (bySpeed ? samples.speed_mps[i] : content.drivers[samples.row[i]].aggressiveness_score ?? NaN);
  const empty = (line, options) => ({ ...DRIVER_LINE, x: [], y: [], text: [], customdata: [], line: { width: 1.3, ...line }, ...options });
  const lines = colours.map((color) => empty({ color }, { showlegend: false }));
  const unknown = empty({ color: INK, width: 0.8, dash: "dash" }, { name: `no ${colour}` });
  const names = [];
  const extend = (line, i) => {
    const driver = content.drivers[samples.row[i]];
    line.x.push(driver ? samples.frame[i] / content.frameRate : null);
    line.y.push(driver ? samples.position_m[i] : null);
    line.text.push(driver && (names[driver.row] ??= hoverText(driver)));
    line.customdata.push(driver?.row);
  };
  const continues = (at) => points[at] === points[at - 1] + 1 && samples.track[points[at]] === samples.track[points[at - 1]];
  let from, open;
  points.forEach((i, at) => {
    if (!continues(at)) return ([from, open] = [i, null]);
    if (i - from < stride && continues(at + 1)) return;
    const line = lines[Math.min(Math.floor((value(from) / top) * lines.length), lines.length - 1)] ?? unknown;
    if (line !== open) for (const point of [-1, from]) extend(line, point);
    extend(line, i);
    [from, open] = [i, line];
  });
  const colorscale = colours.flatMap((color, number) => [number, number + 1].map((edge) => [edge / colours.length, color]));
  // Under the diagram, where it takes no width from the time axis.
  const colorbar = {
    title: { text: bySpeed ? "Speed (m/s)" : "Score (0 to 100)", side: "top" },
    ...{ orientation: "h", y: -0.17, yanchor: "top", lenmode: "pixels", len: 230, ypad: 0 },
  };
  const marker = { color: [0], cmin: 0, cmax: top, colorscale, colorbar };
  return [...lines, unknown, { type: "scatter", mode: "markers", x: [null], y: [null], marker, showlegend: false }];
}
