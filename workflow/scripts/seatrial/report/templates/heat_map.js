// Draws each heat map as SVG, and names the cell under the pointer, the finger or the arrow keys.
//
// A source has `rows` and `columns` of labels, and `each(visit)`, which calls visit(row, column,
// loss, id) for every value. `describe(id)` gives the lines and the nodes of one of them.
{
  const { element, count, linkTo, lossOf, distanceOf, percent, grouped } = packing;
  const MOST_METRICS = 40, LEAST_CELL_PX = 4, LABEL_PX = 18, TEXT_CELL_PX = 76, NOTABLE_PERCENT = 5;
  // From the least loss in percent that gets the colour. Colour-blind readers can tell them apart.
  const SHADES = [
    [20, "#67001f", "20% worse or more"], [10, "#c6372f", "10–20% worse"], [5, "#f08f62", "5–10% worse"], [3, "#fbd3b8", "3–5% worse"],
    [-2.95, "#e4e8ec", "within 3%"], [-9.95, "#b4d6ea", "3–10% better"], [-Infinity, "#5aa3d0", "10% better or more"],
  ];
  const shadeOf = loss => SHADES.findIndex(([least]) => loss >= least);
  const collator = new Intl.Collator("en", { numeric: true });
  const tip = document.body.appendChild(element("div", { className: "heat-map-tip", role: "status", hidden: true }));

  function shareOf({ levels }, level) {
    return levels.percents[level] === null ? "" : percent(100 + levels.sides[level] * levels.percents[level]);
  }

  function comparison(figure, level, whose) {
    const share = shareOf(figure, level), distance = distanceOf(figure, level);
    return share ? `${share} of ${whose} median of ${figure.median} (${distance})` : `${distance}; ${whose} median is ${figure.median}`;
  }

  function seriesSource(fleet, numbers) {
    const every = fleet.figures.flatMap(figure => figure.members.filter(x => numbers.has(x.series)).map(member => ({ figure, member })));
    const compared = every.filter(x => x.figure.count > 1 && x.figure.sign);
    const byName = grouped(compared, x => x.figure.name), labelled = [];
    for (const [name, own] of byName) {
      const describe = packing.differences(own.map(x => x.figure)), labelOf = x => [name, ...describe(x.figure)].join(", ");
      for (const [label, members] of grouped(own, labelOf)) {
        const worst = ({ figure, member }) => member.levels.reduce((most, level) => Math.max(most, lossOf(figure, level)), -Infinity);
        labelled.push({ label, members, worst: Math.max(...members.map(worst)) });
      }
    }
    const rows = labelled.sort((a, b) => b.worst - a.worst || 0).slice(0, MOST_METRICS).sort((a, b) => collator.compare(a.label, b.label));
    const members = rows.flatMap((x, row) => x.members.map(each => ({ ...each, row })));

    // A metric that names its part, as gpu0_to_gpu1 does, needs only a column for each node.
    const columns = new Map(), known = new Map();
    for (const each of members) {
      each.columns = each.member.places.map(number => {
        const place = fleet.places[number], part = each.member.metric.includes(place.part) ? "" : place.part, key = part ? number : -1 - number;
        if (!known.has(key)) {
          const label = `${place.where} ${part}`.trim();
          if (!columns.has(label)) columns.set(label, { label, where: place.where });
          known.set(key, columns.get(label));
        }
        return known.get(key);
      });
    }
    const sorted = [...columns.values()].sort((a, b) => collator.compare(a.where, b.where) || collator.compare(a.label, b.label));
    sorted.forEach((column, index) => column.index = index);
    const isCut = document.getElementById("lookup-left-out") && new Set(every.map(x => x.member.series)).size < numbers.size;
    return {
      rows: rows.map(x => x.label), columns: sorted.map(x => x.label), owners: sorted.map(x => x.where), marked: [],
      notes: ["Each cell is a part beside the median of its peers.",
        labelled.length > rows.length && `These are the ${rows.length} metrics with the worst parts, of ${count(labelled.length)}.`,
        isCut && "Some metrics are left out, because the campaign is too large for one page."],
      each(visit) {
        members.forEach(({ figure, member, row, columns }, number) => member.levels.forEach(
          (level, i) => visit(row, columns[i].index, lossOf(figure, level), i * members.length + number)));
      },
      describe(id) {
        const { figure, member, row } = members[id % members.length], i = Math.floor(id / members.length);
        const place = fleet.places[member.places[i]], level = member.levels[i], miss = figure.levels.misses[level];
        return {
          lines: [`${place.where} ${place.part}`.trim(), `${rows[row].label}: ${figure.levels.texts[level]}${miss && `, ${miss}`}`, comparison(figure, level, "the peers'")],
          text: shareOf(figure, level) || figure.levels.texts[level],
          nodes: place.nodes.length === 1 ? [fleet.nodes[place.nodes[0]].name] : [],
        };
      },
    };
  }

  function matrixSource(fleet, [matrix, codes], title) {
    const size = codes.length / 3, [rows, columns, levels] = [0, 1, 2].map(x => codes.subarray(x * size, (x + 1) * size));
    const names = new Set(fleet.nodes.map(node => node.name));
    const isOfPairs = matrix.rows.join() === matrix.columns.join();
    return {
      ...matrix, isMatrix: true,
      marked: matrix.marked.flatMap(x => isOfPairs && x.length > 1 ? [x, [x[1], x[0]]] : [x]),
      notes: [`The median is ${matrix.median}.`, matrix.marked.length > 0 && "An outline marks a finding."],
      each: visit => levels.forEach((level, i) => visit(rows[i], columns[i], lossOf(matrix, level), i)),
      describe(i) {
        const ends = [matrix.rows[rows[i]], matrix.columns[columns[i]]], text = matrix.levels.texts[levels[i]];
        return { lines: [ends.join(" and "), `${title}: ${text}`, comparison(matrix, levels[i], "the")], text, nodes: ends.filter(x => names.has(x)) };
      },
    };
  }

  // Where each cell starts. A cell has one label, or all of an owner's, or several owners'.
  function startsOf(labels, most, step = 1, owners = labels) {
    let starts = [...labels.keys()].filter(i => i % step === 0);
    if (starts.length > most && owners !== labels) starts = starts.filter(i => owners[i] !== owners[i - 1]);
    const every = Math.ceil(starts.length / most);
    return starts.filter((_, i) => i % every === 0);
  }

  // For each cell, its worst value.
  function cellsOf(source, most) {
    const down = source.isMatrix ? startsOf(source.rows, most, source.steps[0]) : [...source.rows.keys()];
    const across = startsOf(source.columns, most, source.steps?.[1], source.owners);
    const [rowOf, columnOf] = [[down, source.rows], [across, source.columns]].map(([starts, labels]) => {
      let cell = -1;
      return labels.map((_, i) => i === starts[cell + 1] ? ++cell : cell);
    });
    const losses = new Float64Array(down.length * across.length), ids = new Float64Array(losses.length).fill(-1);
    source.each((row, column, loss, id) => {
      const cell = rowOf[row] * across.length + columnOf[column];
      if (ids[cell] < 0 || loss > losses[cell]) [losses[cell], ids[cell]] = [loss, id];
    });
    return { down, across, rowOf, columnOf, losses, ids, isReduced: down.length < source.rows.length || across.length < source.columns.length };
  }

  function svgElement(tag, attributes) {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    return made;
  }

  // Rows of cells that share one label, with one path for each colour.
  function bandOf(source, cells, first, height, showsText) {
    const width = cells.across.length, paths = SHADES.map(() => "");
    const shadeAt = (y, x) => cells.ids[y * width + x] < 0 ? -1 : shadeOf(cells.losses[y * width + x]);
    const svg = svgElement("svg", { viewBox: `0 ${first} ${width} ${height}`, preserveAspectRatio: "none", "shape-rendering": "crispEdges" });
    const last = Math.min(first + height, cells.down.length), band = element("div", { className: "cells" }, svg);
    for (let y = first; y < last; y++) {
      for (let x = 0, run; x < width; x += run) {
        const shade = shadeAt(y, x);
        for (run = 1; x + run < width && shadeAt(y, x + run) === shade;) run++;
        if (shade >= 0) paths[shade] += `M${x} ${y}h${run}v1h-${run}z`;
      }
    }
    svg.append(...paths.flatMap((d, shade) => d ? [svgElement("path", { d, fill: SHADES[shade][1] })] : []));
    for (const [row, column] of source.marked) {
      const y = cells.rowOf[row], across = column === undefined ? { x: 0, width } : { x: cells.columnOf[column], width: 1 };
      if (y >= first && y < last) svg.append(svgElement("rect", { class: "marked", y, height: 1, ...across }));
    }
    for (let x = 0; showsText && x < width; x++) {
      const id = cells.ids[first * width + x];
      band.append(element("span", { className: shadeAt(first, x) < 2 ? "dark" : "" }, id >= 0 && source.describe(id).text));
    }
    return Object.assign(band, { first, height });
  }

  // On paper nothing can be pointed at, and the label nearest to a cell may be another part's.
  function worstOf(source, { losses, ids }) {
    const worst = ids.reduce((most, id, cell) => id >= 0 && (most < 0 || losses[cell] > losses[most]) ? cell : most, -1);
    // The worst pair of a matrix may be a faulty node and a healthy one.
    if (source.isMatrix || worst < 0 || losses[worst] < NOTABLE_PERCENT) return "";
    const [where, value, comparison] = source.describe(ids[worst]).lines;
    return `The worst cell is that of ${where}. ${value}, which is ${comparison}.`;
  }

  function legendOf(source, cells, skipsLabels) {
    const key = (fill, label) => {
      const svg = svgElement("svg", { viewBox: "0 0 1 1" });
      svg.append(svgElement("rect", { width: 1, height: 1, fill }));
      return element("span", {}, svg, label);
    };
    const notes = [...source.notes, cells.isReduced && "A cell that stands for several shows the worst.",
      skipsLabels && "Not every cell has a label.", worstOf(source, cells)].filter(Boolean).join(" ");
    return [element("div", { className: "legend" }, SHADES.map(([, fill, label]) => key(fill, label)), cells.ids.includes(-1) && key("#fff", "not measured")),
      element("p", { className: "soft" }, notes, element("span", { className: "screen-only" }, " Point at a cell or tap it to see its figure."))];
  }

  function draw(figure, source, widthPx) {
    const cellsPx = 0.66 * Math.min(widthPx, source.isMatrix ? 640 : Infinity), cells = cellsOf(source, Math.max(1, Math.floor(cellsPx / LEAST_CELL_PX)));
    const width = cells.across.length, labelPx = Math.min(cellsPx, 440);  // Labels have to fit on paper too.
    const height = source.isMatrix ? Math.ceil(cells.down.length / Math.floor(labelPx / LABEL_PX)) : 1;
    const showsText = !cells.isReduced && height === 1 && labelPx / width >= (source.isMatrix ? TEXT_CELL_PX : 48);
    const grid = element("div", { className: `grid ${source.isMatrix ? "matrix" : ""}`, tabIndex: 0, role: "group", ariaLabel: "Heat map. The arrow keys read its cells, and Enter looks the node up." });
    const bands = [];
    grid.style.setProperty("--cell-height", `${LABEL_PX / height}px`);
    for (let first = 0; first < cells.down.length; first += height) {
      bands.push(bandOf(source, cells, first, height, showsText));
      grid.append(element("div", { className: "row-name" }, source.rows[cells.down[first]]), bands.at(-1));
    }
    const every = Math.ceil(width / Math.floor(labelPx / LABEL_PX)), ticks = element("div", { className: `ticks ${showsText ? "level" : ""}` });
    const isByOwner = source.owners && width < source.columns.length;
    for (let x = 0; x < width; x += every) {
      const tick = ticks.appendChild(element("div", {}, element("span", {}, (isByOwner ? source.owners : source.columns)[cells.across[x]])));
      tick.style.width = `${100 / width}%`;
      tick.style.marginLeft = x ? `${100 * (every - 1) / width}%` : 0;
      if (every > 1 && width - x < every / 2) tick.remove();  // It would reach past the edge.
    }
    grid.append(element("div"), ticks);
    listen(grid, bands, source, cells);
    figure.querySelector(".drawing")?.remove();
    figure.append(element("div", { className: "drawing" }, grid, legendOf(source, cells, every > 1 || height > 1)));
  }

  const cursor = svgElement("rect", { class: "cursor", width: 1, height: 1 });
  function hideTip() {
    tip.hidden = true;
    cursor.remove();
  }

  function listen(grid, bands, source, cells) {
    const width = cells.across.length, clamp = (value, end) => Math.max(0, Math.min(end - 1, Math.floor(value)));
    let [x, y, nodes] = [0, 0, []];
    function show(hasLinks) {
      const band = bands[Math.floor(y / bands[0].height)], box = band.getBoundingClientRect(), id = cells.ids[y * width + x];
      const { lines, nodes: own } = id < 0 ? { lines: ["Not measured"], nodes: [] } : source.describe(id);
      nodes = own;
      tip.replaceChildren(...lines.map((line, i) => element(i ? "div" : "b", {}, line)),
        ...hasLinks ? nodes.map(node => element("a", { href: linkTo(node) }, `Look up ${node}`)) : []);
      tip.hidden = false;
      tip.style.pointerEvents = hasLinks ? "auto" : "none";
      tip.style.left = 0;
      const left = box.left + (x + 0.5) / width * box.width - tip.offsetWidth / 2, cellPx = box.height / band.height;
      const top = box.top + (y - band.first) * cellPx, above = top - tip.offsetHeight - 8;
      tip.style.left = `${scrollX + Math.max(4, Math.min(left, document.documentElement.clientWidth - tip.offsetWidth - 4))}px`;
      tip.style.top = `${scrollY + (above > 0 ? above : top + cellPx + 24)}px`;
      cursor.setAttribute("x", x);
      cursor.setAttribute("y", y);
      band.firstChild.append(cursor);
      grid.classList.toggle("on-a-node", nodes.length > 0);
    }
    function point(event, hasLinks) {
      const band = event.target.closest(".cells"), box = band?.getBoundingClientRect();
      if (!band) return hideTip();
      x = clamp((event.clientX - box.left) / box.width * width, width);
      y = clamp(band.first + clamp((event.clientY - box.top) / box.height * band.height, band.height), cells.down.length);
      show(hasLinks);
      return true;
    }
    const lookUp = () => { if (nodes.length) { hideTip(); packing.lookUp(nodes[0]); } };
    // A finger cannot hover, so its tap names the cell and offers the link.
    let isTouch = false;
    grid.onpointerdown = event => { isTouch = event.pointerType !== "mouse"; };
    grid.onpointermove = event => { if (event.pointerType === "mouse") point(event, false); };
    grid.onpointerleave = event => { if (event.pointerType === "mouse") hideTip(); };
    grid.onclick = event => { if (point(event, isTouch) && !isTouch) lookUp(); };
    grid.onkeydown = event => {
      const move = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
      if (event.key === "Enter" && !tip.hidden) lookUp();
      if (event.key === "Escape" || event.key === "Tab") hideTip();
      if (!move || event.altKey) return;
      event.preventDefault();
      if (!tip.hidden) [x, y] = [clamp(x + move[0], width), clamp(y + move[1], cells.down.length)];
      bands[Math.floor(y / bands[0].height)].scrollIntoView({ block: "nearest" });
      show(false);
    };
  }

  addEventListener("click", event => { if (!event.target.closest?.(".heat-map .cells")) hideTip(); });

  async function start(figure) {
    const fleet = await packing.fleet, { series, matrix } = figure.dataset;
    const source = matrix ? matrixSource(fleet, await packing.unpack(matrix), figure.querySelector("figcaption")?.textContent ?? "Value")
      : seriesSource(fleet, new Set(series.split(" ").map(Number)));
    if (!source.rows.length || !source.columns.length) return figure.append(element("p", { className: "soft" }, source.notes[2]));
    // A map inside a closed <details> has no width, and may yet be printed.
    let drawnPx = figure.clientWidth || 700;
    draw(figure, source, drawnPx);
    new ResizeObserver(() => {
      if (figure.clientWidth && figure.clientWidth !== drawnPx) requestAnimationFrame(() => draw(figure, source, drawnPx = figure.clientWidth || drawnPx));
    }).observe(figure);
  }

  for (const figure of document.querySelectorAll(".heat-map")) {
    start(figure).catch(error => { figure.append(element("p", { className: "soft" }, packing.failure)); throw error; })
      .finally(() => figure.removeAttribute("aria-busy"));
  }
}
