// The map of all drivers, which population.py lays out, with the chosen driver ringed.

function setUpMap(content) {
  const { data, layout } = content.figures.map;
  for (const dots of data) dots.text = dots.customdata.map((row) => hoverText(content.drivers[row]));
  const show = () =>
    schedule("map", () => {
      const { driver } = selection;
      const ring = {
        type: "scatter",
        mode: "markers",
        name: plain(vehicleName(driver)),
        x: [driver.map_x],
        y: [driver.map_y],
        text: [hoverText(driver)],
        hovertemplate: "%{text}<extra></extra>",
        marker: { symbol: "circle-open-dot", size: 17, color: INK, line: { width: 2.5 } },
      };
      const placed = driver.map_x !== null;
      return draw("map", { data: placed ? [...data, ring] : data, layout }, {
        caveat: caveat(content.recordings, content.simulatedModel),
        subject: placed ? subjectOf(driver) : null,
        zoomOut: show,
        onClick: (point) => Number.isInteger(point.customdata) && choose(content.drivers[point.customdata]),
      });
    });
  followers.choice.push(show);
}
