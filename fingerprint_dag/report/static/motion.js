// One driver's motion, in the panels that motion.py lays out, with each event on the quantity that it rests on.

// The same on the time-space diagram, so that a moment is at the same place in both.
const TIME_MARGINS = { l: 72, r: 14 };

function setUpMotion(content) {
  const show = () =>
    schedule("motion", async () => {
      const { driver, span } = selection;
      const figure = driver.traced && motionFigure(content, driver, await loadTraces(content, driver.place), span);
      byId("motion-absent").textContent = figure ? figure.absent : THINNED_AWAY;
      if (!figure?.data?.length) return hidePlot("motion");
      await draw("motion", figure, {
        caveat: caveat([driver.place]),
        subject: subjectOf(driver),
        zoomOut: () => zoomTo(driver.seen),
        onZoom: (zoomed) => zoomTo(zoomed, show),
      });
    });
  followers.choice.push(show);
  followers.span.push(show);
}

const eventText = (event) =>
  `<b>${capitalised(event.kind.label)}${event.forced ? ", forced" : ""}</b><br>${peakText(event)}, from ${shown(event.span[0], 1)} s`;

function motionFigure(content, driver, samples, span) {
  const { panels, panelHeight, timeTitle, shapes, limit } = content.motion;
  const own = samplesOf(driver, samples);
  const x = own.map((i) => samples.frame[i] / content.frameRate);
  const drawn = panels.filter((panel) => own.some((i) => Number.isFinite(samples[panel.column][i])));
  const layout = {
    height: 110 + panelHeight * drawn.length,
    margin: TIME_MARGINS,
    grid: { rows: drawn.length, columns: 1, pattern: "coupled", ygap: 0.16 },
    xaxis: axis(timeTitle, { range: span }),
    showlegend: true,
    shapes: [],
  };
  const addShape = (shape, place) =>
    layout.shapes.push({ ...shape, ...place, showlegend: !layout.shapes.some((other) => other.name === shape.name) });

  const data = drawn.flatMap((panel, number) => {
    const suffix = number ? number + 1 : "";
    const yaxis = `y${suffix}`;
    const events = driver.events.filter((event) => event.kind.name in panel.kinds);
    for (const y of panel.thresholds) addShape(shapes.threshold, { yref: yaxis, y0: y, y1: y });
    for (const { span: [x0, x1] } of events) addShape(shapes.shade, { yref: `${yaxis} domain`, x0, x1 });
    // The line's points lie under an event's mark and win the hover, so they name the event too.
    const text = x.map((time) => {
      const event = events.find(({ span: [start, end] }) => start - 1 <= time && time <= end + 1);
      return event ? `${eventText(event)}<br>` : "";
    });
    const onAxis = (value) => Math.max(value, panel.floor ?? -Infinity);
    const values = own.map((i) => samples[panel.column][i]);
    // A logarithmic axis always reaches from 0.5 to 2, or it might have a single tick.
    const [least, most] = extent([0.5, 2, ...panel.thresholds, ...values.map(onAxis)]);
    layout[`yaxis${suffix}`] = { ...panel.yaxis, ...(panel.floor && { range: [least / 1.25, most * 1.25].map(Math.log10) }) };
    const hovertemplate = `%{text}${panel.title} %{customdata}${panel.column === "lane" ? "" : ` ${panel.unit}`} at %{x:.1f} s<extra></extra>`;
    const line = { ...panel.line, x, y: values.map(onAxis), customdata: values, text, hovertemplate, yaxis };
    const limits = panel.column === "speed_mps" ? own.map((i) => samples.speed_limit_mps[i]) : [];
    const marks = [...Map.groupBy(events, (event) => event.kind.marks[Number(event.forced)])].map(([look, some]) => {
      const [times, y] = [some.map((event) => event.worst_frame / content.frameRate), some.map((event) => onAxis(event.worst_value ?? NaN))];
      return { ...look, x: times, y, text: some.map(eventText), yaxis };
    });
    return [...(limits.some(Number.isFinite) ? [{ ...limit, x, y: limits, hoverinfo: "skip", yaxis }] : []), line, ...marks];
  });
  const lacks = (column) => !drawn.some((panel) => panel.column === column);
  const absent = [
    driver.place.hasPrivateEnds && "Motion is hidden near where the trip starts, ends or parks, since it would lead there.",
    lacks("speed_mps") && !driver.place.hasPrivateEnds && "No speed is known.",
    lacks("time_gap_s") && !driver.place.isLog && "No leader is known close ahead while moving.",
    lacks("lane") && !driver.place.isLog && "The data gives no lane.",
  ];
  return { data, layout, absent: absent.filter(Boolean).join(" ") };
}
