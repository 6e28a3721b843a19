// A table that sorts by any column, and has only one page of its rows in the document.

const PAGE_ROWS = 12;

const numberColumn = (title, value, digits) => ({ title, value, cell: (item) => shown(value(item), digits), numeric: true });
const textColumn = (title, value) => ({ title, value, cell: (item) => value(item) ?? "–" });
const buttonColumn = (title, value) => ({ title, value, cell: (item) => element("button", {}, value(item)) });

// What is unknown comes last in either direction.
function sortedBy(items, column, descending) {
  const compare = column.numeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
  return items
    .map((item) => [column.value(item), item])
    .sort(([a], [b]) => (a === null || b === null ? (a === null) - (b === null) : compare(a, b) * (descending ? -1 : 1)))
    .map(([, item]) => item);
}

// `order` is the column to sort by at first, and whether descending. `narrow` picks from the sorted items.
function pagedTable(id, { columns, order, pageRows = PAGE_ROWS, narrow = (items) => items, isChosen = () => false, onChoose, none }) {
  const table = byId(id);
  const [status, previous, next] = byId(`${id}-pager`).children;
  const classOf = (column) => ({ className: column.numeric ? "number" : "" });
  let [by, descending] = order;
  let sorted, found, first;

  function turnTo(from) {
    if (from < 0 || from >= Math.max(found.length, 1)) return;
    first = from;
    const rows = found.slice(first, first + pageRows).map((item) => {
      const cells = columns.map((column) => element("td", classOf(column), column.cell(item)));
      cells.forEach((cell, number) => (cell.dataset.label = columns[number].title));
      return element("tr", { onclick: onChoose && (() => onChoose(item)), className: onChoose ? "choice" : "", ariaCurrent: String(isChosen(item)) }, ...cells);
    });
    table.tBodies[0].replaceChildren(...rows);
    status.textContent = found.length ? `${shown(first + 1)} to ${shown(first + rows.length)} of ${shown(found.length)}` : none;
    // Not `disabled`, which would drop the keyboard's focus on the last page.
    previous.ariaDisabled = String(first === 0);
    next.ariaDisabled = String(first + pageRows >= found.length);
    status.parentElement.hidden = found.length > 0 && found.length === sorted.length && found.length <= pageRows;
    previous.hidden = next.hidden = found.length <= pageRows;
  }

  function filter() {
    found = narrow(sorted);
    turnTo(0);
  }

  function fill(items) {
    sorted = sortedBy(items, by, descending);
    heads.forEach((head, number) => (head.ariaSort = columns[number] === by ? (descending ? "descending" : "ascending") : null));
    filter();
  }

  // Turns to the chosen row, and returns whether there is one.
  function showChosen() {
    const at = found.findIndex(isChosen);
    turnTo(at < 0 ? first : at - (at % pageRows));
    return at >= 0;
  }

  const heads = columns.map((column) => {
    const onclick = () => {
      [by, descending] = [column, column === by ? !descending : Boolean(column.numeric)];
      fill(sorted);
    };
    return element("th", classOf(column), element("button", { onclick }, column.title));
  });
  table.tHead.rows[0].replaceChildren(...heads);
  previous.onclick = () => turnTo(first - pageRows);
  next.onclick = () => turnTo(first + pageRows);
  return { fill, filter, showChosen };
}
