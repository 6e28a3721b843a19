// Which part of the road is on show. It follows the chosen driver, until the reader picks another part.

const UNKNOWN_LANE = "unknown";
const laneName = (lane) => (Number.isFinite(lane) ? String(lane) : UNKNOWN_LANE);

function commonest(values) {
  const groups = [...Map.groupBy(values, (value) => value).values()];
  return groups.reduce((most, group) => (group.length > most.length ? group : most), [])[0];
}

function extent(values) {
  return values.reduce(([least, most], value) => [value < least ? value : least, value > most ? value : most], [Infinity, -Infinity]);
}

function setUpRoad(content) {
  const menus = Object.fromEntries(["place", "direction", "lane", "time", "colour", "kind"].map((name) => [name, byId(`road-${name}`)]));
  offer(menus.kind, [["", "All"], ...content.kinds.map((kind) => [kind.name, capitalised(kind.label)])]);
  const roads = content.places.filter((place) => place.isRoad);
  let part;

  // What is not given is the busiest.
  function moveTo(place, direction, lane) {
    direction ??= commonest(place.drivers.map((driver) => driver.direction));
    const drivers = place.drivers.filter((driver) => driver.direction === direction);
    part = { place, direction, drivers, lane: lane ?? commonest(drivers.map((driver) => laneName(driver.main_lane))) };
    showDiagram();
    showClusters();
  }

  async function load() {
    const view = { ...part, colour: menus.colour.value };
    const samples = await loadTraces(content, view.place);
    const isHere = (i) => content.drivers[samples.row[i]].place === view.place && (samples.direction[i] || 0) === view.direction;
    const onRoad = [...samples.row.keys()].filter((i) => isHere(i) && !isNaN(samples.position_m[i]));
    const lanes = inOrder([view.lane, ...[...new Set(onRoad.map((i) => samples.lane[i]))].map(laneName)]);
    const directions = inOrder(view.place.drivers.map((driver) => String(driver.direction)));
    const carriageway = directions.length > 1 ? `, carriageway ${directions.indexOf(String(view.direction)) + 1}` : "";
    const subject = view.place.name + carriageway;
    return { ...view, samples, onRoad, lanes, directions, subject };
  }

  const showDiagram = () =>
    schedule("diagram", async () => {
      const view = await load();
      const { driver, span } = selection;
      const present = view.drivers.includes(driver);
      const linked = present && menus.time.value === "driver";
      offer(menus.place, roads.map((place, number) => [number, placeName(place)]), roads.indexOf(view.place));
      offer(menus.direction, view.directions.map((direction, number) => [direction, `Carriageway ${number + 1}`]), view.direction);
      offer(menus.lane, view.lanes.map((lane) => [lane, capitalised(lane)]), view.lane);
      menus.time.parentElement.hidden = !present;
      await drawDiagram(content, { ...view, driver: present && driver, span: linked && span }, {
        zoomOut: linked ? () => zoomTo(driver.seen) : showDiagram,
        onZoom: (zoomed) => linked && zoomTo(zoomed, showDiagram),
        onClick: (point) => Number.isInteger(point.customdata) && chooseHere(content.drivers[point.customdata]),
      });
    });
  const showClusters = () => schedule("clusters", async () => drawClusters(content, await load(), menus.kind.value));

  // A driver who is picked from a lane's diagram may have spent longer in another lane.
  function chooseHere(driver) {
    const { place, direction, lane } = part;
    choose(driver);
    moveTo(place, direction, lane);
  }

  menus.place.onchange = () => moveTo(roads[menus.place.value]);
  menus.direction.onchange = () => moveTo(part.place, Number(menus.direction.value));
  menus.lane.onchange = () => moveTo(part.place, part.direction, menus.lane.value);
  menus.time.onchange = menus.colour.onchange = showDiagram;
  menus.kind.onchange = showClusters;
  followers.span.push(showDiagram);
  followers.choice.push(() => {
    const { driver, event } = selection;
    if (event) menus.time.value = "driver";
    if (roads.includes(driver.place)) moveTo(driver.place, driver.direction, laneName(event ? event.lane : driver.main_lane));
    else moveTo(part?.place ?? roads[0]);
  });
}
