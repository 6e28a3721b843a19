// What each card shows: its sentence, the rows of its table on every page, its lists, and its figure.
() => {
  const texts = (within, selector) => [...within.querySelectorAll(selector)].map((each) => each.textContent);
  function rowsOf(card) {
    const [, previous, next] = card.querySelector(".pager")?.children ?? [];
    while (previous?.ariaDisabled === "false") previous.click();
    const rows = [];
    do rows.push(...[...card.querySelectorAll("tbody tr")].map((row) => texts(row, "td")));
    while (next?.ariaDisabled === "false" && (next.click(), true));
    return rows;
  }
  const cards = [...document.querySelectorAll(".card:not([hidden])")].map((card) => [
    card.id.replace("-card", ""),
    {
      reading: card.querySelector(".reading").textContent,
      rows: rowsOf(card),
      facts: texts(card, "dd"),
      items: texts(card, "li"),
      traces: card.querySelector(".plot")?.data ?? [],
      layout: card.querySelector(".plot")?.layout ?? {},
      finding: document.querySelector(`#findings a[href="#${card.id}"]`)?.previousSibling.data ?? null,
    },
  ]);
  return JSON.stringify({ header: { facts: texts(document, "header dd") }, ...Object.fromEntries(cards) });
}
