// The table's columns: those of one run, or those that compare two.

import { IS_DIFF, report } from "./data.js";
import { bytes } from "./format.js";
import { heldIn, heldShare } from "./residency.js";
import { QUANTITIES, amountOf, spell, spellChange } from "./sums.js";
import { isZoomed, titlesInView, view } from "./view.js";

/** @import { Line } from "./data.js" */
/** @import { Amount } from "./sums.js" */
/** @typedef {[text: string, key: number | null]} Cell */
/** @typedef {{title: string, cell: (line: Line) => Cell}} Column */

/** @type {Cell} */
const NO_CELL = ["-", null];

/** @type {(amount: Amount | null, title: string) => Cell} */
const cellOf = (amount, title) => [spell(amount, title), amount?.value ?? null];

/** @type {(title: string) => Column} */
const summed = (title) => ({
  title,
  cell: (line) => cellOf(amountOf([line], 0, title, view), title),
});

/** @type {(title: string) => Column} */
const ofWholeRun = (title) => ({ title, cell: (line) => line.sides[0]?.whole[title] ?? NO_CELL });

/** @returns {Column[]} */
function levelColumns() {
  if (view.listing.noun === "cgroup") return [];
  if (!isZoomed()) return ["mapped", "resident"].map(ofWholeRun);
  /** @type {(title: string, cell: (held: import("./residency.js").Held) => Cell) => Column} */
  const latest = (title, cell) => ({
    title,
    cell: (line) => heldIn(line, 0, view).slice(-1).map(cell)[0] ?? NO_CELL,
  });
  return [
    latest("mapped", ({ mapped }) => [bytes(mapped), mapped]),
    latest("resident", (held) => [heldShare(held), held.resident / held.mapped]),
  ];
}

/** @returns {Column[]} */
function changeColumns() {
  const { measure } = view;
  // A line that a run lacks had nothing in it, as far as that run has everything.
  const amounts = (/** @type {Line} */ line) =>
    report.runs.map(({ marks }, run) =>
      amountOf([line], run, measure, view, line.sides[run] ? undefined : marks[measure]),
    );
  /** @type {(part: "change" | "percent", key: (before: number, after: number) => number) => Column["cell"]} */
  const compared = (part, key) => (line) => {
    const [before, after] = amounts(line);
    const only = part === "percent" && ["new", "gone"][line.sides.indexOf(null)];
    const text = only || spellChange([before, after], measure)[part];
    return [text, before && after && key(before.value, after.value)];
  };
  /** @type {(side: {side: string}, run: number) => Column} */
  const ofRun = ({ side }, run) => ({
    title: side,
    cell: (line) => (line.sides[run] ? cellOf(amounts(line)[run], measure) : NO_CELL),
  });
  return [
    ...report.runs.map(ofRun),
    { title: "change", cell: compared("change", (before, after) => Math.abs(after - before)) },
    {
      title: "%",
      cell: compared("percent", (before, after) => (after - before) / (before || 0.5)),
    },
  ];
}

/** Those that only a whole recording can fill are left out of a part of it. */
export function columnsInView() {
  if (IS_DIFF) return changeColumns();
  const shown = titlesInView().filter((title) => title in QUANTITIES || !isZoomed());
  return [
    ...shown.map((title) => (title in QUANTITIES ? summed : ofWholeRun)(title)),
    ...levelColumns(),
  ];
}
