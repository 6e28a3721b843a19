// The table of events, forced ones too. A row leads to its moment.

function setUpEvents(content) {
  const scope = byId("events-scope");
  const everyone = byId("drivers");
  offer(scope, [["driver", "This vehicle"], ...(everyone ? [["all", "Every vehicle"]] : [])]);
  let table, listed;

  function list() {
    const all = scope.value === "all";
    const events = all ? content.events : selection.driver.events;
    if (events !== listed) {
      const start = numberColumn("Begins at (s)", (e) => e.span[0], 1);
      const whose = [textColumn("Vehicle", (e) => e.driver.vehicle_id), textColumn("Recording", (e) => placeName(e.driver.place))];
      table = pagedTable("events", {
        columns: [
          buttonColumn("Event", (e) => capitalised(e.kind.label)),
          ...(all ? whose : []),
          start,
          numberColumn("Lasts (s)", (e) => e.duration_s, 1),
          textColumn("At its worst", peakText),
          textColumn("With vehicle", (e) => e.other_vehicle_id),
          textColumn("Forced", (e) => (e.forced ? "yes" : "no")),
        ],
        order: [start, false],
        isChosen: (event) => event === selection.event,
        onChoose: (event) => {
          choose(event.driver, event);
          goTo("motion-card");
        },
        none: noEventsText(content, all ? content.drivers : [selection.driver]),
      });
      table.fill((listed = events));
      byId("events").parentElement.hidden = !events.length;
    }
    table.showChosen();
  }

  scope.onchange = list;
  // The finding speaks of everybody's events.
  document.querySelector("#findings a[href='#events-card']")?.addEventListener("click", () => {
    if (everyone) scope.value = "all";
    list();
  });
  followers.choice.push(list);
}
