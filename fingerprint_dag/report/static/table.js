// The table of all drivers. Only one page of it is ever in the document.

const PAGE_ROWS = 12;
const ownEvents = (driver) => driver.events.filter((event) => !event.forced);

function tableColumns(content) {
  const number = (title, value, digits) => ({ title, value, cell: (d) => shown(value(d), digits), numeric: true });
  return [
    { title: "Vehicle", value: (d) => d.vehicle_id, cell: (d) => element("button", {}, d.vehicle_id) },
    number("Score", (d) => d.aggressiveness_score),
    {
      ...number(`${shown(100 * content.interval)}% interval`, (d) => d.score_low),
      cell: (d) => `${shown(d.score_low)} to ${shown(d.score_high)}`,
    },
    { title: "Style", value: (d) => d.style, cell: (d) => styleLabel(content, d) },
    ...(content.places.length > 1 ? [{ title: "Recording", value: (d) => d.place.name, cell: (d) => placeName(d.place) }] : []),
    number("Events", (d) => ownEvents(d).length),
    number("Seen for (s)", (d) => d.duration_s),
    number("Mean speed (m/s)", (d) => d.mean_speed_mps, 1),
    number("Probability", (d) => d.aggressive_probability, 2),
  ];
}

// What is unknown comes last in either direction.
function sortedBy(drivers, column, descending) {
  const compare = column.numeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
  return drivers
    .map((driver) => [column.value(driver), driver])
    .sort(([a], [b]) => (a === null || b === null ? (a === null) - (b === null) : compare(a, b) * (descending ? -1 : 1)))
    .map(([, driver]) => driver);
}

function matching(content, drivers) {
  const [place, style, kind, low, high] = ["place", "style", "kind", "low", "high"].map((name) => byId(`filter-${name}`).value);
  const kept = drivers.filter(
    (d) =>
      (place === "" || d.place === content.places[place]) &&
      (style === "" || d.style === style) &&
      (kind === "" || ownEvents(d).some((event) => event.kind === Number(kind))) &&
      (low === "" || Math.round(d.aggressiveness_score) >= Number(low)) &&
      (high === "" || Math.round(d.aggressiveness_score) <= Number(high)),
  );
  // The very id comes first, then ids that contain the text. Recordings' names are full of digits, so they come last.
  const query = byId("search").value.trim().toLowerCase();
  const id = (d) => d.vehicle_id.toLowerCase();
  const found = kept.filter((d) => id(d).includes(query)).sort((a, b) => (id(b) === query) - (id(a) === query));
  return found.length ? found : kept.filter((d) => d.place.name.toLowerCase().includes(query));
}

// Returns a function that marks the chosen driver's row.
function setUpTable(content, choose) {
  const columns = tableColumns(content);
  const table = byId("drivers");
  const classOf = (column) => ({ className: column.numeric ? "number" : "" });
  let ordered, found, first, chosen;

  function show(from) {
    first = from;
    const page = found.slice(first, first + PAGE_ROWS);
    const rows = page.map((driver) =>
      element(
        "tr",
        { onclick: () => choose(driver.row), ariaCurrent: String(driver === chosen) },
        ...columns.map((column) => element("td", classOf(column), column.cell(driver))),
      ),
    );
    table.tBodies[0].replaceChildren(...rows);
    byId("shown").textContent = found.length
      ? `${shown(first + 1)} to ${shown(first + page.length)} of ${shown(found.length)}`
      : "No driver matches.";
    byId("previous").disabled = first === 0;
    byId("next").disabled = first + PAGE_ROWS >= found.length;
  }

  function filter() {
    found = matching(content, ordered);
    show(0);
  }

  function sort(column) {
    const head = heads[columns.indexOf(column)];
    const descending = head.ariaSort ? head.ariaSort === "ascending" : column.numeric;
    for (const other of heads) other.ariaSort = null;
    head.ariaSort = descending ? "descending" : "ascending";
    ordered = sortedBy(content.drivers, column, descending);
    filter();
  }

  const heads = columns.map((column) =>
    element("th", classOf(column), element("button", { onclick: () => sort(column) }, column.title)),
  );
  table.tHead.rows[0].append(...heads);
  const styles = Object.keys(content.styles).filter((style) => content.drivers.some((d) => d.style === style));
  const all = (choices) => (choices.length > 1 ? [["", "Any"], ...choices] : [["", "Any"]]);
  offer(byId("filter-place"), all(content.places.map((place, number) => [number, placeName(place)])));
  offer(byId("filter-style"), all(styles.map((style) => [style, style])));
  offer(byId("filter-kind"), all(kindChoices(content)));
  byId("filters").oninput = filter;
  byId("previous").onclick = () => show(first - PAGE_ROWS);
  byId("next").onclick = () => show(first + PAGE_ROWS);
  sort(columns[1]);
  return (driver) => {
    chosen = driver;
    show(first);
  };
}
