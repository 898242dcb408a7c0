// Looks a node up. The address holds its name, as #node=gpu001, so links and Back work.
{
  const { element, count, linkTo, lossOf, distanceOf } = packing;
  const section = document.querySelector(".lookup"), form = section.querySelector("form");
  const [input, message, panel] = ["name", "message", "node"].map(x => document.getElementById(`lookup-${x}`));
  const TONES = { good: "good", bad: "bad", rejects: "bad", waived: "plain", untested: "plain" };
  const FIRST_ROWS = 20, MOST_SUGGESTIONS = 8, NOTABLE_PERCENT = 5;
  const collator = new Intl.Collator("en", { numeric: true });

  const tag = (state, text = state) => element("span", { className: `tag ${TONES[state] ?? "wary"}` }, text);
  const soft = text => text && element("span", { className: "soft" }, text);
  const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
  const prose = text => text.split(/`([^`]+)`/).map((piece, i) => i % 2 ? element("code", {}, piece) : piece);

  function findingsOf(own) {
    const items = own.map(x => element("li", {}, tag(x.effect, x.label), " ", element("b", {}, `${x.about}: `),
      prose(x.text), " ", element("a", { href: `#finding-${x.id}`, className: "screen-only" }, "Evidence")));
    return [element("h4", {}, "Findings"),
      own.length ? element("ul", { id: "lookup-findings" }, items) : element("p", {}, "No finding names this node.")];
  }

  function gapsOf(own) {
    if (!own.length) return [];
    const items = own.map(x => element("li", {}, element("b", {}, `${x.what}: `), prose(x.why)));
    return [element("details", { id: "lookup-gaps", open: own.length <= 10 },
      element("summary", {}, `Not tested: ${counted(own.length, "item")}`), element("ul", {}, items))];
  }

  function inventoryOf(fleet, isOwn) {
    const rows = { true: [], false: [] };
    for (const fact of fleet.facts) {
      const [value, set] = fact.values.find(([, set]) => isOwn(set)) ?? [];
      if (value === undefined) continue;
      const all = fact.values.reduce((sum, [, other]) => sum + fleet.sets[other].length, 0);
      const share = fact.values.length > 1 && ` (on ${count(fleet.sets[set].length)} of ${count(all)} nodes)`;
      rows[fact.is_main].push(element("tr", {}, element("th", { scope: "row" }, fact.name), element("td", {}, value, soft(share))));
    }
    const table = own => element("table", { className: "facts" }, element("tbody", {}, own));
    return [element("h4", {}, "Inventory"),
      rows.true.length ? table(rows.true) : element("p", {}, "This node has no inventory."),
      rows.false.length > 0 && element("details", {}, element("summary", {}, `${count(rows.false.length)} more from system-info`), table(rows.false))];
  }

  function rowsOf(fleet, number) {
    const isOwn = fleet.places.map(place => place.nodes.includes(number)), positions = new Map(), rows = [];
    const every = fleet.figures.flatMap(figure => figure.members.map(member => ({ figure, member })));
    for (const namesakes of packing.grouped(every, x => `${x.figure.benchmark} ${x.member.name}`).values()) {
      const describe = packing.differences(namesakes.map(x => x.member));
      for (const { figure, member } of namesakes) {
        const conditions = describe(member).join(", ");
        if (!positions.has(member.places)) {
          positions.set(member.places, [...member.places.keys()].filter(i => isOwn[member.places[i]]));
        }
        for (const i of positions.get(member.places)) {
          const place = fleet.places[member.places[i]], level = member.levels[i];
          const part = place.nodes.length > 1 ? `${place.where} ${place.part}`.trim() : place.part;
          const name = `${figure.benchmark} ${member.name} ${conditions} ${part}`;
          rows.push({ figure, member, level, part, conditions, name, loss: lossOf(figure, level), miss: figure.levels.misses[level] });
        }
      }
    }
    return rows;
  }

  function rowElement({ figure, member, level, part, loss, miss, conditions }) {
    const cell = (className, ...content) => element("td", { className }, content);
    const stressed = text => element("b", { className: "worse" }, text);
    const hasPeers = figure.count > 1, distance = distanceOf(figure, level);
    const range = [element("span", {}, figure.least), " to ", element("span", {}, figure.most)];
    const row = element("tr", {},
      cell("text", soft(figure.benchmark), " ", member.name, conditions && " ", soft(conditions)),
      cell(part.length <= 12 ? "part" : "", part),
      cell("n", figure.levels.texts[level], miss && " ", miss && stressed(miss)),
      cell("n", !hasPeers ? soft("no peers") : loss >= NOTABLE_PERCENT ? stressed(distance) : distance),
      cell("n", hasPeers && figure.median), cell("range", ...hasPeers ? range : []), cell("n", hasPeers && count(figure.count)));
    row.cells[3].dataset.sort = hasPeers && figure.sign ? Math.max(-1e15, Math.min(1e15, -loss)) : "";
    return row;
  }

  function figuresOf(rows) {
    const heading = element("h4", {}, rows.length ? "Figures, the worst first " : "Figures ", section.dataset.smoke && tag("smoke"));
    if (!rows.length) return [heading, element("p", {}, "The page holds no figure of this node.")];
    const isJudged = row => Boolean(row.figure.sign) && row.figure.count > 1;
    rows.sort((a, b) => !a.miss - !b.miss || isJudged(b) - isJudged(a) || b.loss - a.loss || collator.compare(a.name, b.name));
    const filter = element("input", { id: "lookup-filter", type: "search", placeholder: "benchmark, metric or part", size: 24, autocapitalize: "none", spellcheck: false });
    const headings = [["Metric"], ["Part"], ["Value", "n"], ["Difference", "n"], ["Peers' median", "n"], ["Peers' range"], ["Peers", "n"]]
      .map(([text, className = ""]) => element("th", { scope: "col", className }, text));
    const head = element("thead", {}, element("tr", {}, headings)), body = element("tbody");
    const shown = element("span", { role: "status" }), more = element("button", { type: "button" }, "Show all");
    function fill(most) {
      const words = filter.value.toLowerCase().split(/\s+/);
      const chosen = rows.filter(row => words.every(word => row.name.toLowerCase().includes(word)));
      body.replaceChildren();
      for (const row of chosen.slice(0, most)) body.append(rowElement(row));
      for (const each of headings) each.ariaSort = null;
      const matching = filter.value.trim() && ` The filter “${filter.value.trim()}” matches ${count(chosen.length)}.`;
      shown.textContent = `This node has ${counted(rows.length, "figure")}.${matching}${chosen.length > most ? ` The first ${most} are shown. ` : ""}`;
      more.hidden = chosen.length <= most;
    }
    filter.oninput = () => fill(FIRST_ROWS);
    more.onclick = () => { fill(Infinity); Object.assign(body.rows[FIRST_ROWS], { tabIndex: -1 }).focus(); };
    // tables.js sorts the rows that are there, so all of them have to be there first.
    for (const type of ["click", "keydown"]) {
      head.addEventListener(type, event => { if (!more.hidden && (event.key ?? "Enter") === "Enter") fill(Infinity); }, true);
    }
    fill(FIRST_ROWS);
    return [heading,
      element("p", { className: "soft" }, "Peers are the parts with the same group, hardware and settings, this one included. A finding compares with the healthy peers only, so its percentage may differ."),
      element("p", { className: "screen-only" }, element("label", {}, "Filter ", filter)),
      element("table", { id: "lookup-figures" }, head, body),
      element("p", { id: "lookup-count" }, shown, more)];
  }

  function showNode(fleet, number) {
    const node = fleet.nodes[number], isOwn = set => fleet.sets[set].includes(number);
    const where = [node.rack && `Rack: ${node.rack}`, node.group && `Group: ${node.group}`].filter(Boolean).join(" · ");
    input.value = node.name;
    panel.replaceChildren(element("div", {},
      element("h3", { tabIndex: -1 }, element("span", {}, node.name), " ", tag(node.state), " ", soft(node.reason)),
      where && element("p", { id: "lookup-where" }, where),
      section.dataset.smoke && element("p", { className: "soft" }, "This is a smoke run. Its figures show that the set-up works, and do not rate the hardware."),
      findingsOf(fleet.findings.filter(x => isOwn(x.nodes))), gapsOf(fleet.gaps.filter(x => isOwn(x.nodes))),
      figuresOf(rowsOf(fleet, number)), inventoryOf(fleet, isOwn)));
    panel.querySelector("h3").focus({ preventScroll: true });
  }

  function showUnknown(names, name) {
    const similar = names.filter(x => x.toLowerCase().includes(name.toLowerCase()));
    const links = similar.slice(0, MOST_SUGGESTIONS).flatMap((x, i) => [i ? ", " : "", element("a", { href: linkTo(x) }, x)]);
    const others = similar.length > MOST_SUGGESTIONS ? ` and ${count(similar.length - MOST_SUGGESTIONS)} more` : "";
    input.value = name;
    message.append(`This campaign has no node named “${name}”. `,
      ...similar.length ? ["Similar names: ", ...links, `${others}.`] : [`It has ${counted(names.length, "node")}, such as ${names[0]}.`]);
  }

  function nameInAddress() {
    const [, encoded] = /^#node=(.*)$/.exec(location.hash) ?? [];
    try { return encoded && decodeURIComponent(encoded); } catch { return encoded; }
  }

  // A link to something else leaves the node in place, so that the page does not jump.
  function follow(fleet) {
    const name = nameInAddress();
    if (!name && location.hash) return;
    message.replaceChildren();
    panel.replaceChildren();
    if (!name) return;
    const names = fleet.nodes.map(node => node.name), alike = names.filter(x => x.toLowerCase() === name.toLowerCase());
    const number = names.indexOf(alike.length === 1 ? alike[0] : name);
    if (number < 0) showUnknown(names, name); else showNode(fleet, number);
    section.scrollIntoView();
  }

  packing.fleet.then(fleet => {
    form.querySelector("datalist").append(...fleet.nodes.map(node => new Option(node.state, node.name)));
    form.hidden = false;
    form.onsubmit = event => { event.preventDefault(); if (input.value.trim()) packing.lookUp(input.value.trim()); };
    // Picking a suggestion is an input without typing.
    input.oninput = event => { if (input.value && (event.inputType ?? "insertReplacementText") === "insertReplacementText") form.requestSubmit(); };
    addEventListener("hashchange", () => follow(fleet));
    // A link to the node that is shown already changes no address.
    addEventListener("click", event => {
      if (nameInAddress() && event.target.closest?.("a")?.getAttribute("href") === location.hash) follow(fleet);
    });
    follow(fleet);
  }, () => { message.textContent = packing.failure; });
}
