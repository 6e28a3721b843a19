// Text reaches the page only as text nodes, and Plotly only through `plain`.

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Making a format takes far longer than using one.
const FORMATS = [0, 1, 2].map((digits) => new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }));
const shown = (value, digits = 0) => (value === null ? "–" : FORMATS[digits].format(value));

const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
// For a legend, whose lines must fit a phone.
const wrapped = (text) => text.match(/\S.{0,27}(?=\s|$)|\S{28}/gsu).map(plain).join("<br>");
const counted = (count, noun) => `${shown(count)} ${noun}${count === 1 ? "" : "s"}`;
const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

// Fills a menu from [value, label] pairs, and hides it where there is nothing to choose.
function offer(menu, choices, chosen) {
  menu.replaceChildren(...choices.map(([value, label]) => new Option(label, value, false, String(value) === String(chosen))));
  menu.parentElement.hidden = choices.length < 2;
}

// Scrolls to a part of the page, and takes the keyboard along.
function goTo(id) {
  const heading = byId(id).querySelector("h2, h3");
  heading.tabIndex = -1;
  heading.focus({ preventScroll: true });
  byId(id).scrollIntoView();
}

const inOrder = (names) => [...new Set(names)].sort(new Intl.Collator("en", { numeric: true }).compare);

const placeName = (place) => place.name + (place.simulated && place.site !== "simulated" ? " (simulated)" : "");
const vehicleName = (driver) => `${driver.place.isLog ? "Trip" : "Vehicle"} ${driver.vehicle_id}`;
// A trip that has a file to itself is named after it, and that need not be said twice.
const hasOwnName = (driver) => !driver.place.isLog || !driver.vehicle_id.startsWith(driver.place.recording);
const namesAPerson = (driver) => driver.driver !== null && driver.driver !== driver.vehicle_id;
const scoreText = (driver) => (driver.aggressiveness_score === null ? "no score" : `score ${shown(driver.aggressiveness_score)}`);
const intervalText = (driver) => (driver.score_low === null ? "–" : `${shown(driver.score_low)} to ${shown(driver.score_high)}`);
const hoverText = (driver) => `${plain(vehicleName(driver))}, ${scoreText(driver)}${hasOwnName(driver) ? `<br>${plain(placeName(driver.place))}` : ""}`;
const peakText = ({ kind, peak }) => `${kind.measure} ${shown(peak, 2)} ${kind.unit}`;
const unmeasuredKinds = (content, drivers) => content.kinds.filter((kind) => drivers.every((driver) => driver.unmeasured.includes(kind)));

// What stands in the place of these drivers' events, where there are none of these kinds.
function noEventsText(content, drivers, kinds = content.kinds) {
  const unmeasured = unmeasuredKinds(content, drivers).filter((kind) => kinds.includes(kind));
  if (unmeasured.length === kinds.length) return "Not measured: the data cannot show such events.";
  return `No safety event was found.${unmeasured.length ? ` Not measured: ${unmeasured.map((kind) => kind.label).join(", ")}.` : ""}`;
}

function styleLabel(content, driver) {
  const swatch = element("span", { className: "swatch" });
  swatch.style.background = content.styles[driver.style].marker.color;
  return element("span", {}, swatch, driver.style);
}
