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

const placeName = (place) => place.name + (place.simulated && place.site !== "simulated" ? " (simulated)" : "");
const vehicleName = (driver) => `Vehicle ${driver.vehicle_id}`;
const scoreText = (driver) => (driver.aggressiveness_score === null ? "no score" : `score ${shown(driver.aggressiveness_score)}`);
const intervalText = (driver) => (driver.score_low === null ? "–" : `${shown(driver.score_low)} to ${shown(driver.score_high)}`);
const hoverText = (driver) => `${plain(vehicleName(driver))}, ${scoreText(driver)}<br>${plain(placeName(driver.place))}`;
const peakText = ({ kind, peak }) => `${kind.measure} ${shown(peak, 2)} ${kind.unit}`;
const kindChoices = (content) => content.kinds.map((kind) => [kind.name, capitalised(kind.label)]);

function styleLabel(content, driver) {
  const swatch = element("span", { className: "swatch" });
  swatch.style.background = content.styles[driver.style].marker.color;
  return element("span", {}, swatch, driver.style);
}
