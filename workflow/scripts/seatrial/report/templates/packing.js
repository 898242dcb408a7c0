// Reads the data that report/packing.py embeds, for lookup.js and heat_map.js.
const packing = (() => {
  async function unpack(text) {
    const binary = atob(text), deflated = new Uint8Array(binary.length);
    for (let i = 0; i < binary.length; i++) deflated[i] = binary.charCodeAt(i);
    const stream = new Response(deflated).body.pipeThrough(new DecompressionStream("deflate"));
    const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
    const end = bytes.indexOf(10), planes = bytes.subarray(end + 1), count = planes.length / 4;
    const codes = new Uint32Array(count);
    for (let i = 0; i < count; i++) {
      codes[i] = planes[i] | planes[count + i] << 8 | planes[2 * count + i] << 16 | planes[3 * count + i] << 24;
    }
    return [JSON.parse(new TextDecoder().decode(bytes.subarray(0, end))), codes];
  }

  // Every node and its figures. Each member of a figure gets its places, and the level at each.
  async function readFleet() {
    const [fleet, codes] = await unpack(document.getElementById("lookup-data").textContent);
    fleet.places = fleet.places.map(([set, part, where]) => ({ nodes: fleet.sets[set], part, where }));
    let start = 0;
    for (const figure of fleet.figures) {
      for (const member of figure.members) {
        member.family = figure.family;
        member.places = fleet.lists[member.places];
        member.levels = codes.subarray(start, start += member.places.length);
      }
    }
    return fleet;
  }

  // By how many percent a level is worse than the median; negative if it is better.
  // Any distance from a median of zero is infinite.
  function lossOf({ levels, sign }, level) {
    return sign && levels.sides[level] ? -sign * levels.sides[level] * (levels.percents[level] ?? Infinity) : 0;
  }

  const tenths = new Intl.NumberFormat("en-US", { minimumFractionDigits: 1, maximumFractionDigits: 1 });
  const percent = number => `${tenths.format(number)}%`;

  // As "10.2% worse". What has no better direction is "higher" or "lower".
  function distanceOf({ levels, sign }, level) {
    const side = levels.sides[level], distance = levels.percents[level];
    if (!side || distance === 0) return "at the median";
    const word = sign ? (side === sign ? "better" : "worse") : (side > 0 ? "higher" : "lower");
    return distance === null ? word : `${percent(distance)} ${word}`;
  }

  // Strings among the children become text, never markup.
  function element(tag, properties = {}, ...children) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children.flat().filter(child => child || child === 0));
    return made;
  }

  function grouped(items, keyOf) {
    const groups = new Map();
    for (const item of items) {
      const key = keyOf(item);
      if (groups.has(key)) groups.get(key).push(item); else groups.set(key, [item]);
    }
    return groups;
  }

  // For figures or members of one name. Gives a function that lists what tells one from the others.
  function differences(listed) {
    const varies = valueOf => listed.some(x => valueOf(x) !== valueOf(listed[0]));
    const keys = [...new Set(listed.flatMap(x => Object.keys(x.conditions)))].filter(key => varies(x => x.conditions[key]));
    const hasFamilies = varies(x => x.family);
    return x => [...hasFamilies ? [x.family.replace(/-\*$/, "")] : [], ...keys.filter(key => key in x.conditions).map(key => x.conditions[key])];
  }

  const linkTo = node => `#node=${encodeURIComponent(node)}`;

  function lookUp(node) {
    if (location.hash === linkTo(node)) dispatchEvent(new Event("hashchange"));
    else location.hash = linkTo(node);
  }

  return {
    unpack, linkTo, lookUp, grouped, differences, lossOf, distanceOf, percent, element,
    fleet: readFleet(),
    count: number => number.toLocaleString("en-US"),
    failure: "This browser cannot read the page's data. Use a newer one, or see measurements.csv.",
  };
})();
