// The table of all drivers.

const MOST_CHOICES = 200; // of a filter; the search finds any value
const ownEvents = (driver) => driver.events.filter((event) => !event.forced);
const noScore = (d) => element("span", { className: "reason" }, `No score: ${d.unscored_reason}`);
const restsOn = (row) => row.score_signals && `${row.score_signals} (${row.score_basis})`;
const signalsOf = (rows) => inOrder(rows.map(restsOn).filter(Boolean));
const scoreColumns = (content) => [
  numberColumn("Score", (each) => each.aggressiveness_score),
  { ...numberColumn(`${shown(100 * content.interval)}% interval`, (each) => each.score_low), cell: intervalText },
];

function driverColumns(content) {
  const ifAny = (test, ...columns) => (content.drivers.some(test) ? columns : []);
  const events = (d) => (d.unmeasured.length === content.kinds.length ? null : ownEvents(d).length);
  return [
    buttonColumn(capitalised(content.noun), (d) => d.vehicle_id),
    ...scoreColumns(content),
    ...ifAny(
      (d) => d.style === null || Object.keys(content.styles).length > 1,
      { ...textColumn("Style", (d) => d.style), cell: (d) => (d.style === null ? noScore(d) : styleLabel(content, d)) },
    ),
    ...(signalsOf(content.drivers).length > 1 ? [textColumn("Rests on", restsOn)] : []),
    ...ifAny((d) => d.place !== content.places[0] && hasOwnName(d), textColumn("Recording", (d) => placeName(d.place))),
    ...ifAny(namesAPerson, textColumn("Person", (d) => d.driver)),
    { ...numberColumn("Events", events), cell: (d) => (events(d) === null ? "not measured" : shown(events(d))) },
    content.noun === "trip" ? numberColumn("Minutes", (d) => d.duration_s / 60, 1) : numberColumn("Seen for (s)", (d) => d.duration_s),
    numberColumn("Mean speed (m/s)", (d) => d.mean_speed_mps, 1),
    ...ifAny((d) => d.aggressive_probability !== null, numberColumn("Probability", (d) => d.aggressive_probability, 2)),
  ];
}

// A menu for each fact that puts drivers in groups. `valuesOf` gives those of one driver.
function addMenus(content) {
  const attributes = Object.entries(content.attributes);
  const facts = [
    ["place", "Recording", (d) => [hasOwnName(d) && placeName(d.place)]],
    ["person", "Person", (d) => [d.driver]],
    ["style", "Style", (d) => [d.style ?? "no score"]],
    ["kind", "Event", (d) => ownEvents(d).map((event) => capitalised(event.kind.label))],
    ...attributes.map(([name, values], number) => [`attribute-${number}`, name, (d) => [values[d.row]]]),
  ];
  return facts.flatMap(([id, label, valuesOf]) => {
    const values = new Set(content.drivers.flatMap(valuesOf).filter(Boolean));
    const divides = [...values].slice(0, 2).some((value) => !content.drivers.every((d) => valuesOf(d).includes(value)));
    if (!divides || values.size > Math.min(MOST_CHOICES, content.drivers.length - 1)) return [];
    const menu = element("select", { id: `filter-${id}` });
    byId("filter-low").parentElement.before(element("label", {}, label, menu));
    offer(menu, [["", "Any"], ...inOrder(values).map((value) => [value, value])]);
    return { menu, valuesOf };
  });
}

function filtered(drivers, menus) {
  const chosen = menus.map(({ menu, valuesOf }) => [menu.value, valuesOf]).filter(([value]) => value !== "");
  const [low, high] = [byId("filter-low").value, byId("filter-high").value];
  const score = (d) => Math.round(d.aggressiveness_score ?? NaN);
  return drivers.filter(
    (d) =>
      chosen.every(([value, valuesOf]) => valuesOf(d).includes(value)) &&
      (low === "" || score(d) >= Number(low)) &&
      (high === "" || score(d) <= Number(high)),
  );
}

// The first of these that finds anybody: the very id or person, whole words, and the beginnings of words.
function searched(drivers, text) {
  const folded = (words) => words?.normalize().toLowerCase();
  const typed = folded(text.trim());
  if (!typed) return drivers;
  const query = typed.replace(/^(vehicle|trip)\s+/, "");
  const words = query.split(/[\s,]+/).filter(Boolean);
  const about = (d) => (d.about ??= folded([d.vehicle_id, d.driver, d.place.name, ...d.attributes.map(([, value]) => value)].join(" ")));
  const holdsWords = (ending) => {
    const patterns = words.map((word) => new RegExp(`(?<![\\p{L}\\p{N}])${word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}${ending}`, "u"));
    return (d) => patterns.every((pattern) => pattern.test(about(d)));
  };
  const isNamed = (d) => [typed, query].includes(folded(d.vehicle_id)) || folded(d.driver) === typed;
  const test = [isNamed, holdsWords("(?![\\p{L}\\p{N}])"), holdsWords("")].find((each) => drivers.some(each));
  // Recordings' names are full of digits, so a vehicle whose id is among the words comes first.
  const hasId = (d) => words.includes(folded(d.vehicle_id));
  return test ? drivers.filter(test).sort((a, b) => hasId(b) - hasId(a)) : [];
}

const filterControls = () => [...document.querySelectorAll("#filters :is(input, select)")];
const filterValues = () => filterControls().map((control) => control.value);

// In the order of the controls. Those that get no value are emptied.
function setFilters(values) {
  filterControls().forEach((control, number) => (control.value = values[number] ?? ""));
  byId("filters").dispatchEvent(new Event("input"));
}

function setUpTable(content) {
  const [columns, menus] = [driverColumns(content), addMenus(content)];
  const table = pagedTable("drivers", {
    columns,
    order: [columns[1], true],
    narrow: (drivers) => filtered(searched(drivers, byId("search").value), menus),
    isChosen: (driver) => driver === selection.driver,
    onChoose: visitDriver,
    none: `No ${content.noun === "trip" ? "trip" : "driver"} matches.`,
  });
  byId("filters").oninput = table.filter;
  table.fill(content.drivers);
  // Filters that hide a driver give way when the reader chooses them, and stay when Back leads to them.
  followers.choice.push(() => {
    if (table.showChosen() || selection.isReturn) return;
    setFilters([]);
    table.showChosen();
  });
}
