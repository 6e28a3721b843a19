// The figures in which a dot is a driver, whose row is its `customdata`. The chosen driver is ringed.

// Where each figure has a driver. That of a large population lacks most dots, and still knows everyone's place.
const DOT_PLACES = {
  map: (driver) => driver.map_x !== null && [driver.map_x, driver.map_y],
  trips: (driver, [dots], content) => {
    const at = dots.customdata.findIndex((row) => content.drivers[row].driver === driver.driver);
    return at >= 0 && driver.aggressiveness_score !== null && [driver.aggressiveness_score, dots.y[at]];
  },
};

function setUpDots(content, name) {
  const { data, layout } = content.figures[name];
  for (const dots of data) if (dots.customdata) dots.text = dots.customdata.map((row) => hoverText(content.drivers[row]));
  const show = () =>
    schedule(name, () => {
      const { driver } = selection;
      const place = DOT_PLACES[name](driver, data, content);
      const ring = place && {
        type: "scatter",
        mode: "markers",
        name: wrapped(vehicleName(driver)),
        x: [place[0]],
        y: [place[1]],
        text: [hoverText(driver)],
        hovertemplate: "%{text}<extra></extra>",
        cliponaxis: false,
        marker: { symbol: "circle-open-dot", size: 17, color: INK, line: { width: 2.5 } },
      };
      return draw(name, { data: ring ? [...data, ring] : data, layout }, {
        caveat: caveat(content.recordings, content.simulatedModel),
        subject: ring ? subjectOf(driver) : byId("title").textContent,
        zoomOut: show,
        onClick: (point) => Number.isInteger(point.customdata) && choose(content.drivers[point.customdata]),
      });
    });
  followers.choice.push(show);
}
