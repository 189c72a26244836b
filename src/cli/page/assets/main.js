// Puts the page together, and wires the bar of controls.

import { showAmounts } from "./amounts.js";
import { spellRange } from "./chart.js";
import { IS_DIFF, LENGTH, report } from "./data.js";
import { byId, choices, onSearch } from "./dom.js";
import { showFlame } from "./flame.js";
import { showHeat } from "./heat.js";
import { showMemory } from "./memory.js";
import { showOverview } from "./overview.js";
import { followRanking } from "./ranking.js";
import { showResidency } from "./residency.js";
import { QUANTITIES } from "./sums.js";
import { showTable } from "./table.js";
import { showTotals } from "./totals.js";
import { select, view, watch, zoomBy, zoomOut } from "./view.js";

/** @type {Record<string, (() => void) | undefined>} */
const ZOOM_KEYS = {
  "+": () => zoomBy(0.5),
  "=": () => zoomBy(0.5),
  "-": () => zoomBy(2),
  0: zoomOut,
};

function showControls() {
  const { listings, measures } = report;
  const units = measures.map((title) => QUANTITIES[title].unit.name);
  const measure = (/** @type {number} */ index) => select({ measure: measures[index] });
  choices(byId("measure"), units, measure, measures.indexOf(view.measure));
  const nouns = listings.map(({ noun }) => `By ${noun}`);
  choices(byId("listing"), nouns, (index) => select({ listing: listings[index] }));
  onSearch("search", (query) => select({ query }));
  byId("zoom-in").addEventListener("click", () => zoomBy(0.5));
  byId("zoom-out").addEventListener("click", () => zoomBy(2));
  byId("zoom-reset").addEventListener("click", zoomOut);
  // They zoom where the pointer is, whatever has the focus.
  addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof Element && event.target.matches("input, select");
    const action = ZOOM_KEYS[event.key];
    if (!action || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
  watch(() => {
    byId("range").textContent = spellRange(view);
    byId("residency-section").hidden = view.listing.noun === "cgroup";
  });
}

document.body.classList.toggle("diff", IS_DIFF);
showOverview();
if (report.memory) showMemory(report.memory);
if (LENGTH > 0) {
  byId("recording").hidden = false;
  followRanking();
  showControls();
  showTotals();
  showAmounts();
  showResidency();
  showTable();
  if (report.trace?.heat.length) showHeat(report.trace);
  if (report.trace && report.trace.flame.frames.length > 1) showFlame(report.trace);
}
byId("no-intervals").hidden = LENGTH > 0;
