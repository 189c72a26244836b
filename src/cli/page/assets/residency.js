// The chart of how much of each file or tag was in memory.

import { GAPS, frame, ink } from "./axes.js";
import { chart, entryOf } from "./chart.js";
import { STEP, report } from "./data.js";
import { byId } from "./dom.js";
import { roundBytes, share } from "./format.js";
import { ranking } from "./ranking.js";
import { stretchAt } from "./sums.js";
import { view } from "./view.js";

/** @import { Line } from "./data.js" */
/** @import { Range } from "./sums.js" */
/** @typedef {Range & {resident: number, mapped: number, mark: string}} Held */

/**
 * A line's levels in a range. One holds until the next, unless its mapping or the recording ended.
 * @type {(line: Line, run: number, range: Range) => Held[]}
 */
export function heldIn(line, run, range) {
  const [side, { step }] = [line.sides[run], report.runs[run]];
  if (!side) return [];
  const [mark, margin] = [side.marks.resident ?? "", step * 1e-6];
  let gap = 0;
  return side.levels.flatMap(([bucket, resident, mapped, holds], place) => {
    const from = bucket * step;
    while (GAPS[run][gap].from <= from) gap++;
    const next = holds ? (side.levels[place + 1]?.[0] ?? Infinity) : bucket + 1;
    const to = Math.min(next * step, GAPS[run][gap].from);
    const isInRange = from < range.to - margin && to > range.from + margin;
    return isInRange ? [{ from, to, resident, mapped, mark }] : [];
  });
}

/**
 * A lower bound is rounded down.
 * @param {Held} held
 */
export const heldShare = ({ resident, mapped, mark }) =>
  mark ? `${mark}${Math.floor((resident * 100) / mapped)}%` : share(resident, mapped);

/** @param {Range} range */
function levelEntries(range) {
  const entries = [...ranking.colours].flatMap(([line, colour]) => {
    const latest = report.runs.map((_, run) => heldIn(line, run, range).at(-1));
    const texts = latest.map((held) =>
      held ? `${heldShare(held)} of ${roundBytes(held.mapped)}` : "-",
    );
    return latest.some(Boolean) ? [{ name: line.short, colour, value: texts.join(" → ") }] : [];
  });
  return entries.length > 0 ? entries : [{ name: "Not mapped, or not measured", value: "" }];
}

/** @type {Parameters<typeof chart>[1]} */
function paintResidency(canvas, width) {
  const scale = { from: 0, to: 100, step: 50, label: (/** @type {number} */ at) => `${at}%` };
  const { pen, x, y } = frame(canvas, scale);
  Object.assign(pen, { lineWidth: 2, lineJoin: "round" });
  for (const [line, colour] of [...ranking.colours].reverse()) {
    pen.strokeStyle = ink(colour);
    report.runs.forEach((_, run) => {
      pen.beginPath();
      pen.setLineDash(line.sides[run]?.marks.resident ? [5, 3] : []);
      heldIn(line, run, view).forEach(({ from, to, resident, mapped }, place, all) => {
        const height = y((resident * 100) / mapped, run);
        pen[all[place - 1]?.to === from ? "lineTo" : "moveTo"](x(from), height);
        pen.lineTo(Math.max(x(to), x(from) + 1), height);
      });
      pen.stroke();
    });
  }

  byId("residency-key").replaceChildren(...levelEntries(view).map(entryOf));
  const length = Math.ceil((view.to - view.from) / width / STEP) * STEP;
  return (time) => {
    const from = stretchAt(time, length) * length;
    return { from, to: from + length, entries: levelEntries({ from, to: from + length }) };
  };
}

export const showResidency = () => chart("residency", paintResidency);
