// A click on a heading sorts its table. Quantities sort by their size, whatever their multiple.
const FACTORS = { ns: 1e-9, "µs": 1e-6, ms: 1e-3, min: 60, h: 3600, d: 86400, million: 1e6, billion: 1e9 };
const MOST_ROWS_UNFOLDED = 40, ROWS_ON_PAPER = 100;
const collator = new Intl.Collator("en", { numeric: true });

function size(text) {
  const match = /^[≥≤]? ?([-+]?[\d,]*\.?\d+(?:e[-+]?\d+)?)(?:[%×]| (\S*)|$)/.exec(text.replace("−", "-"));
  if (!match) return NaN;
  const unit = match[2] || "", multiple = /^([kKMGTPE])(i?)(B|b|FLOP|OP)/.exec(unit);
  const power = multiple ? "KMGTPE".indexOf(multiple[1].toUpperCase()) + 1 : 0;
  return match[1].replaceAll(",", "") * (FACTORS[unit] || (multiple?.[2] ? 1024 : 1000) ** power);
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const way = heading.ariaSort === "ascending" ? -1 : 1;
  const keyed = [...body.rows].map(row => {
    const cell = row.cells[heading.cellIndex];
    const text = (cell?.dataset.sort ?? cell?.textContent ?? "").trim().replace(/\s+/g, " ");
    return { row, text, size: size(text) };
  });
  keyed.sort((a, b) => !a.text - !b.text || isNaN(a.size) - isNaN(b.size)
    || way * (a.size - b.size || collator.compare(a.text, b.text)));
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = way > 0 ? "ascending" : "descending";
  for (const { row } of keyed) body.append(row);
}

// What is wider than the screen scrolls sideways in a box, and says so.
const overflowWatch = new ResizeObserver(changes => requestAnimationFrame(() => {
  const boxes = changes.map(change => change.target.closest(".scroll")).filter(Boolean);
  const overflowing = boxes.map(box => box.scrollWidth > box.clientWidth + 2);
  boxes.forEach((box, index) => box.classList.toggle("overflows", overflowing[index]));
}));

function inScrollBox(element) {
  if (!element.parentNode.matches(".scroll")) {
    const box = Object.assign(document.createElement("div"), { className: "scroll" });
    element.replaceWith(box);
    box.append(element);
  }
  overflowWatch.observe(element);
  overflowWatch.observe(element.parentNode);
  return element.parentNode;
}

function foldRows(box, count) {
  const all = count.toLocaleString("en"), button = document.createElement("button");
  const toggle = () => {
    button.textContent = box.classList.toggle("folded") ? `Show all ${all} rows` : "Show fewer rows";
  };
  button.onclick = () => { toggle(); if (box.matches(".folded")) button.scrollIntoView({ block: "nearest" }); };
  toggle();
  box.append(button);
  if (count > ROWS_ON_PAPER) {
    box.classList.add("shortened");
    const textContent = `These are the first ${ROWS_ON_PAPER} of ${all} rows. The HTML file has them all.`;
    box.append(Object.assign(document.createElement("p"), { className: "paper-only soft", textContent }));
  }
}

const preparedTables = new WeakSet();

function prepareTable(table) {
  const isNew = !preparedTables.has(table), first = table.rows[0];
  if (!first) return;
  preparedTables.add(table);
  // Only a <thead> is repeated on each printed page, and a plugin's table may have none.
  if (!table.tHead && [...first.cells].every(cell => cell.localName === "th")) table.createTHead().append(first);
  const headings = [...table.tHead?.rows[0]?.cells ?? []], rows = [...table.tBodies[0]?.rows ?? []];
  for (const heading of rows.length > 1 ? headings : []) {
    heading.tabIndex = 0;
    heading.onclick = () => sortBy(heading);
    heading.onkeydown = event => { if (event.key === "Enter") sortBy(heading); };
  }
  if (table.querySelector("td.text") && first.cells.length > 2) {
    table.classList.add("stacks");
    const labels = headings.map(heading => heading.textContent.trim());
    for (const row of rows) {
      [...row.cells].forEach((cell, index) => {
        if (labels[index]) cell.dataset.label = labels[index];
        cell.classList.toggle("blank", !cell.firstElementChild && !cell.textContent.trim());
      });
    }
  }
  if (!isNew) return;
  const box = inScrollBox(table);
  if (box.matches(".long") && rows.length > MOST_ROWS_UNFOLDED) foldRows(box, rows.length);
}
