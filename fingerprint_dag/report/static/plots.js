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
  tickcolor: "#b7c0c9",
  zeroline: false,
  zerolinecolor: "#c9d0d7",
  title: { standoff: 8, font: { size: 12, color: MUTED } },
};
const TEMPLATE = {
  layout: {
    font: { family: "Helvetica, Arial, 'Liberation Sans', sans-serif", size: 12, color: INK },
    margin: { l: 10, r: 10, t: 10, b: 44 },
    legend: { orientation: "h", x: 0, xref: "container", y: 1.02, yanchor: "bottom", traceorder: "normal" },
    hovermode: "closest",
    xaxis: AXIS,
    yaxis: AXIS,
  },
};
// Plotly's own buttons include one that uploads the figure, so they are named one by one.
const CONFIG = { responsive: true, displaylogo: false, showSendToCloud: false, modeBarButtons: [["resetScale2d"]] };
const PRINT_SCALE = 3;

const axis = (text, options) => ({ title: { text }, ...options });
const colourBar = (text) => ({ title: { text, side: "right" }, thickness: 10, outlinewidth: 0 });
const note = (text, place) => ({ text, showarrow: false, font: { size: 11, color: MUTED }, ...place });

// `zoom` lets a mouse drag to zoom; a finger always scrolls the page. `choose` hears of a click on a driver.
async function draw(name, { data, layout }, { simulated, zoom, choose }) {
  const plot = byId(`plot-${name}`);
  const zooms = Boolean(zoom) && matchMedia("(pointer: fine)").matches;
  const annotations = [...(layout.annotations ?? [])];
  // Inside the figure, so that a saved copy says it too.
  if (simulated) annotations.push(note("simulated data", { xref: "paper", yref: "paper", x: 1, y: 1, yanchor: "bottom", yshift: -2 }));
  const shared = { template: TEMPLATE, dragmode: zooms && "zoom", annotations, margin: { t: simulated ? 20 : 10 } };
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
