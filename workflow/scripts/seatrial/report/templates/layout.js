// Prepares the tables, plots and names of the page, and whatever a script adds or a reader opens later.
function prepareAll(root) {
  for (const table of root.querySelectorAll("table")) prepareTable(table);
  for (const plot of root.querySelectorAll("img:not(.plot > img, .heat-map img)")) inScrollBox(plot).classList.add("plot");
  for (const box of root.querySelectorAll(".scroll")) overflowWatch.observe(box);
  keepNamesWhole(root);
}

function prepareChanges(changes) {
  const roots = new Set(changes.map(({ target }) => target.closest("table")?.parentNode ?? target));
  for (const root of roots) if (root.isConnected) prepareAll(root);
  changeWatch.takeRecords(); // These changes are our own.
}

// A finding's link is made only when its list is opened, if there are too many to write out.
function listFindings(details) {
  const list = document.createElement("ul");
  for (const [node, ...ids] of details.dataset.findings.split(",").map(each => each.split(" "))) {
    const item = list.appendChild(document.createElement("li"));
    item.append(node && `${decodeURIComponent(node)}: `);
    for (const id of ids) item.append(Object.assign(document.createElement("a"), { href: `#finding-${id}`, textContent: id }), " ");
  }
  details.append(list);
  delete details.dataset.findings;
}

const changeWatch = new MutationObserver(changes => {
  for (const { target } of changes) if (target.open && target.dataset.findings) listFindings(target);
  prepareChanges(changes);
});
prepareAll(document.body);
changeWatch.observe(document.body, { childList: true, subtree: true, attributeFilter: ["open"] });
