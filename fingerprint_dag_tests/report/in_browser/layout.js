// The texts on the page that print over another, that an edge cuts, or that are a short word on two lines.
() => {
  const SLACK = 1; // pixels
  const lines = [];
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode;
    const parent = node.parentElement;
    if (!node.data.trim() || parent.closest("script, noscript, select, #js-plotly-tester")) continue;
    if (getComputedStyle(parent).visibility === "hidden") continue;
    const range = document.createRange();
    range.selectNodeContents(node);
    for (const { left, right, top, bottom, width, height } of range.getClientRects()) {
      // A line's box has room above and below its letters, or beside them where it is turned.
      const turned = /rotate\(-?90/.test(parent.closest("text")?.getAttribute("transform") ?? "");
      const [across, down] = turned ? [0.12 * width, 0] : [0, 0.12 * height];
      if (width && height) lines.push({ node, parent, left: left + across, right: right - across, top: top + down, bottom: bottom - down });
    }
  }
  const named = ({ node, parent }) => `"${node.data.trim().slice(0, 40)}" in ${parent.closest(".card")?.id}`;
  const inParts = (line, at) => line.node === lines[at - 1]?.node && line.top > lines[at - 1].top && /^\w{1,12}$/.test(line.node.data);
  const faults = lines.filter(inParts).map((line) => `${named(line)} is broken`);
  for (const line of lines) {
    const edges = [{ left: 0, right: document.documentElement.clientWidth, top: -Infinity, bottom: Infinity }];
    for (let box = line.parent; box !== document.body; box = box.parentElement) {
      const style = getComputedStyle(box);
      if (box.matches("svg, .card") || (box instanceof HTMLElement && style.overflowX !== "visible")) edges.push(box.getBoundingClientRect());
    }
    const beyond = (edge) => Math.max(edge.left - line.left, line.right - edge.right, edge.top - line.top, line.bottom - edge.bottom);
    if (edges.some((edge) => beyond(edge) > SLACK)) faults.push(`${named(line)} is cut`);
  }
  // The bar is meant to cover what scrolls under it.
  const drawn = lines.filter(({ parent }) => !parent.closest("nav")).sort((a, b) => a.top - b.top);
  drawn.forEach((one, at) => {
    for (let next = at + 1; drawn[next]?.top < one.bottom - SLACK; next++) {
      const other = drawn[next];
      const shared = Math.min(one.right, other.right) - Math.max(one.left, other.left);
      if (one.node !== other.node && shared > SLACK) faults.push(`${named(one)} overlaps ${named(other)}`);
    }
  });
  const ruler = document.createElement("canvas").getContext("2d");
  for (const menu of document.querySelectorAll("select")) {
    const { fontSize, fontFamily } = getComputedStyle(menu);
    ruler.font = `${fontSize} ${fontFamily}`;
    const text = menu.selectedOptions[0]?.text ?? "";
    if (menu.clientWidth && ruler.measureText(text).width > menu.clientWidth - 16) faults.push(`"${text}" in ${menu.id} is cut`);
  }
  return [...new Set(faults)];
}
