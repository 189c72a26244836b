// What the reader has chosen to look at: a range of time, a measure, a listing and a search.

import { GRAIN, LENGTH, STEP, report } from "./data.js";
import { searchable } from "./dom.js";
import { roundStep } from "./format.js";
import { byBar, everyLine, isAligned, sidesOf, stretchAt, stretchesIn } from "./sums.js";
import { sum, tracedOf } from "./sums.js";

/** @import { Bars, Range } from "./sums.js" */

/** With no more buckets in a range than this, the trace's ticks make better bars. */
const FEW_BUCKETS = 8;
/** Where the trace has less of the log's sum, as when a call loaded a file, it hides the culprit. */
const LEAST_TRACED = 1 / 2;
/** About as many as the chart has. */
const PEAK_BARS = 256;

export const view = {
  from: 0,
  to: LENGTH,
  measure: report.measure,
  listing: report.listings[0],
  query: "",
  /** What the pointer or the keys last read. */
  anchor: /** @type {Range | null} */ (null),
};

/** @type {(() => void)[]} */
const watchers = [];

/**
 * Calls `draw` now and after every change, in the order of these calls.
 * @param {() => void} draw
 */
export function watch(draw) {
  watchers.push(draw);
  draw();
}

/** @param {Partial<typeof view>} change */
export function select(change) {
  Object.assign(view, change);
  for (const draw of watchers) draw();
}

/** The table's columns, and the measure if that is none of them. */
export const titlesInView = () => [...new Set([...report.titles, view.measure])];

export const isZoomed = () => view.from > 0 || view.to < LENGTH * (1 - 1e-9);

/** @type {Map<{name: string, short: string}, string>} */
const searched = new Map();

/** @param {{name: string, short: string}} named */
export function isFound(named) {
  if (view.query === "") return true;
  if (!searched.has(named)) searched.set(named, searchable(`${named.name}\n${named.short}`));
  return searched.get(named)?.includes(view.query) === true;
}

/**
 * What the trace has of the measure in the buckets of a range, if that is enough to look closer.
 * @param {Range} range
 */
function detailOf(range) {
  const traced = tracedOf(sidesOf(everyLine(view.listing), 0), view.measure, range);
  return traced && traced.share >= LEAST_TRACED ? traced : null;
}

/**
 * A range is made of whole buckets, unless it is shorter than one and the trace has its detail.
 * @param {Range} range
 */
const grainOf = (range) =>
  stretchAt(range.to - range.from, STEP) === 0 && detailOf(range) ? GRAIN : STEP;

/**
 * Cuts a range into at most so many bars.
 * @type {(range: Range, most: number) => Bars}
 */
export function barsIn(range, most) {
  const [firstBucket, endBucket] = stretchesIn(range, STEP);
  const detail = endBucket - firstBucket <= FEW_BUCKETS ? detailOf(range) : null;
  const isFine = detail !== null && (detail.isWhole || !isAligned(range, STEP));
  const grain = isFine ? GRAIN : STEP;
  const [first, end] = stretchesIn(range, grain);
  const least = Math.max(Math.ceil((end - first) / most), 1);
  const perBar = isFine ? roundStep(least) : least;
  const count = Math.ceil((end - first) / perBar);
  return { from: first * grain, to: end * grain, length: perBar * grain, count, isFine };
}

/** @type {(first: number, length: number, grain: number) => void} */
function showStretches(first, length, grain) {
  const [, all] = stretchesIn({ from: 0, to: LENGTH }, grain);
  length = Math.min(Math.max(length, 1), all);
  first = Math.min(Math.max(first, 0), all - length);
  select({ from: first * grain, to: (first + length) * grain });
}

/**
 * Shows all of a range, and as little else as it can.
 * @param {Range} range
 */
export function zoom(range) {
  // A range that whole buckets would round to the view itself is meant more exactly.
  const isInPlace = String(stretchesIn(range, STEP)) === String(stretchesIn(view, STEP));
  const grain = isInPlace && detailOf(range) ? GRAIN : grainOf(range);
  const [first, end] = stretchesIn(range, grain);
  showStretches(first, end - first, grain);
}

export const zoomOut = () => zoom({ from: 0, to: LENGTH });

/**
 * The moment that a range's tallest bar leads to, and then the tallest bar within that one.
 * @param {Range} range
 * @returns {number}
 */
function busiest(range) {
  const lines = everyLine(view.listing).filter(isFound);
  const bars = barsIn(range, PEAK_BARS);
  const runs = report.runs.map((_, run) => byBar(lines, run, view.measure, bars));
  const heights = runs[0].map((_, bar) => sum(runs.map((values) => values[bar])));
  const peak = Math.max(...heights);
  if (heights.every((height) => height === peak)) return (range.from + range.to) / 2;
  const from = bars.from + heights.indexOf(peak) * bars.length;
  return busiest({ from: Math.max(from, range.from), to: Math.min(from + bars.length, range.to) });
}

/**
 * Keeps the anchor's busiest moment where it is on the screen, or else centres on that of the view.
 * @param {number} factor Below 1 zooms in.
 */
export function zoomBy(factor) {
  const { from, to, anchor } = view;
  const shown = anchor && { from: Math.max(anchor.from, from), to: Math.min(anchor.to, to) };
  const pointed = shown && shown.from < shown.to ? shown : null;
  const around = busiest(pointed ?? view);
  const place = pointed ? (around - from) / (to - from) : 0.5;
  const half = ((to - from) * factor) / 2;
  const grain = grainOf({ from: around - half, to: around + half });
  const length = Math.max(Math.round((2 * half) / grain), 1);
  const before = Math.min(Math.floor(place * length), length - 1);
  showStretches(stretchAt(around, grain) - before, length, grain);
}

/** @param {number} way -1 goes back in time, and 1 on. */
export function pan(way) {
  const grain = grainOf(view);
  const [first, end] = stretchesIn(view, grain);
  showStretches(first + way * Math.ceil((end - first) / 4), end - first, grain);
}
