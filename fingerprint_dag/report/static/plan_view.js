// Conflicts from above, and the replay of a chosen one, from what plan_view.py makes.

const CONFLICT_KINDS = {
  crossing: { label: "crossing", color: VERMILION, symbol: "x" },
  merging: { label: "merging", color: "#e69f00", symbol: "triangle-up" },
  lane_change: { label: "lane change", color: "#009e73", symbol: "diamond" },
  rear_end: { label: "rear-end", color: BLUE, symbol: "circle" },
};
const LONG_PLAN = 6; // times as long as it is wide
const AROUND_CONFLICTS_M = 20;

const marginsText = ({ pet_s, min_ttc_s }) =>
  [pet_s === null ? [] : `post-encroachment time ${shown(pet_s, 2)} s`, min_ttc_s === null ? [] : `time to collision ${shown(min_ttc_s, 2)} s`].flat().join(", ");
const around = (values, room) => extent(values).map((end, side) => end + (side ? room : -room));
// Without a twentieth at each end.
const middle = (values) => values.toSorted((a, b) => a - b).slice(values.length / 20, Math.ceil(values.length * 0.95));
const planAxes = (plan, x, y) => ({
  xaxis: axis(plan.alongRoad ? "Along the road (m)" : "x (m)", { showgrid: false, ...x }),
  yaxis: axis(plan.alongRoad ? "Across the road (m)" : "y (m)", { showgrid: false, ...y }),
});
const pathLines = (plan) => ({
  type: "scatter",
  mode: "lines",
  ...plan.paths,
  line: { color: "#d3d9df", width: 1, simplify: false },
  hoverinfo: "skip",
  showlegend: false,
});

function setUpPlanView(content) {
  const menu = byId("plan-place");
  offer(menu, content.plans.map((plan, number) => [number, plan.name]));
  menu.onchange = () => {
    const plan = content.plans[menu.value];
    const conflicts = records(plan.conflicts).map((conflict, number) => ({ ...conflict, number, replay: plan.replays[number] }));
    let chosen;
    const pick = (conflict, isAsked = true) => {
      chosen = conflict;
      table.showChosen();
      schedule("replay", () => drawReplay(content, plan, conflict));
      if (isAsked) goTo("replay-card");
    };
    const columns = [
      buttonColumn("Kind", (conflict) => capitalised(CONFLICT_KINDS[conflict.kind].label)),
      numberColumn("At (s)", (conflict) => conflict.frame / content.frameRate, 1),
      textColumn("First", (conflict) => conflict.other_vehicle_id),
      textColumn("Second", (conflict) => conflict.vehicle_id),
      textColumn("Entered the other's way", (conflict) => conflict.encroacher_id),
      numberColumn("Post-encroachment (s)", (conflict) => conflict.pet_s, 2),
      numberColumn("To collision (s)", (conflict) => conflict.min_ttc_s, 2),
      numberColumn("Rank", (conflict) => conflict.number + 1),
    ];
    const table = pagedTable("closest", { columns, order: [columns.at(-1), false], isChosen: (conflict) => conflict === chosen, onChoose: pick });
    table.fill(conflicts.filter((conflict) => conflict.replay));
    const show = (isWhole) => schedule("plan", () => drawPlan(plan, conflicts, isWhole, { zoomOut: () => show(true), pick }));
    show(false);
    pick(conflicts[0], false);
  };
  menu.onchange();
}

function drawPlan(plan, conflicts, isWhole, { zoomOut, pick }) {
  const kinds = Object.entries(CONFLICT_KINDS).filter(([name]) => plan.counts[name]);
  const total = kinds.reduce((sum, [name]) => sum + plan.counts[name], 0);
  const spots = records(plan.hotSpots);
  const isLong = Math.max(...plan.extent) > LONG_PLAN * Math.min(...plan.extent);
  const rates = spots.map((spot, rank) => `no. ${rank + 1} has ${shown(spot.conflicts)} for ${shown(spot.vehicles)}`);
  byId("plan-reading").textContent = [
    `${counted(total, "conflict")}${total > conflicts.length ? `, of which the closest ${shown(conflicts.length)} are drawn` : ""}, over a sample of the paths.`,
    "A larger mark can be chosen for a replay.",
    isLong ? "The two axes have different scales." : "",
    spots.length ? `Hot spots are the squares of ${plan.squareSize} m with more conflicts for the road users who passed than chance explains: ${rates.join(", ")}.` : "No square has more than chance explains.",
  ].join(" ");
  const dots = kinds.map(([name, { label, ...look }]) => {
    const own = conflicts.filter((conflict) => conflict.kind === name).toReversed();
    return {
      type: "scatter",
      mode: "markers",
      name: `${label} (${shown(plan.counts[name])})`,
      x: own.map((conflict) => conflict.x),
      y: own.map((conflict) => conflict.y),
      customdata: own.map((conflict) => conflict.number),
      text: own.map((conflict) => `${plain(conflict.vehicle_id)} after ${plain(conflict.other_vehicle_id)}<br>${marginsText(conflict).replace(", ", "<br>")}`),
      hovertemplate: "%{text}<extra></extra>",
      marker: { ...look, size: own.map((conflict) => (conflict.replay ? 11 : 6)), opacity: 0.85 },
    };
  });
  const [x, y] = ["x", "y"].map((name) => (isWhole || isLong ? {} : { range: around(middle(plan.conflicts[name]), AROUND_CONFLICTS_M) }));
  const layout = {
    height: isLong ? 340 : Math.min(560, byId("plan-card").clientWidth + 110),
    showlegend: true,
    ...planAxes(plan, x, isLong ? y : { ...y, scaleanchor: "x" }),
    shapes: spots.map(({ x, y }) => ({ type: "rect", x0: x, x1: x + plan.squareSize, y0: y, y1: y + plan.squareSize, line: { color: INK, width: 1 } })),
    annotations: spots.map(({ x, y }, rank) => note(`<b>${rank + 1}</b>`, { x, y, xanchor: "left", yanchor: "bottom" })),
  };
  const onClick = ({ customdata }) => conflicts[customdata].replay && pick(conflicts[customdata]);
  return draw("plan", { data: [pathLines(plan), ...dots], layout }, { caveat: caveat([plan]), subject: plan.name, zoomOut, onClick });
}

// The outlines of these road users at one step, as one line with a break after each.
function outlines(users, step) {
  const corners = users.flatMap((user) => {
    const at = user.step.indexOf(step);
    if (at < 0) return [];
    const [cos, sin, half, side] = [Math.cos(user.angle[at]), Math.sin(user.angle[at]), user.length / 2, user.width / 2];
    const nose = Math.max(half - side / 2, 0);
    const shape = [[-half, -side], [nose, -side], [half, 0], [nose, side], [-half, side], [-half, -side]];
    return [...shape.map(([ahead, left]) => [user.x[at] + ahead * cos - left * sin, user.y[at] + ahead * sin + left * cos]), [null, null]];
  });
  return { x: corners.map(([x]) => x), y: corners.map(([, y]) => y) };
}

async function drawReplay(content, plan, conflict) {
  const [slider, button] = [byId("replay-step"), byId("replay-play")];
  const named = (id) => conflict.replay.filter((user) => user.vehicle_id === id);
  const parties = [...named(conflict.other_vehicle_id), ...named(conflict.vehicle_id)];
  const groups = [
    { name: "others", color: "#a3acb5", users: conflict.replay.filter((user) => !parties.includes(user)) },
    { name: `first: ${wrapped(conflict.other_vehicle_id)}`, color: BLUE, users: named(conflict.other_vehicle_id) },
    { name: `second: ${wrapped(conflict.vehicle_id)}`, color: VERMILION, users: named(conflict.vehicle_id) },
  ];
  byId("replay-reading").textContent =
    `${capitalised(CONFLICT_KINDS[conflict.kind].label)} at ${shown(conflict.frame / content.frameRate, 1)} s: ${marginsText(conflict)}. ` +
    `${conflict.encroacher_id === null ? "" : `${conflict.encroacher_id} entered the other's way. `}The boxes are to scale. Choose another conflict below.`;
  const stop = () => {
    clearInterval(button.timer);
    button.textContent = "Play";
  };
  stop();
  [slider.min, slider.max] = extent(parties.flatMap((user) => user.step));
  slider.value = 0;
  const tell = () => {
    const seconds = slider.valueAsNumber / content.frameRate;
    byId("replay-time").textContent = slider.ariaValueText = seconds ? `${shown(Math.abs(seconds), 1)} s ${seconds < 0 ? "before" : "after"} the closest moment` : "The closest moment";
  };
  const move = () => {
    tell();
    const shapes = groups.map((group) => outlines(group.users, slider.valueAsNumber));
    Plotly.restyle(byId("plot-replay"), { x: shapes.map(({ x }) => x), y: shapes.map(({ y }) => y) }, [0, 1, 2]);
  };
  tell();
  const boxes = groups.map(({ name, color, users }) => ({
    type: "scatter",
    mode: "lines",
    name,
    ...outlines(users, slider.valueAsNumber),
    fill: "toself",
    fillcolor: color,
    line: { color, width: 1, simplify: false },
    hoverinfo: "skip",
    zorder: 1,
  }));
  const trails = groups.slice(1).flatMap(({ color, users }) =>
    users.map(({ x, y }) => ({ ...pathLines(plan), x, y, line: { color, width: 1.5, dash: "dot" } })),
  );
  const [x, y] = ["x", "y"].map((name) => ({ range: around(parties.flatMap((user) => user[name]), 6) }));
  const width = byId("replay-card").clientWidth;
  const layout = {
    height: Math.round(Math.min(Math.max((width * (y.range[1] - y.range[0])) / (x.range[1] - x.range[0]), 120), 380, width)) + 110,
    showlegend: true,
    ...planAxes(plan, x, { ...y, scaleanchor: "x" }),
  };
  await draw("replay", { data: [...boxes, pathLines(plan), ...trails], layout }, { caveat: caveat([plan]), subject: plan.name });
  slider.oninput = () => {
    stop();
    move();
  };
  button.onclick = () => {
    if (button.textContent !== "Play") return stop();
    button.textContent = "Pause";
    if (slider.value === slider.max || slider.valueAsNumber === 0) slider.value = slider.min;
    move();
    button.timer = setInterval(() => {
      slider.stepUp();
      move();
      if (slider.value === slider.max) stop();
    }, (1000 * slider.step) / content.frameRate);
  };
}
