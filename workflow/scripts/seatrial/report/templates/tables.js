// A click on a heading sorts its table. Quantities sort by their size, whatever their multiple.
const FACTORS = { ns: 1e-9, "µs": 1e-6, ms: 1e-3, min: 60, h: 3600 };
const collator = new Intl.Collator("en", { numeric: true });

function size(text) {
  const match = /^≥? ?(-?[\d,]*\.?\d+(?:e[-+]?\d+)?)(?:%| (\S*)|$)/.exec(text);
  if (!match) return NaN;
  const unit = match[2] || "", multiple = /^([kKMGTP])(i?)(B|FLOP|OP)/.exec(unit);
  const power = multiple ? "KMGTP".indexOf(multiple[1].toUpperCase()) + 1 : 0;
  return match[1].replaceAll(",", "") * (FACTORS[unit] || (multiple?.[2] ? 1024 : 1000) ** power);
}

function sortBy(heading) {
  const table = heading.closest("table"), [first, ...rows] = table.rows;
  const way = heading.ariaSort === "ascending" ? -1 : 1;
  const keyed = rows.map(row => {
    const text = row.cells[heading.cellIndex]?.textContent.trim().replace(/\s+/g, " ") ?? "";
    return { row, text, size: size(text) };
  });
  keyed.sort((a, b) => !a.text - !b.text || isNaN(a.size) - isNaN(b.size)
    || way * (a.size - b.size || collator.compare(a.text, b.text)));
  for (const other of first.cells) other.ariaSort = null;
  heading.ariaSort = way > 0 ? "ascending" : "descending";
  first.parentNode.append(...keyed.map(x => x.row));
}

for (const table of document.querySelectorAll("table")) {
  for (const heading of table.rows.length > 2 ? table.rows[0].cells : []) {
    heading.tabIndex = 0;
    heading.onclick = () => sortBy(heading);
    heading.onkeydown = event => { if (event.key === "Enter") sortBy(heading); };
  }
}

// On paper nothing can be opened.
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open])");
  closed.forEach(x => x.open = true);
  addEventListener("afterprint", () => closed.forEach(x => x.open = false), { once: true });
});
