// What the reader has chosen to look at: a stretch of time, files or tags, and a search.

import { report } from "./data.js";

/** As many as the style sheet has colours for. */
const COLOURS = 8;

export const view = { from: 0, to: report.length, listing: report.listings[0], query: "" };

/** @type {Record<"zoom" | "lines", (() => void)[]>} */
const watchers = { zoom: [], lines: [] };

/**
 * Calls `draw` now, and whenever one of `topics` changes.
 * @param {("zoom" | "lines")[]} topics
 * @param {() => void} draw
 */
export function watch(topics, draw) {
  for (const topic of topics) watchers[topic].push(draw);
  draw();
}

/** @param {Partial<Pick<typeof view, "listing" | "query">>} change */
export function select(change) {
  Object.assign(view, change);
  watchers.lines.forEach((draw) => draw());
}

/**
 * Shows whole buckets, so that every sum on the screen is of rows that are in view.
 * @param {number} from
 * @param {number} to
 */
export function zoom(from, to) {
  const { step, misses } = report.timeline;
  const length = Math.min(Math.max(Math.round((to - from) / step), 1), misses.length);
  const first = Math.min(Math.max(Math.round(from / step), 0), misses.length - length);
  view.from = first * step;
  view.to = (first + length) * step;
  watchers.zoom.forEach((draw) => draw());
}

/**
 * @param {number} factor Below 1 zooms in.
 * @param {number} around The time that stays in its place.
 */
export function zoomBy(factor, around = (view.from + view.to) / 2) {
  zoom(around - (around - view.from) * factor, around + (view.to - around) * factor);
}

export const zoomOut = () => zoom(0, report.length);

/** The first bucket in view, and the one after the last. */
export const bucketsInView = () =>
  [view.from, view.to].map((time) => Math.round(time / report.timeline.step));

/** The lines that the search finds. */
export const matching = () =>
  view.listing.lines.filter((line) => line.name.toLowerCase().includes(view.query));

/** Those of them that have a colour of their own, which is the same everywhere on the page. */
export function featured() {
  const charted = matching().filter((line) => line.misses?.length || line.levels.length);
  const mapped = view.listing.titles.indexOf("mapped");
  /** @type {(line: (typeof charted)[0], column: number, part: number) => boolean} */
  const reaches = (line, column, part) =>
    (line.keys[column] ?? 0) >= (charted[0].keys[column] ?? Infinity) * part;
  // A small library that missed once would only crowd the legends.
  return charted
    .filter((line) => reaches(line, 0, 1 / 1000) || reaches(line, mapped, 1 / 4))
    .slice(0, COLOURS)
    .map((line, index) => ({ line, colour: `series-${index}` }));
}
