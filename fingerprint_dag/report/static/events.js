// The table of events, forced ones too. A row leads to its moment.

function visitEvent(event) {
  choose(event.driver, event);
  goTo("motion-card");
}

function setUpEvents(content) {
  const scope = byId("events-scope");
  const everyone = byId("drivers");
  offer(scope, [["driver", `This ${content.noun}`], ...(everyone ? [["all", `Every ${content.noun}`]] : [])]);
  let table, listed;

  function list() {
    const all = scope.value === "all";
    const events = all ? content.events : selection.driver.events;
    if (events !== listed) {
      const start = numberColumn("Begins at (s)", (e) => e.span[0], 1);
      const whose = [
        textColumn(capitalised(content.noun), (e) => e.driver.vehicle_id),
        content.drivers.some(hasOwnName) && textColumn("Recording", (e) => placeName(e.driver.place)),
        content.drivers.some(namesAPerson) && textColumn("Person", (e) => e.driver.driver),
      ];
      const others = [textColumn("With vehicle", (e) => e.other_vehicle_id), textColumn("Forced", (e) => (e.forced ? "yes" : "no"))];
      table = pagedTable("events", {
        columns: [
          buttonColumn("Event", (e) => capitalised(e.kind.label)),
          ...(all ? whose : []),
          start,
          numberColumn("Lasts (s)", (e) => e.duration_s, 1),
          textColumn("At its worst", peakText),
          ...(content.events.some((e) => e.forced || e.other_vehicle_id !== null) ? others : []),
        ].filter(Boolean),
        order: [start, false],
        isChosen: (event) => event === selection.event,
        onChoose: visitEvent,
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
