// Text reaches the page only as text nodes, and Plotly only through `plain`.

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function shown(value, digits = 0) {
  if (value === null) return "–";
  return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

// Fills a menu from [value, label] pairs, keeps its choice where it can, and hides it where there is nothing to choose.
function offer(menu, choices) {
  const before = menu.value;
  menu.replaceChildren(...choices.map(([value, label]) => new Option(label, value, false, String(value) === before)));
  menu.parentElement.hidden = choices.length < 2;
}

const placeName = (place) => place.name + (place.simulated && place.site !== "simulated" ? " (simulated)" : "");
const kindChoices = (content) => content.kinds.map((kind, number) => [number, capitalised(kind.label)]);

function styleLabel(content, driver) {
  const swatch = element("span", { className: "swatch" });
  swatch.style.background = content.styles[driver.style].marker.color;
  return element("span", {}, swatch, driver.style);
}
