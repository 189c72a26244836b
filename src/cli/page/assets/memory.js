// The memory curve: the misses that would stay with each amount of extra memory.

import { byId, make, option } from "./dom.js";

/** @import { Curve, Memory } from "./data.js" */

/** @param {Curve} curve */
function drawCurve({ titles, steps }) {
  const rows = steps.map(({ cells, left: [least, most] }) => {
    const [sure, possible] = [make("i"), make("i")];
    sure.style.width = `${least * 100}%`;
    possible.style.width = `${(most - least) * 100}%`;
    const bar = make(
      "td",
      {},
      make("div", { class: "stays", "aria-hidden": "true" }, sure, possible),
    );
    return make("tr", {}, ...cells.map((cell) => make("td", {}, cell)), bar);
  });
  const headings = [...titles, "misses that stay, and that may"].map((title) =>
    make("th", { scope: "col" }, title),
  );
  byId("curve").replaceChildren(
    make("thead", {}, make("tr", {}, ...headings)),
    make("tbody", {}, ...rows),
  );
}

/** @param {Memory} memory */
export function showMemory({ headline, curves, doubts }) {
  byId("memory-section").hidden = false;
  byId("memory-headline").textContent = headline;
  byId("memory-doubts").append(...doubts.map((doubt) => make("li", {}, doubt)));
  const picker = /** @type {HTMLSelectElement} */ (byId("curve-file"));
  const isLevel = curves.every(({ steps }) => steps.length < 2);
  picker.hidden = byId("memory-note").hidden = isLevel;
  if (isLevel) return;
  picker.append(...curves.map(({ name }) => option(name)));
  picker.addEventListener("change", () => drawCurve(curves[picker.selectedIndex]));
  drawCurve(curves[0]);
}
