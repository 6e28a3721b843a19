// One driver: their facts, fingerprint, explanation and motion.

const THINNED_AWAY = "This driver was thinned away to keep the report small. For a run, `fingerprint explain` shows them in full.";
const LONGEST_HEADWAY_S = 8;
const PANELS = [
  { column: "speed_mps", title: "Speed<br>(m/s)", absent: "No speed is known." },
  { column: "accel_mps2", title: "Acceleration<br>(m/s²)", absent: "No acceleration is known." },
  { column: "time_headway_s", title: "Time<br>headway (s)", absent: "No leader is known while moving." },
  { column: "lane", title: "Lane<br>(number)", absent: "The data gives no lane." },
];

// `choose` is absent on the page of a single driver.
async function showDriver(content, driver, choose) {
  byId("driver-name").textContent = `Vehicle ${driver.vehicle_id}`;
  byId("driver-place").textContent = placeName(driver.place);
  const facts = [
    ["Score", shown(driver.aggressiveness_score)],
    [`${shown(100 * content.interval)}% interval`, `${shown(driver.score_low)} to ${shown(driver.score_high)}`],
    ["Style", styleLabel(content, driver)],
    ["Seen for", `${shown(driver.duration_s)} s`],
    ["Mean speed", driver.mean_speed_mps === null ? "unknown" : `${shown(driver.mean_speed_mps, 1)} m/s`],
    ["Probability (paper's rule)", driver.aggressive_probability === null ? "no segment" : shown(driver.aggressive_probability, 2)],
  ];
  const items = (contents) => contents.map((each) => element("li", {}, ...[each].flat()));
  const similar = driver.similar?.map((row) => similarDriver(driver, content.drivers[row], choose)) ?? [THINNED_AWAY];
  byId("driver-facts").replaceChildren(
    ...facts.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value))),
  );
  byId("driver-reasons").replaceChildren(...items(driver.sentences ?? [THINNED_AWAY]));
  byId("driver-similar").replaceChildren(...items(similar.length ? similar : ["There is no other driver to compare with."]));

  const simulated = driver.place.simulated;
  await draw("fingerprint", fingerprintFigure(content, driver), { simulated });
  if (!driver.traced) {
    byId("motion-reading").textContent = THINNED_AWAY;
    return hidePlot("motion");
  }
  byId("motion-reading").textContent = driver.events.length
    ? "Safety events are shaded, and marked on the speed where they begin. A hollow mark is one that others or the road forced."
    : "No safety event was found in this passage.";
  await draw("motion", motionFigure(content, driver, await loadTraces(content, driver.place)), { simulated, zoom: true });
}

function similarDriver(driver, other, choose) {
  const name = `Vehicle ${other.vehicle_id}`;
  const where = other.place === driver.place ? "" : ` in ${placeName(other.place)}`;
  return [
    choose ? element("button", { onclick: () => choose(other.row) }, name) : name,
    `${where}: score ${shown(other.aggressiveness_score)}, ${other.style}`,
  ];
}

function fingerprintFigure(content, driver) {
  const traits = content.traits;
  const y = traits.map((trait) => trait.label);
  const band = (from, to, color) => ({
    type: "bar",
    orientation: "h",
    y,
    base: traits.map((trait) => trait.peers[from] ?? 0),
    x: traits.map((trait) => trait.peers[to] - trait.peers[from]),
    width: 0.5,
    marker: { color },
    hoverinfo: "skip",
    showlegend: false,
  });
  const dots = (name, values, marker) => ({
    type: "scatter",
    mode: "markers",
    name,
    y,
    x: traits.map((trait) => (driver[trait.name] === null ? null : values[trait.name] ?? null)),
    marker,
    hovertemplate: "%{x:+.2f} SD",
  });
  const typical = content.styles[driver.style].traits;
  const unseen = traits.filter((trait) => driver[trait.name] === null);
  return {
    data: [
      band(0, 3, "#e6eaee"),
      band(1, 2, "#c5ccd3"),
      ...(typical ? [dots("typical of the style", typical, { symbol: "diamond-open", size: 9, color: MUTED })] : []),
      dots("this driver", driver, { size: 11, color: BLUE, line: { color: "white", width: 1 } }),
    ],
    layout: {
      height: 120 + 35 * traits.length,
      barmode: "overlay",
      showlegend: true,
      xaxis: axis("Less ← trait (SD) → more", { zeroline: true }),
      yaxis: { type: "category", range: [traits.length - 0.5, -0.5], showgrid: false, ticks: "", showline: false, dtick: 1 },
      annotations: unseen.map((trait) => note("no evidence", { x: 0, y: traits.indexOf(trait), bgcolor: "white" })),
    },
  };
}

function motionFigure(content, driver, samples) {
  const own = [];
  for (let i = samples.row.indexOf(driver.row); samples.row[i] === driver.row; i++) {
    // An index that is not there gives a gap in the line.
    if (own.length && samples.track[i] !== samples.track[i - 1]) own.push(-1);
    own.push(i);
  }
  const seconds = (frame) => (frame - driver.first_frame) / content.frameRate;
  const frames = own.map((i) => samples.frame[i]);
  const xaxis = axis(`Time since frame ${driver.first_frame} (s)`, { anchor: `y${PANELS.length}` });
  const layout = { height: 540, xaxis, annotations: [] };

  const lines = PANELS.map((panel, number) => {
    const suffix = number ? number + 1 : "";
    const values = own.map((i) => samples[panel.column][i]);
    const known = values.filter(Number.isFinite);
    const top = 1 - number / PANELS.length;
    const yaxis = axis(panel.title, { domain: [top - 0.84 / PANELS.length, top], fixedrange: true, nticks: 5 });
    const [least, most] = [known.reduce((a, b) => Math.min(a, b), Infinity), known.reduce((a, b) => Math.max(a, b), 0)];
    if (!known.length) {
      Object.assign(yaxis, { showticklabels: false, showgrid: false, ticks: "" });
      layout.annotations.push(note(panel.absent, { xref: "paper", x: 0.5, yref: `y${suffix} domain`, y: 0.5, bgcolor: "white" }));
    } else if (panel.column === "lane") {
      Object.assign(yaxis, { range: [least - 0.6, most + 0.6], dtick: Math.ceil((most - least + 1) / 5) });
    } else if (panel.column === "time_headway_s") {
      // Near standstill it grows without bound, and would flatten all the rest.
      yaxis.range = [0, 1.1 * Math.min(most, Math.max(LONGEST_HEADWAY_S, 2 * least))];
    }
    layout[`yaxis${suffix}`] = yaxis;
    return {
      type: "scatter",
      mode: "lines",
      x: frames.map(seconds),
      y: values,
      text: frames,
      yaxis: `y${suffix}`,
      line: { color: BLUE, width: 1.5, shape: panel.column === "lane" ? "hv" : "linear" },
      showlegend: false,
      hovertemplate: "%{y} at %{x:.1f} s, frame %{text}<extra></extra>",
    };
  });

  const speedAt = (frame) => lines[0].y[frames.findLastIndex((each) => each <= frame)];
  const marks = content.kinds.flatMap((kind, number) => {
    const events = driver.events.filter((event) => event.kind === number);
    if (!events.length) return [];
    return {
      type: "scatter",
      mode: "markers",
      name: kind.label,
      showlegend: true,
      x: events.map((event) => seconds(event.start_frame)),
      y: events.map((event) => speedAt(event.start_frame)),
      text: events.map((event) => `${kind.measure} ${shown(event.peak, 2)} ${kind.unit}${event.forced ? ", forced" : ""}`),
      marker: {
        ...kind.marker,
        size: 11,
        line: { width: 2, color: kind.marker.color },
        symbol: events.map((event) => kind.marker.symbol + (event.forced ? "-open" : "")),
      },
      cliponaxis: false,
      hovertemplate: "%{text}<extra></extra>",
    };
  });
  layout.shapes = driver.events.map((event) => ({
    type: "rect",
    layer: "below",
    x0: seconds(event.start_frame),
    x1: seconds(event.end_frame + 1),
    yref: "paper",
    y0: layout[`yaxis${PANELS.length}`].domain[0],
    y1: 1,
    fillcolor: content.kinds[event.kind].marker.color,
    opacity: 0.16,
    line: { width: 0 },
  }));
  return { data: [...lines, ...marks], layout };
}
