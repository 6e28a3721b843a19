// The table of all drivers.

const FILTERS = ["place", "style", "kind", "low", "high"];
const ownEvents = (driver) => driver.events.filter((event) => !event.forced);

function driverColumns(content) {
  const ifAny = (test, ...columns) => (content.drivers.some(test) ? columns : []);
  const noScore = (d) => element("span", { className: "reason" }, `No score: ${d.unscored_reason}`);
  return [
    buttonColumn("Vehicle", (d) => d.vehicle_id),
    numberColumn("Score", (d) => d.aggressiveness_score),
    { ...numberColumn(`${shown(100 * content.interval)}% interval`, (d) => d.score_low), cell: intervalText },
    { ...textColumn("Style", (d) => d.style), cell: (d) => (d.unscored_reason ? noScore(d) : styleLabel(content, d)) },
    ...ifAny((d) => d.place !== content.places[0], textColumn("Recording", (d) => placeName(d.place))),
    ...ifAny((d) => d.driver !== null && d.driver !== d.vehicle_id, textColumn("Person", (d) => d.driver)),
    numberColumn("Events", (d) => ownEvents(d).length),
    numberColumn("Seen for (s)", (d) => d.duration_s),
    numberColumn("Mean speed (m/s)", (d) => d.mean_speed_mps, 1),
    ...ifAny((d) => d.aggressive_probability !== null, numberColumn("Probability", (d) => d.aggressive_probability, 2)),
  ];
}

function filtered(content, drivers) {
  const [place, style, kind, low, high] = FILTERS.map((name) => byId(`filter-${name}`).value);
  const score = (d) => Math.round(d.aggressiveness_score ?? NaN);
  return drivers.filter(
    (d) =>
      (place === "" || d.place === content.places[place]) &&
      (style === "" || d.style === style) &&
      (kind === "" || ownEvents(d).some((event) => event.kind.name === kind)) &&
      (low === "" || score(d) >= Number(low)) &&
      (high === "" || score(d) <= Number(high)),
  );
}

// The very id comes first, then ids that contain the text. Recordings' names are full of digits, so they come last.
function searched(drivers, text) {
  const typed = text.trim().toLowerCase();
  if (!typed) return drivers;
  const query = typed.replace(/^vehicle\s+/, "");
  const id = (d) => d.vehicle_id.toLowerCase();
  const words = query.split(/[\s,]+/);
  const isNamed = (d) => [typed, query, ...words].includes(id(d));
  const byVehicle = drivers.filter((d) => id(d).includes(query));
  const about = (d) => [d.vehicle_id, d.driver, d.place.name, ...d.attributes.map(([, value]) => value)].join(" ").toLowerCase();
  const found = byVehicle.length ? byVehicle : drivers.filter((d) => words.every((word) => about(d).includes(word)));
  return found.sort((a, b) => isNamed(b) - isNamed(a));
}

function setUpTable(content) {
  const columns = driverColumns(content);
  const table = pagedTable("drivers", {
    columns,
    order: [columns[1], true],
    narrow: (drivers) => searched(filtered(content, drivers), byId("search").value),
    isChosen: (driver) => driver === selection.driver,
    onChoose: visitDriver,
    none: "No driver matches.",
  });
  const styles = Object.keys(content.styles).filter((style) => content.drivers.some((d) => d.style === style));
  const all = (choices) => (choices.length > 1 ? [["", "Any"], ...choices] : [["", "Any"]]);
  offer(byId("filter-place"), all(content.places.map((place, number) => [number, placeName(place)])));
  offer(byId("filter-style"), all(styles.map((style) => [style, style])));
  offer(byId("filter-kind"), all(kindChoices(content)));
  byId("filters").oninput = table.filter;
  table.fill(content.drivers);
  followers.choice.push(() => {
    if (table.showChosen()) return;
    for (const control of byId("filters").querySelectorAll("input, select")) control.value = "";
    table.filter();
    table.showChosen();
  });
}
