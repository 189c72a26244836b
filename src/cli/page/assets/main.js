// Puts the page together, and wires the bar of controls.

import { stretch } from "./chart.js";
import { report } from "./data.js";
import { byId, choices, onSearch } from "./dom.js";
import { showFlame } from "./flame.js";
import { count } from "./format.js";
import { showHeat } from "./heat.js";
import { showMisses } from "./misses.js";
import { showOverview } from "./overview.js";
import { showResidency } from "./residency.js";
import { showTable } from "./table.js";
import { bucketsInView, select, view, watch, zoomBy, zoomOut } from "./view.js";

function showControls() {
  const { listings, timeline } = report;
  const labels = listings.map(({ noun }) => `By ${noun}`);
  choices(byId("listing"), labels, (index) => select({ listing: listings[index] }));
  onSearch("search", (query) => select({ query }));
  byId("zoom-in").addEventListener("click", () => zoomBy(0.5));
  byId("zoom-out").addEventListener("click", () => zoomBy(2));
  byId("zoom-reset").addEventListener("click", zoomOut);
  if (timeline.isMerged) {
    byId("merged").textContent = `Intervals are merged into buckets of ${count(timeline.step)} s.`;
  }
  watch(["zoom"], () => {
    const misses = timeline.misses.slice(...bucketsInView()).reduce((a, b) => a + b, 0);
    const counted = `${timeline.mark}${count(misses)} ${misses === 1 ? "miss" : "misses"}`;
    byId("range").textContent = `${stretch(view.from, view.to)} · ${counted}`;
  });
}

showOverview();
if (report.length > 0) {
  byId("recording").hidden = false;
  showControls();
  showMisses();
  showResidency();
  showTable();
  if (report.trace?.heat.length) showHeat(report.trace);
}
if (report.trace?.flames.length) showFlame(report.trace);
byId("no-trace").hidden = report.trace !== null;
