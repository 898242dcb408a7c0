// What a reader would find wrong with the layout of the page as it now is. Each list should be empty.
() => {
  const width = document.documentElement.clientWidth, onPaper = matchMedia("print").matches;
  const shown = element => element.checkVisibility({ visibilityProperty: true });
  const faults = { cutOff: [], tooSmall: [], brokenNames: [], backticks: [], scrollBoxes: [] };
  if (document.documentElement.scrollWidth > width) faults.cutOff.push("the page is wider than the window");

  const scrollsInPlainSight = element => !onPaper && element.closest(".scroll.overflows");
  for (const element of [...document.body.querySelectorAll("*:not(svg *)")].filter(shown)) {
    const style = getComputedStyle(element), name = `${element.localName}: ${element.textContent.slice(0, 60)}`;
    if (element.getBoundingClientRect().right > width + 1 && !scrollsInPlainSight(element)) faults.cutOff.push(name);
    const clips = style.overflowY !== "visible" && element.localName !== "input";
    if (clips && element.scrollHeight > element.clientHeight + 2) faults.scrollBoxes.push(name);
  }

  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = new Range();
  for (let text; text = walker.nextNode();) {
    const parent = text.parentElement;
    if (!text.data.trim() || !shown(parent) || parent.matches("details:not([open]), details:not([open]) > text-run")) continue;
    const style = getComputedStyle(parent);
    if (parseFloat(style.fontSize) < 12) faults.tooSmall.push(text.data);
    if (text.data.includes("`") && !parent.closest("pre")) faults.backticks.push(text.data);
    // names.js divides a text, so a name's own element is measured whole. A name of more letters
    // than these may be wider than a phone, and then has to break.
    const isOnOneLine = () => new Set([...range.getClientRects()].filter(x => x.width).map(x => Math.round(x.top))).size < 2;
    if (parent.localName === "long-name" && parent.textContent.length <= 32) {
      range.selectNodeContents(parent);
      if (!isOnOneLine()) faults.brokenNames.push(parent.textContent);
    }
    for (const word of text.data.matchAll(/(?<!\S)\S{2,32}(?!\S)/g)) {
      range.setStart(text, word.index);
      range.setEnd(text, word.index + word[0].length);
      if (!isOnOneLine()) faults.brokenNames.push(word[0]);
    }
  }
  return Object.fromEntries(Object.entries(faults).filter(([, found]) => found.length).map(([kind, found]) => [kind, found.slice(0, 8)]));
}
