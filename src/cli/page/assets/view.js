// What the reader has chosen to look at: a range of time, a measure, a listing and a search.

import { GRAIN, LENGTH, STEP, report } from "./data.js";
import { searchable } from "./dom.js";
import { amountOf, stretchAt, stretchesIn, sum } from "./sums.js";

/** @import { Range } from "./sums.js" */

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
 * A range is made of whole buckets, unless it is shorter than one and a trace has finer ticks.
 * @param {number} span
 */
const grainOf = (span) => (stretchAt(span, STEP) === 0 ? GRAIN : STEP);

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
  const grain = grainOf(range.to - range.from);
  const [first, end] = stretchesIn(range, grain);
  showStretches(first, end - first, grain);
}

export const zoomOut = () => zoom({ from: 0, to: LENGTH });

/**
 * The moment that halving a range leads to, if the busier half is kept each time.
 * @param {Range} range
 */
function busiest({ from, to }) {
  const lines = [...view.listing.lines, view.listing.unplaced].filter(isFound);
  const weigh = (/** @type {Range} */ half) =>
    sum(report.runs.map((_, run) => amountOf(lines, run, view.measure, half)?.value ?? 0));
  for (;;) {
    const grain = stretchesIn({ from: 0, to: to - from }, STEP)[1] > 1 ? STEP : GRAIN;
    const [first, end] = stretchesIn({ from, to }, grain);
    // The halves are equally long, so they share the middle of an odd number.
    const half = Math.ceil((end - first) / 2);
    const early = { from: first * grain, to: (first + half) * grain };
    const late = { from: (end - half) * grain, to: end * grain };
    const lead = weigh(early) - weigh(late);
    if (lead === 0) return (from + to) / 2;
    ({ from, to } = lead > 0 ? early : late);
  }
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
  const grain = grainOf((to - from) * factor);
  const length = Math.max(Math.round(((to - from) * factor) / grain), 1);
  const before = Math.min(Math.floor(place * length), length - 1);
  showStretches(stretchAt(around, grain) - before, length, grain);
}

/** @param {number} way -1 goes back in time, and 1 on. */
export function pan(way) {
  const grain = grainOf(view.to - view.from);
  const [first, end] = stretchesIn(view, grain);
  showStretches(first + way * Math.ceil((end - first) / 4), end - first, grain);
}
