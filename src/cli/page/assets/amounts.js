// The chart of the measure over time, stacked by file, tag or cgroup.

import { frame, ink } from "./axes.js";
import { chart, entryOf } from "./chart.js";
import { STEP, report } from "./data.js";
import { byId } from "./dom.js";
import { roundStep } from "./format.js";
import { ranking } from "./ranking.js";
import { BYTES, QUANTITIES, amountOf, byBar, isAligned, spell } from "./sums.js";
import { stretchAt, stretchesIn, sum } from "./sums.js";
import { barsIn, view } from "./view.js";

/** @import { Line } from "./data.js" */
/** @import { Amount, Range } from "./sums.js" */
/** @typedef {{name: string, colour: string, lines: Line[]}} Layer */

/** The narrowest bar, in pixels. */
const LEAST_BAR = 4;

/**
 * The stack from the bottom. Without a search it adds up to the total.
 * @returns {Layer[]}
 */
function layersInView() {
  const { noun, folded, unplaced } = view.listing;
  const own = [...ranking.colours].map(([line, colour]) => ({
    name: line.short,
    colour,
    lines: [line],
  }));
  const lines = ranking.lines.map(({ line }) => line).filter((line) => !ranking.colours.has(line));
  const others = { name: `other ${noun}s`, colour: "other", lines };
  if (view.query) return [...own, others];
  if (folded) lines.push(folded);
  return [...own, others, { name: unplaced.name, colour: "unplaced", lines: [unplaced] }];
}

/**
 * How much of a range a run has recorded, in seconds.
 * @type {(run: number, range: Range) => number}
 */
function recordedIn(run, range) {
  const { step, recorded } = report.runs[run];
  const shares = recorded.slice(...stretchesIn(range, step));
  return Math.min(sum(shares) * step, range.to - range.from);
}

/**
 * Each layer that has anything in a range, with its amount in each run.
 * @type {(layers: Layer[], range: Range) => import("./chart.js").Entry[]}
 */
function layerEntries(layers, range) {
  // Within a bucket, a lower bound of 0 may be all that the trace has of it.
  const mayHaveAny = (/** @type {Amount | null} */ amount) =>
    amount && (amount.value > 0 || (amount.mark === "≥" && !isAligned(range, STEP)));
  const entries = layers.flatMap(({ name, colour, lines }) => {
    const amounts = report.runs.map((_, run) => amountOf(lines, run, view.measure, range));
    const value = amounts.map((amount) => spell(amount, view.measure)).join(" → ");
    return amounts.some(mayHaveAny) ? [{ name, colour, value }] : [];
  });
  if (entries.length > 0) return entries;
  const isRecorded = report.runs.some((_, run) => recordedIn(run, range) > 0);
  const none = view.query ? "None in what the search finds" : "None";
  return [{ name: isRecorded ? none : "Not recorded", value: "" }];
}

/** @type {Parameters<typeof chart>[1]} */
function paintAmounts(canvas, width) {
  const [{ label, unit }, layers] = [QUANTITIES[view.measure], layersInView()];
  const bars = barsIn(view, width / LEAST_BAR);
  const ranges = Array.from({ length: bars.count }, (_, bar) => ({
    from: bars.from + bar * bars.length,
    to: Math.min(bars.from + (bar + 1) * bars.length, bars.to),
  }));
  // By run, layer and bar: the height of the stack up to that layer.
  const stacks = report.runs.map((_, run) => {
    const seconds = ranges.map((range) => recordedIn(run, range) || bars.length);
    let tops = ranges.map(() => 0);
    return layers.map(({ lines }) => {
      const values = byBar(lines, run, view.measure, bars);
      return (tops = tops.map((top, bar) => top + values[bar] / seconds[bar]));
    });
  });
  const peak = Math.max(...stacks.flatMap((stack) => stack[layers.length - 1])) || 4;
  const least = peak / 4;
  const gap = unit === BYTES ? 2 ** Math.ceil(Math.log2(least)) : roundStep(least);
  const scale = { from: 0, to: Math.ceil(peak / gap) * gap, step: gap, label: unit.brief };
  const { pen, x, y } = frame(canvas, scale);

  const gutter = width / bars.count >= 6 ? 1 : 0;
  stacks.forEach((stack, run) =>
    stack.forEach((tops, layer) => {
      pen.fillStyle = ink(layers[layer].colour);
      ranges.forEach(({ from, to }, bar) => {
        const below = stack[layer - 1]?.[bar] ?? 0;
        if (tops[bar] === below) return;
        const [left, right] = [from, to].map((time) => Math.round(x(time)));
        // However little it is, a bar that has anything is seen.
        const top = Math.min(y(tops[bar], run), y(0, run) - 1);
        pen.fillRect(left, top, Math.max(right - left - gutter, 1), y(below, run) - top);
      });
    }),
  );

  byId("amounts-title").textContent = `${label}, a second`;
  byId("amounts-key").replaceChildren(...layerEntries(layers, view).map(entryOf));
  return (time) => {
    const range = ranges[Math.min(stretchAt(time - bars.from, bars.length), bars.count - 1)];
    return { ...range, entries: layerEntries(layers, range) };
  };
}

export const showAmounts = () => chart("amounts", paintAmounts);
