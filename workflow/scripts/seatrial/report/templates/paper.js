// Gets the page ready for printing, and puts it back afterwards.
const PX_PER_MM = 96 / 25.4;
// A little less than the width of the text on A4, and than its height on Letter.
const PAPER_WIDTH = 180 * PX_PER_MM, PAPER_HEIGHT = 243 * PX_PER_MM;
const MOST_ITEMS_ON_SHEET = 50;
const afterPrinting = [];

function openDetails() {
  const closed = document.querySelectorAll("details:not([open], .unprinted, .unprinted *)");
  for (const details of closed) details.open = true;
  afterPrinting.push(() => closed.forEach(details => details.open = false));
}

// Moves what does not fit to the second page, until the signatures are on the first.
function fitSigningSheet() {
  const signing = document.getElementById("signing"), original = signing.cloneNode(true);
  const sheet = signing.querySelector("#sheet"), note = signing.querySelector("#goes-on");
  const continued = signing.querySelector("#signing-continued");
  const lists = [...sheet.querySelectorAll("section > ul")].map(list => {
    const rest = continued.appendChild(list.parentNode.cloneNode(true));
    rest.lastElementChild.replaceChildren();
    rest.hidden = true;
    return { list, rest, title: rest.firstElementChild.textContent, count: list.children.length };
  });
  const moveLast = ({ list, rest }) => {
    rest.lastElementChild.prepend(list.lastElementChild);
    rest.hidden = note.hidden = continued.hidden = false;
    list.parentNode.hidden = !list.children.length;
    note.lastElementChild.textContent = lists.filter(x => !x.rest.hidden).map(({ list, title, count }) =>
      `${title} (${list.children.length ? `${count - list.children.length} more` : count})`).join("; ");
  };
  const overflows = () => sheet.offsetHeight > PAPER_HEIGHT;
  signing.style.cssText = "display: block; width: 182mm";
  for (const each of lists) while (each.list.children.length > MOST_ITEMS_ON_SHEET) moveLast(each);
  // The criteria, waivers and repairs are what is signed, so the other lists give way first.
  const signed = lists.filter(x => x.list.matches(".signed"));
  for (const each of lists.filter(x => !signed.includes(x)).reverse()) {
    while (each.list.children.length && overflows()) moveLast(each);
  }
  while (overflows() && signed.some(x => x.list.children.length)) {
    moveLast(signed.reduce((a, b) => b.list.offsetHeight > a.list.offsetHeight ? b : a));
  }
  signing.style.cssText = "";
  afterPrinting.push(() => signing.replaceWith(original));
}

function withColumns(table, columns) {
  const copy = table.cloneNode(true);
  for (const row of copy.rows) [...row.cells].forEach((cell, index) => columns.includes(index) || cell.remove());
  for (const named of [copy, ...copy.querySelectorAll("[id]")]) named.removeAttribute("id");
  return copy;
}

// A table that is too wide would be cut off, or make the browser shrink every page. It is printed
// as several tables instead, each of which repeats the first column.
function splitWideTables() {
  const tables = [...document.querySelectorAll("table")].filter(table => table.rows.length);
  const before = tables.map(table => [table.className, table.style.cssText]);
  for (const table of tables) {
    table.classList.remove("stacks");
    table.style.cssText = "font-size: 9pt; width: min-content";
    table.parentNode.classList.add("measured");
  }
  const measured = tables.map(table => [...table.rows[0].cells].map(cell => cell.offsetWidth));
  tables.forEach((table, index) => {
    [table.className, table.style.cssText] = before[index];
    table.parentNode.classList.remove("measured");
    const [first, ...widths] = measured[index], groups = [];
    let free = 0;
    widths.forEach((width, column) => {
      if (width > free || !groups.length) { groups.push([0]); free = PAPER_WIDTH - first; }
      groups.at(-1).push(column + 1);
      free -= width;
    });
    if (groups.length < 2) return;
    const copies = groups.map(columns => withColumns(table, columns));
    table.after(...copies);
    table.classList.add("screen-only");
    afterPrinting.push(() => { copies.forEach(copy => copy.remove()); table.classList.remove("screen-only"); });
  });
}

function restoreScreen() {
  while (afterPrinting.length) afterPrinting.pop()();
}

addEventListener("beforeprint", () => {
  restoreScreen();
  openDetails();
  prepareChanges(changeWatch.takeRecords());
  fitSigningSheet();
  splitWideTables();
  changeWatch.takeRecords();
});
addEventListener("afterprint", restoreScreen);
