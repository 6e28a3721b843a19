// Starts the page. `data-state` on the body is "open" once the tables work.

// The figures that no choice changes.
function scheduleFigures(content, names) {
  const subject = byId("title").textContent.trim();
  for (const name of names) {
    const options = {
      caveat: caveat(content.recordings, content.simulatedModel),
      subject: byId("verdict") ? subjectOf(content.drivers[0]) : subject,
    };
    schedule(name, () => draw(name, content.figures[name], options));
  }
}

async function start() {
  const content = await loadContent();
  // A link to a fragment would replace the choice in the address, and reload the page in a sandboxed frame.
  for (const link of document.querySelectorAll("a[href^='#']")) {
    link.onclick = (event) => {
      event.preventDefault();
      goTo(link.getAttribute("href").slice(1));
    };
  }
  if (content.drivers.length) setUpViews(content);
  document.body.dataset.state = "open";
  scheduleFigures(content, Object.keys(content.figures).filter((name) => !(name in DOT_PLACES)));
  if (!drawing) document.body.dataset.state = "drawn";
}

function setUpViews(content) {
  if (byId("drivers")) setUpTable(content);
  setUpDriver(content);
  setUpLinks(content);
  setUpEvents(content);
  setUpMotion(content);
  if (byId("road")) setUpRoad(content);
  if (byId("conflicts")) setUpPlanView(content);
  if (byId("places")) setUpEventMap(content);
  for (const name in DOT_PLACES) if (content.figures[name]) setUpDots(content, name);
  if (byId("scorecard")) setUpScorecard(content);
  // On a return, the browser scrolls to where the reader was. An entry that has been shown is known by its state.
  const visit = (isReturn) => {
    if (followAddress(content, isReturn) && !isReturn) goTo(selection.event ? "motion-card" : "driver");
    history.replaceState(history.state ?? { filters: [] }, "");
  };
  addEventListener("hashchange", () => {
    if (history.state?.filters.some(Boolean)) setFilters(history.state.filters);
    visit(Boolean(history.state));
  });
  visit(false);
}

start();
