// The one choice that every view follows: a driver, perhaps one of their events, and the span of time on show.
// The address holds it, so that it survives a reload and can be sent.

const AROUND_EVENT_S = 5;
const selection = { driver: null, event: null, span: null, isReturn: false };
const followers = { choice: [], span: [] };

// `isReturn` is whether Back or Forward led here.
function select(driver, event = null, isReturn = false) {
  const span = event ? [event.span[0] - AROUND_EVENT_S, event.span[1] + AROUND_EVENT_S] : driver.seen;
  Object.assign(selection, { driver, event, span, isReturn });
  for (const follow of followers.choice) follow();
}

// A reader's own choice, which Back undoes. The entry that it leaves keeps the table's search and filters.
function choose(driver, event = null) {
  const { site, recording } = driver.place;
  const moment = event && { event: event.kind.name, at: event.span[0] };
  const address = `#${new URLSearchParams({ site, recording, vehicle: driver.vehicle_id, ...moment })}`;
  if (address !== location.hash) {
    history.replaceState({ filters: filterValues() }, "");
    history.pushState({ filters: [] }, "", address);
  }
  byId("unknown-vehicle").hidden = true;
  select(driver, event);
}

// `source` is the follower that shows this span already.
function zoomTo(span, source) {
  selection.span = span;
  for (const follow of followers.span) if (follow !== source) follow();
}

const driverNamed = (content, { site, recording, vehicle }) =>
  content.drivers.find(({ vehicle_id, place }) => vehicle_id === vehicle && place.site === (site ?? place.site) && place.recording === (recording ?? place.recording));

// Selects what the address names, or else the page's first driver. Returns whether the address named one.
function followAddress(content, isReturn) {
  const asked = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const driver = driverNamed(content, asked);
  const event = driver?.events.find((each) => each.kind.name === asked.event && each.span[0] === Number(asked.at));
  byId("unknown-vehicle").hidden = Boolean(driver) || !("vehicle" in asked);
  select(driver ?? content.drivers[content.firstDriver], event, isReturn);
  return "vehicle" in asked;
}

const subjectOf = (driver) => vehicleName(driver) + (hasOwnName(driver) ? `, ${driver.place.name}` : "");
