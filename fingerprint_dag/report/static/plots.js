// The look that all figures share, drawing them in turn, and saving them.

const INK = "#1c2733";
const MUTED = "#55626f";
const BLUE = "#0072b2";
const VERMILION = "#d55e00";
const AXIS = {
  automargin: true,
  exponentformat: "none", // or 44,602 s on a logger's clock would read 44.602k
  gridcolor: "#edf0f3",
  linecolor: "#b7c0c9",
  showline: true,
  ticks: "outside",
  ticklen: 4,
  ticklabelstandoff: 3,
  tickcolor: "#b7c0c9",
  zeroline: false,
  zerolinecolor: "#c9d0d7",
  title: { standoff: 8, font: { size: 12, color: MUTED } },
};
const COLOUR_BAR = { thickness: 10, outlinewidth: 0, xpad: 4, title: { side: "right", font: AXIS.title.font } };
const TEMPLATE = {
  data: { heatmap: [{ colorbar: COLOUR_BAR }], scatter: [{ marker: { colorbar: COLOUR_BAR } }] },
  layout: {
    font: { family: "Helvetica, Arial, 'Liberation Sans', sans-serif", size: 12, color: INK },
    // Room for the usual axes, since Plotly draws a figure again whenever it has to widen a margin.
    margin: { l: 58, r: 14, t: 10, b: 52 },
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", traceorder: "normal", maxheight: 1000 },
    hovermode: "closest",
    xaxis: AXIS,
    yaxis: AXIS,
  },
};
const DOUBLE_CLICK_MS = 400;
// Plotly's own buttons include one that uploads the figure, so there are none.
const CONFIG = { responsive: true, displayModeBar: false, showTips: false, doubleClick: false, doubleClickDelay: DOUBLE_CLICK_MS };
const AT_THE_TOP = { x: 0, y: 1, yref: "container", yanchor: "top", pad: { t: 3, l: 2 }, automargin: true };
const LEGEND_ROOM = 50; // pixels of a figure's height, for two rows
const PRINT_SCALE = 3;
const NARROWEST_SAVED = 720;

const axis = (text, options) => ({ title: { text }, ...options });
const colourBar = (text) => ({ title: { text } });
const note = (text, place) => ({ text, showarrow: false, font: { size: 11, color: MUTED }, ...place });

// What a reader of the figure alone must be told about its data, and about the model if it shows scores or traits.
function caveat(recordings, simulatedModel = false) {
  if (recordings.every((one) => one.simulated)) return "simulated data";
  if (recordings.some((one) => one.simulated)) return "partly simulated data";
  return simulatedModel ? "scored by a model from simulated data" : "";
}

// Figures are drawn one after another, so that the page can be used meanwhile. A newer task replaces one that waits
// under the same name. `data-state` on the body is "drawn" while none is left.
const waiting = new Map();
let drawing = false;

async function schedule(name, task) {
  waiting.set(name, task);
  if (drawing) return;
  drawing = true;
  if (document.body.dataset.state) document.body.dataset.state = "open";
  for (const [next] of waiting) {
    await new Promise((resolve) => setTimeout(resolve));
    const latest = waiting.get(next);
    waiting.delete(next);
    await latest().catch(reportError);
  }
  drawing = false;
  document.body.dataset.state = "drawn";
}

// `subject` heads a saved copy and names its file. With `zoomOut`, a mouse can drag to zoom, of which `onZoom` hears;
// a finger always scrolls the page. `onClick` hears of a click on a point.
async function draw(name, { data, layout }, { caveat, subject, zoomOut, onZoom, onClick }) {
  const plot = byId(`plot-${name}`);
  const figure = plot.closest("figure");
  const title = caveat ? { ...AT_THE_TOP, text: caveat, font: { size: 11, color: "#8a5a00" } } : {};
  const dragmode = Boolean(zoomOut) && matchMedia("(pointer: fine)").matches && "zoom";
  figure.hidden = false;
  const react = () => {
    const height = layout.height + (plot.legendRoom ?? 0);
    plot.style.height = `${height}px`;
    // Plotly writes a reader's zoom into the layout that it is given.
    return Plotly.react(plot, data, { ...structuredClone(layout), template: TEMPLATE, dragmode, title, height }, CONFIG);
  };
  await react();
  // A legend that wraps, as on a phone, makes the figure taller and not its data smaller.
  const room = Math.max(Math.round(plot.querySelector(".legend .bg")?.getBBox().height ?? 0) - LEGEND_ROOM, 0);
  if (room !== (plot.legendRoom ?? 0)) {
    plot.legendRoom = room;
    await react();
  }

  for (const button of figure.querySelectorAll("[data-save]")) {
    button.onclick = () => save(plot, name, button.dataset.save, subject, caveat);
  }
  Object.assign(figure.querySelector(".zoom-out"), { hidden: !zoomOut, onclick: zoomOut });
  let click;
  const listeners = {
    // A click counts only once it is clear that no second one follows.
    plotly_click: ({ points: [point], event }) => {
      clearTimeout(click);
      if (onClick && !(event.detail > 1)) click = setTimeout(() => onClick(point), DOUBLE_CLICK_MS);
    },
    plotly_doubleclick: () => {
      clearTimeout(click);
      zoomOut?.();
    },
    plotly_relayout: (change) => "xaxis.range[0]" in change && onZoom?.([...plot.layout.xaxis.range]),
  };
  for (const [type, listener] of Object.entries(listeners)) {
    plot.removeAllListeners(type);
    plot.on(type, listener);
  }
}

function hidePlot(name) {
  Plotly.purge(byId(`plot-${name}`));
  byId(`plot-${name}`).closest("figure").hidden = true;
}

function save(plot, name, format, subject, caveat) {
  const subtitle = { text: [subject, caveat].filter(Boolean).map(plain).join(" · "), font: { size: 12, color: MUTED } };
  const title = { ...AT_THE_TOP, text: plain(plot.ariaLabel), font: { size: 15 }, subtitle, pad: { t: 10, l: 8, b: 6 } };
  return Plotly.downloadImage(
    { data: plot.data, layout: { ...plot.layout, title } },
    {
      format,
      filename: `${name} ${subject ?? ""}`.toLowerCase().match(/[\p{L}\p{N}]+/gu).join("-").slice(0, 120),
      width: Math.max(plot.clientWidth, NARROWEST_SAVED),
      height: plot.clientHeight + 40,
      scale: format === "png" ? PRINT_SCALE : 1,
    },
  );
}
