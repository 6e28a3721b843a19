// The look that all figures share, and saving them.

const INK = "#1c2733";
const MUTED = "#55626f";
const BLUE = "#0072b2";
const AXIS = {
  automargin: true,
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
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", traceorder: "normal" },
    hovermode: "closest",
    xaxis: AXIS,
    yaxis: AXIS,
  },
};
// Plotly's own buttons include one that uploads the figure, so they are named one by one.
const CONFIG = { responsive: true, displaylogo: false, showSendToCloud: false, modeBarButtons: [["resetScale2d"]] };
const SIMULATED = {
  font: { size: 11, color: "#8a5a00" },
  x: 0,
  y: 1,
  yref: "container",
  yanchor: "top",
  pad: { t: 3, l: 2 },
  automargin: true,
};
const PRINT_SCALE = 3;

const axis = (text, options) => ({ title: { text }, ...options });
const colourBar = (text) => ({ title: { text } });
const note = (text, place) => ({ text, showarrow: false, font: { size: 11, color: MUTED }, ...place });

// `zoom` lets a mouse drag to zoom; a finger always scrolls the page. `choose` hears of a click on a driver.
async function draw(name, { data, layout }, { simulated, partly, zoom, choose }) {
  const plot = byId(`plot-${name}`);
  const zooms = Boolean(zoom) && matchMedia("(pointer: fine)").matches;
  // Inside the figure, so that a saved copy says it too.
  const title = simulated ? { ...SIMULATED, text: partly ? "partly simulated data" : "simulated data" } : {};
  const shared = { template: TEMPLATE, dragmode: zooms && "zoom", title };
  plot.parentElement.hidden = false;
  plot.style.height = `${layout.height}px`;
  await Plotly.react(plot, data, { ...layout, ...shared }, { ...CONFIG, displayModeBar: zooms && "hover" });
  plot.removeAllListeners("plotly_click");
  plot.on("plotly_click", ({ points: [point] }) => Number.isInteger(point.customdata) && choose?.(point.customdata));
}

function hidePlot(name) {
  Plotly.purge(byId(`plot-${name}`));
  byId(`plot-${name}`).parentElement.hidden = true;
}

function enableSaving() {
  for (const button of document.querySelectorAll("[data-save]")) {
    const plot = button.closest("figure").querySelector(".plot");
    const format = button.dataset.save;
    button.onclick = () => {
      const size = { width: plot.clientWidth, height: plot.clientHeight, scale: format === "png" ? PRINT_SCALE : 1 };
      Plotly.downloadImage(plot, { format, filename: plot.id.replace("plot-", ""), ...size });
    };
  }
}
