// The headline figures of the selected range.

import { IS_DIFF, report } from "./data.js";
import { byId, make } from "./dom.js";
import { share } from "./format.js";
import { QUANTITIES, jointMark, spell, spellChange, totalOf } from "./sums.js";
import { isZoomed, titlesInView, view, watch } from "./view.js";

/**
 * The share of the bytes read from storage that a file was named for.
 * @param {number} run
 */
function explained(run) {
  const [loaded, read] = ["loaded", "read"].map((title) => totalOf(run, title, view));
  if (!loaded || !read?.value) return "-";
  const named = loaded.value - (totalOf(run, "allocated", view, "")?.value ?? 0);
  // A sample may see bytes an interval after they were read.
  const mark = jointMark([loaded.mark, isZoomed() ? "~" : ""]);
  if (mark === "" || (mark === "≥" && named >= read.value)) return share(named, read.value);
  const round = mark === "≥" ? Math.floor : Math.round;
  return `${mark}${Math.min(round((named * 100) / read.value), 100)}%`;
}

/** @type {(label: string, values: string[], change?: string) => HTMLElement[]} */
function figure(label, values, change = "") {
  if (values.every((value) => value === "-")) return [];
  const note = change && make("dd", { class: "note" }, change);
  return [make("div", {}, make("dt", {}, label), make("dd", {}, values.join(" → ")), note)];
}

/** @param {string} title */
function totalFigure(title) {
  // A page that missed before the recording began is no known repeat.
  const mark = (/** @type {number} */ run) =>
    title === "repeats" && report.runs[run].marks[title] !== undefined ? "≥" : undefined;
  const amounts = report.runs.map((_, run) => totalOf(run, title, view, mark(run)));
  const values = amounts.map((amount) => spell(amount, title));
  return figure(
    QUANTITIES[title].label,
    values,
    IS_DIFF ? spellChange(amounts, title).percent : "",
  );
}

export function showTotals() {
  const summed = () => titlesInView().filter((title) => title in QUANTITIES);
  watch(() =>
    byId("totals").replaceChildren(
      ...[...summed(), "read"].flatMap(totalFigure),
      ...figure(
        "Bytes explained",
        report.runs.map((_, run) => explained(run)),
      ),
    ),
  );
}
