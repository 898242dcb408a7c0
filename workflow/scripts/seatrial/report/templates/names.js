// A browser breaks a line at any hyphen, even in gemm-flops or gpu[01-04], and no style turns that
// off. So each such name gets an element that keeps it whole, for as long as it fits on a line.
const SHORT_NAME = 20, SHORT_CODE = 24, LONG_PATH = 40;
const UNTOUCHED = "script, style, noscript, textarea, select, datalist, svg, text-run";
const mayBreak = word => word.length > SHORT_NAME || /.[-/[\]|?]./.test(word);

function keptWhole(word) {
  // A list of hosts may break after a comma, and a long path after a slash.
  const pieces = (word.length > LONG_PATH ? word.split(/(?<=,)/) : [word])
    .flatMap(piece => piece.length > LONG_PATH ? piece.split(/(?<=.\/)/) : [piece]);
  return pieces.flatMap((piece, index) => {
    const name = document.createElement(piece.length > SHORT_NAME ? "long-name" : "short-name");
    // Where even a whole line is too short for a name, an underscore is the best place to break.
    const runs = piece.length > SHORT_NAME ? piece.split(/(?<=_)/) : [piece];
    name.append(...runs.flatMap((run, index) => index ? [document.createElement("wbr"), run] : [run]));
    return index ? [document.createElement("wbr"), name] : [name];
  });
}

function keepNamesWhole(node) {
  if (node.nodeType === Node.TEXT_NODE) {
    const words = node.data.split(/(\s+)/), isName = word => word.trim() && mayBreak(word);
    if (!words.some(isName)) return;
    // One element takes the text's place, so that a flex or grid box keeps its number of items.
    const run = document.createElement("text-run");
    for (const word of words) run.append(...isName(word) ? keptWhole(word) : [word]);
    run.normalize();
    node.replaceWith(run);
  } else if (node.localName === "code" && node.textContent.length <= SHORT_CODE) {
    node.classList.add("whole"); // It stays inline, so that a full stop after it stays with it.
  } else if (node.nodeType === Node.ELEMENT_NODE && !node.matches(UNTOUCHED)) {
    const isClosed = node.localName === "details" && !node.open;
    for (const child of isClosed ? node.querySelectorAll(":scope > summary") : [...node.childNodes]) keepNamesWhole(child);
  }
}
