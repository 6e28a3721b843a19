// Starts the page. `data-state` on the body goes from "open", when it can be used, to "drawn".

const nextTask = () => new Promise((resolve) => setTimeout(resolve));

async function drawFigures(content, choose) {
  for (const [name, figure] of Object.entries(content.figures)) {
    await draw(name, figure, { simulated: content.simulated.includes(true), zoom: name === "map", choose });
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
  let drawing = Promise.resolve();
  const show = (driver) => {
    mark(driver);
    const next = () => showDriver(content, driver, choose);
    return (drawing = drawing.then(next, next));
  };
  const choose = (row) => show(content.drivers[row]).then(() => byId("driver").scrollIntoView());
  const mark = setUpTable(content, choose);
  const showRoad = setUpRoad(content, choose);
  await show(content.drivers.reduce((best, d) => (d.aggressiveness_score > best.aggressiveness_score ? d : best)));
  document.body.dataset.state = "open";
  await drawFigures(content, choose);
  await showRoad();
}

async function start() {
  const content = await loadContent();
  enableSaving();
  if (byId("drivers")) {
    await startReport(content);
  } else {
    await showDriver(content, content.drivers[0]);
    await drawFigures(content);
  }
  document.body.dataset.state = "drawn";
}

start();
