// Starts the page. `data-state` on the body is "open" once the table works and the first section is drawn. The rest
// follows figure by figure, so that the page can be used meanwhile, and then it is "drawn".

const nextTask = () => new Promise((resolve) => setTimeout(resolve));

async function drawFigures(content, section, choose) {
  const [simulated, partly] = [content.simulated.includes(true), content.simulated.includes(false)];
  for (const [name, figure] of Object.entries(content.figures)) {
    if (!byId(section).contains(byId(`plot-${name}`))) continue;
    await draw(name, figure, { simulated, partly, zoom: name === "map", choose });
    await nextTask();
  }
}

async function startReport(content) {
  // A link to a fragment would reload the page inside a sandboxed frame, such as MLflow's.
  for (const link of document.querySelectorAll("nav a")) {
    link.onclick = (event) => {
      event.preventDefault();
      byId(link.getAttribute("href").slice(1)).scrollIntoView();
    };
  }
  // One drawing after another, so that a slow recording cannot overwrite a later choice.
  let drawing = drawFigures(content, "data").then(() => (document.body.dataset.state = "open"));
  const show = (driver) => {
    mark(driver);
    const next = () => showDriver(content, driver, choose);
    return (drawing = drawing.then(next, next));
  };
  const choose = (row) => show(content.drivers[row]).then(() => byId("driver").scrollIntoView());
  const mark = setUpTable(content, choose);
  const showRoad = setUpRoad(content, choose);
  await show(content.drivers.reduce((best, d) => (d.aggressiveness_score > best.aggressiveness_score ? d : best)));
  await drawFigures(content, "population", choose);
  await showRoad();
  await drawFigures(content, "models");
}

async function start() {
  const content = await loadContent();
  enableSaving();
  if (byId("drivers")) {
    await startReport(content);
  } else {
    await showDriver(content, content.drivers[0]);
    await drawFigures(content, "verdict");
  }
  document.body.dataset.state = "drawn";
}

start();
