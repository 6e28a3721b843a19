// The ranking of people, and the reasons, trend and worst moments of whoever drove the chosen trip.

const RANKING_ROWS = 25;
const DAYS = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeZone: "UTC" });
const MONTHS = new Intl.DateTimeFormat("en-GB", { month: "long", year: "numeric", timeZone: "UTC" });
const dayText = (day) => (day ? DAYS.format(new Date(day)) : "–");
const clockText = (seconds) => `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;

function setUpScorecard(content) {
  const card = content.scorecard;
  const [people, periods] = [records(card.people), card.periods ? records(card.periods) : []];
  const kinds = content.kinds.filter((kind) => card.kinds.includes(kind.name));
  const periodText = (day) => (card.period === "month" ? MONTHS.format(new Date(day)) : `Week of ${dayText(day)}`);
  const byName = new Map(people.map((person) => [person.driver, person]));
  let person;

  const [menu, search] = [byId("persons-period"), byId("persons-search")];
  offer(menu, [["", "All their driving"], ...inOrder(periods.map((row) => row.period)).reverse().map((day) => [day, periodText(day)])]);
  search.parentElement.hidden = people.length <= RANKING_ROWS;
  let ranking;
  menu.onchange = () => {
    const rows = menu.value ? periods.filter((row) => row.period === menu.value) : people;
    const columns = rankingColumns(content, kinds, rows);
    byId("persons-reading").textContent = rankingText(content, kinds, rows);
    ranking = pagedTable("persons", {
      columns,
      order: [columns[1], true],
      pageRows: RANKING_ROWS,
      narrow: (all) => all.filter((row) => row.driver.toLowerCase().includes(search.value.trim().toLowerCase())),
      isChosen: (row) => row.driver === person?.driver,
      onChoose: (row) => {
        choose(leadingTrip(content.drivers.filter((trip) => trip.driver === row.driver)));
        goTo("person-card");
      },
      none: "Nobody matches.",
    });
    ranking.fill(rows);
  };
  search.oninput = () => ranking.filter();
  menu.onchange();

  const measure = byId("trend-measure");
  offer(measure, [["", "Score"], ...kinds.map((kind) => [kind.name, capitalised(kind.label)])]);
  const showTrend = () =>
    schedule("trend", async () => {
      const own = periods.filter((row) => row.driver === person.driver);
      byId("trend-card").hidden = own.length < 2;
      byId("person-card").classList.toggle("wide", own.length < 2);
      if (own.length < 2) return hidePlot("trend");
      byId("trend-reading").textContent = `Each dot is a ${card.period} of ${person.driver}. Where the intervals overlap, a change may be chance.`;
      const figure = trendFigure(content, own, periods, kinds.find((kind) => kind.name === measure.value), periodText);
      await draw("trend", figure, { caveat: caveat(content.recordings, content.simulatedModel), subject: person.driver });
    });
  measure.onchange = showTrend;
  byId("person-trips").onclick = () => {
    setFilters(filterControls().map((control) => (control === (byId("filter-person") ?? byId("search")) ? person.driver : "")));
    goTo("drivers-card");
  };
  followers.choice.push(() => {
    // A trip of nobody known leaves the last person on show.
    person = byName.get(selection.driver.driver) ?? person ?? people[0];
    ranking.showChosen();
    describePerson(content, kinds, person);
    showTrend();
  });
}

// The one that stands for a person in the address, and in the views of one trip.
const leadingTrip = (trips) => sortedBy(trips, numberColumn("", (trip) => trip.aggressiveness_score), true).find((trip) => trip.traced) ?? trips[0];

function rankingText(content, kinds, rows) {
  const signals = signalsOf(rows);
  return [
    signals.length ? `The dot is the score, where 50 is typical and 100 the most aggressive, and the bar its ${shown(100 * content.interval)}% interval.` : "",
    signals.length && rows.length > 1 ? "The rank is as far as that bar reaches among the others' scores." : "",
    signals.length > 1 ? "The scores rest on different signals, so compare those that share them." : signals.length ? `Scores rest on ${signals[0]}.` : "",
    kinds.length ? `Events are per ${content.scorecard.perKm} km${content.scorecard.people.driver.length > 1 ? ", shrunk towards everybody's rate for one who drove little" : ""}.` : "",
  ].join(" ");
}

// How many of the sorted values pass a test that the first of them pass.
function countLeading(values, passes) {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (passes(values[middle])) low = middle + 1;
    else high = middle;
  }
  return low;
}

function rankingColumns(content, kinds, rows) {
  const scored = rows.filter((row) => row.aggressiveness_score !== null);
  const scores = Float64Array.from(scored, (row) => row.aggressiveness_score).sort();
  const above = (score) => scores.length - countLeading(scores, (other) => other <= score);
  // Where the two ends of their interval would stand among the others' scores.
  const best = (row) => (row.score_high === null ? null : 1 + above(row.score_high));
  const worst = (row) => above(row.score_low) + (row.aggressiveness_score > row.score_low ? 0 : 1);
  const rank = (row) => (best(row) === null ? "–" : [...new Set([best(row), worst(row)])].map((place) => shown(place)).join(" to "));
  const [score, interval] = scoreColumns(content);
  return [
    buttonColumn("Person", (row) => row.driver),
    score,
    { ...interval, cell: scoreBar },
    scored.length > 1 && { ...numberColumn("Rank", best), cell: rank },
    signalsOf(rows).length > 1 && textColumn("Rests on", restsOn),
    numberColumn("Trips", (row) => row.trips),
    numberColumn("km", (row) => row.distance_km),
    ...kinds.map((kind) => numberColumn(capitalised(kind.label), (row) => row[kind.name], 1)),
  ].filter(Boolean);
}

function scoreBar(row) {
  if (row.aggressiveness_score === null) return noScore(row);
  const bar = element("span", { className: "bar" });
  for (const [name, value] of Object.entries({ low: row.score_low, score: row.aggressiveness_score, high: row.score_high })) bar.style.setProperty(`--${name}`, `${value}%`);
  return element("span", { className: "scale" }, bar, intervalText(row));
}

function describePerson(content, kinds, person) {
  byId("person-name").textContent = `${person.driver}: why this score?`;
  byId("person-reasons").replaceChildren(...person.reasons.map((reason) => element("li", {}, reason)));
  Object.assign(byId("person-trips"), { textContent: `List their ${counted(person.trips, "trip")}.`, hidden: !byId("drivers") });
  const rates = [
    textColumn("Event", (kind) => capitalised(kind.label)),
    numberColumn("Count", (kind) => person[`${kind.name}_events`]),
    numberColumn(`Estimate per ${content.scorecard.perKm} km`, (kind) => person[kind.name], 1),
    {
      ...numberColumn(`${shown(100 * content.interval)}% interval`, (kind) => person[`${kind.name}_low`]),
      cell: (kind) => `${shown(person[`${kind.name}_low`], 1)} to ${shown(person[`${kind.name}_high`], 1)}`,
    },
  ];
  const measured = kinds.filter((kind) => person[`${kind.name}_low`] !== null);
  byId("rates").parentElement.hidden = !measured.length;
  pagedTable("rates", { columns: rates, order: [rates[2], true] }).fill(measured);
  const moments = person.moments.map((number) => content.events[number]);
  const since = (event) => event.span[0] - event.driver.seen[0];
  const columns = [
    buttonColumn("Event", (event) => capitalised(event.kind.label)),
    textColumn("At its worst", peakText),
    moments.some((event) => event.driver.start_date) && { ...textColumn("Day", (event) => event.driver.start_date), cell: (event) => dayText(event.driver.start_date) },
    textColumn("Trip", (event) => (hasOwnName(event.driver) ? `${event.driver.vehicle_id}, ${placeName(event.driver.place)}` : event.driver.vehicle_id)),
    { ...numberColumn("Into the trip", since), cell: (event) => clockText(since(event)) },
  ].filter(Boolean);
  byId("moments-card").hidden = !moments.length;
  pagedTable("moments", { columns, order: [numberColumn("", (event) => moments.indexOf(event)), false], onChoose: visitEvent }).fill(moments);
}

function trendFigure(content, own, periods, kind, periodText) {
  const [value, low, high] = kind ? [kind.name, `${kind.name}_low`, `${kind.name}_high`] : ["aggressiveness_score", "score_low", "score_high"];
  const [first, last] = [own[0].period, own.at(-1).period];
  const rest = Map.groupBy(periods.filter((row) => row.driver !== own[0].driver && row[value] !== null && first <= row.period && row.period <= last), (row) => row.period);
  const days = inOrder(rest.keys());
  const median = (values) => (values.sort((a, b) => a - b)[(values.length - 1) >> 1] + values[values.length >> 1]) / 2;
  const others = {
    type: "scatter",
    mode: "lines+markers",
    name: "the others' median",
    x: days,
    y: days.map((day) => median(rest.get(day).map((row) => row[value]))),
    line: { color: "#a3acb5", dash: "dot" },
    hoverinfo: "skip",
  };
  const theirs = {
    type: "scatter",
    mode: "lines+markers",
    name: wrapped(`${own[0].driver}, with ${shown(100 * content.interval)}% interval`),
    x: own.map((row) => row.period),
    y: own.map((row) => row[value]),
    error_y: { array: own.map((row) => row[high] - row[value]), arrayminus: own.map((row) => row[value] - row[low]), thickness: 1.5, width: 0 },
    text: own.map((row) => `${periodText(row.period)}: ${shown(row[value], kind ? 1 : 0)}<br>${counted(row.trips, "trip")}, ${shown(row.distance_km)} km`),
    hovertemplate: "%{text}<extra></extra>",
    marker: { color: BLUE, size: 8 },
  };
  const ticks = own.length <= 6 && { tickvals: theirs.x, tickformat: content.scorecard.period === "month" ? "%b %Y" : "%-d %b" };
  const layout = {
    height: 300,
    showlegend: true,
    xaxis: axis(`First day of the ${content.scorecard.period}`, { type: "date", showgrid: false, ...ticks }),
    yaxis: kind ? axis(`Events per ${content.scorecard.perKm} km`, { rangemode: "tozero" }) : axis("Score (0 to 100)", { range: [-3, 103], dtick: 25 }),
  };
  return { data: days.length ? [others, theirs] : [theirs], layout };
}
