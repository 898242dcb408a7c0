// Opens the evidence that a link names. Beyond the gravest nodes, that is unpacked only on demand.
{
  const unpacked = new Map();

  async function unpack(pack) {
    const deflated = Uint8Array.from(atob(pack.dataset.packed), letter => letter.charCodeAt(0));
    return new Response(new Response(deflated).body.pipeThrough(new DecompressionStream("deflate"))).json();
  }

  async function fill(block) {
    const pack = block.closest(".evidence-pack");
    if (!pack) return;
    if (!unpacked.has(pack)) unpacked.set(pack, unpack(pack));
    const html = (await unpacked.get(pack))[[...pack.children].indexOf(block)];
    // The same template made this as the rest of the page, and has escaped all text in it.
    if (!block.querySelector(".attempt")) block.lastElementChild.innerHTML = html;
  }

  async function follow() {
    const id = location.hash.slice(1), block = id.startsWith("finding-") && document.getElementById(id)?.closest(".evidence");
    document.querySelector(".finding.followed")?.classList.remove("followed");
    if (!block) return;
    block.open = true;
    await fill(block);
    const finding = document.getElementById(id);
    finding.classList.add("followed");
    finding.scrollIntoView();
  }

  document.addEventListener("toggle", ({ target }) => target.open && target.matches(".evidence") && fill(target), true);
  addEventListener("hashchange", follow);
  follow();
}
