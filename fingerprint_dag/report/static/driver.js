// One driver: their facts, their traits against their peers, and the reasons for their score.

const LONGEST_LINK = 14; // characters, in the bar of sections
const MOST_OTHER_TRIPS = 100;
const THINNED_AWAY = "This driver was thinned away to keep the report small. For a run, `fingerprint explain` shows them in full.";

function visitDriver(driver) {
  choose(driver);
  goTo("driver");
}

// The cells of blocks.Link.
function setUpLinks(content) {
  for (const button of document.querySelectorAll("[data-driver]")) {
    const [site, recording, vehicle] = JSON.parse(button.dataset.driver);
    button.onclick = () => visitDriver(driverNamed(content, { site, recording, vehicle }));
  }
}

function setUpDriver(content) {
  followers.choice.push(() => {
    const { driver } = selection;
    describeDriver(content, driver);
    schedule("traits", async () => {
      const known = content.traits.some((trait) => driver[trait.name] !== null);
      byId("peers-card").hidden = !known;
      byId("reasons-card").classList.toggle("wide", !known);
      if (!known) return hidePlot("peers");
      await draw("peers", peersFigure(content, driver), { caveat: caveat([driver.place], content.simulatedModel), subject: subjectOf(driver) });
    });
  });
}

function describeDriver(content, driver) {
  byId("driver-name").textContent = vehicleName(driver);
  byId("driver-link")?.replaceChildren(vehicleName(driver).length <= LONGEST_LINK ? vehicleName(driver) : `One ${driver.place.isLog ? "trip" : "driver"}`);
  const person = namesAPerson(driver) ? [["person", driver.driver]] : [];
  const about = [...person, ...driver.attributes].map(([name, value]) => `${name}: ${value}`);
  byId("driver-place").textContent = [...(hasOwnName(driver) ? [placeName(driver.place)] : []), ...about].join(" · ");
  const scored = driver.aggressiveness_score !== null;
  const facts = [
    ["Score", scored ? shown(driver.aggressiveness_score) : "none"],
    scored && [`${shown(100 * content.interval)}% interval`, intervalText(driver)],
    scored && ["Style", styleLabel(content, driver)],
    ["Seen for", driver.duration_s >= 600 ? `${shown(driver.duration_s / 60)} min` : `${shown(driver.duration_s, driver.duration_s < 10 ? 1 : 0)} s`],
    ["Mean speed", driver.mean_speed_mps === null ? "unknown" : `${shown(driver.mean_speed_mps, 1)} m/s`],
    driver.aggressive_probability !== null && ["Probability (paper's rule)", shown(driver.aggressive_probability, 2)],
  ].filter(Boolean);
  byId("driver-facts").replaceChildren(
    ...facts.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value))),
  );
  const fill = (id, items) => byId(id).replaceChildren(...items.map((item) => element("li", {}, ...[item].flat())));
  const similar = (driver.similar ?? []).map((row) => similarDriver(driver, content.drivers[row]));
  fill("driver-reasons", driver.sentences ?? [THINNED_AWAY]);
  fill("driver-similar", similar);
  byId("driver-similar").parentElement.hidden = !similar.length;
}

// The page of a single driver has nowhere to lead.
function similarDriver(driver, other) {
  const where = other.place !== driver.place && hasOwnName(other) ? ` in ${placeName(other.place)}` : "";
  const who = namesAPerson(other) ? `, by ${other.driver}` : "";
  return [
    byId("drivers") ? element("button", { onclick: () => visitDriver(other) }, vehicleName(other)) : vehicleName(other),
    `${where}${who}: ${scoreText(other)}`,
  ];
}

function peersFigure(content, driver) {
  const traits = content.traits;
  const y = traits.map((trait) => trait.label);
  const band = (name, from, to, color) => ({
    type: "bar",
    orientation: "h",
    name,
    y,
    base: traits.map((trait) => trait.peers[from] ?? 0),
    x: traits.map((trait) => (trait.peers.length ? trait.peers[to] - trait.peers[from] : 0)),
    width: 0.5,
    marker: { color },
    hoverinfo: "skip",
  });
  const dots = (name, values, marker) => ({
    type: "scatter",
    mode: "markers",
    name: wrapped(name),
    y,
    x: traits.map((trait) => (driver[trait.name] === null ? null : values[trait.name] ?? null)),
    marker,
    hovertemplate: "%{x:+.2f} SD",
  });
  const bands = [band(`middle 90% of ${content.noun === "trip" ? "trips" : "drivers"}`, 0, 3, "#e6eaee"), band("middle 50%", 1, 2, "#c5ccd3")];
  const typical = content.styles[driver.style]?.traits;
  const allOthers = content.drivers.filter((other) => driver.driver !== null && other.driver === driver.driver && other !== driver);
  const stride = Math.ceil(allOthers.length / MOST_OTHER_TRIPS);
  const otherTrips = allOthers.filter((_, number) => number % stride === 0);
  const trips = {
    ...dots(`this person's other trips${stride > 1 ? ` (one in ${stride})` : ""}`, {}, { symbol: "line-ns-open", size: 13, color: VERMILION }),
    x: otherTrips.flatMap((trip) => traits.map((trait) => trip[trait.name])),
    y: otherTrips.flatMap(() => y),
  };
  const unseen = traits.filter((trait) => driver[trait.name] === null);
  return {
    data: [
      ...(traits.some((trait) => trait.peers.length) ? bands : []),
      ...(otherTrips.length ? [trips] : []),
      ...(typical ? [dots("typical of the style", typical, { symbol: "diamond-open", size: 9, color: MUTED })] : []),
      dots(vehicleName(driver), driver, { size: 11, color: BLUE, line: { color: "white", width: 1 } }),
    ],
    layout: {
      height: 140 + 35 * traits.length,
      barmode: "overlay",
      showlegend: true,
      xaxis: axis("Less ← trait (SD) → more", { zeroline: true, autorangeoptions: { include: [-1, 1] } }),
      yaxis: { type: "category", range: [traits.length - 0.5, -0.5], showgrid: false, ticks: "", showline: false, dtick: 1 },
      annotations: unseen.map((trait) => note("no evidence", { x: 0, y: traits.indexOf(trait), bgcolor: "white" })),
    },
  };
}
