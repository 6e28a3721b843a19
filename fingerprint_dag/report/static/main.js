// Starts the page. `data-state` on the body is "open" once the table works and the first section is drawn.

// The figures that no choice changes.
function scheduleFigures(content, names) {
  const subject = byId("title").textContent.trim();
  for (const name of names) {
    const options = {
      caveat: caveat(content.recordings, content.simulatedModel && name !== "rows"),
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
  const fixed = Object.keys(content.figures).filter((name) => !(name in DOT_PLACES));
  const atTheTop = fixed.filter((name) => byId("data")?.contains(byId(`plot-${name}`)));
  scheduleFigures(content, atTheTop);
  schedule("open", async () => (document.body.dataset.state = "open"));

  if (content.drivers.length) setUpViews(content);
  scheduleFigures(content, fixed.filter((name) => !atTheTop.includes(name)));
}

function setUpViews(content) {
  if (byId("drivers")) setUpTable(content);
  setUpDriver(content);
  setUpEvents(content);
  setUpMotion(content);
  if (byId("road")) setUpRoad(content);
  for (const name in DOT_PLACES) if (content.figures[name]) setUpDots(content, name);
  const visit = () => followAddress(content) && goTo(selection.event ? "motion-card" : "driver");
  addEventListener("hashchange", visit);
  visit();
}

start();
