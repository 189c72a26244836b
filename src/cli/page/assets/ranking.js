// The lines that matter most in the selected range, and their colours.

import { report } from "./data.js";
import { amountOf } from "./sums.js";
import { isFound, view, watch } from "./view.js";

/** @import { Line } from "./data.js" */
/** @import { Amount } from "./sums.js" */
/** @typedef {{line: Line, amounts: (Amount | null)[], weight: number}} Ranked */

/** As many as the style sheet has. */
const COLOURS = Array.from({ length: 8 }, (_, index) => `series-${index}`);
/** A line with less than this share of the first's would only crowd the legends. */
const LEAST_WEIGHT = 1 / 1000;
/** But the residency of one with this share of the first's size is worth a curve. */
const LEAST_SIZE = 1 / 4;

export const ranking = {
  /** The lines that the search finds, by their measure in the run in which it is largest. */
  lines: /** @type {Ranked[]} */ ([]),
  /** Those that have a colour, which is the same everywhere on the page. */
  colours: /** @type {Map<Line, string>} */ (new Map()),
};

/** @param {Line} line */
const sizeOf = (line) => Math.max(...line.sides.map((side) => side?.levels.at(-1)?.[2] ?? 0));

function featured() {
  const [first] = ranking.lines;
  /** @param {Ranked} ranked */
  const matters = ({ line, weight }) =>
    weight > first.weight * LEAST_WEIGHT || sizeOf(line) > sizeOf(first.line) * LEAST_SIZE;
  return ranking.lines
    .filter(matters)
    .slice(0, COLOURS.length)
    .map(({ line }) => line);
}

function rank() {
  ranking.lines = view.listing.lines.filter(isFound).map((line) => {
    const amounts = report.runs.map((_, run) => amountOf([line], run, view.measure, view));
    return { line, amounts, weight: Math.max(...amounts.map((amount) => amount?.value ?? 0)) };
  });
  ranking.lines.sort((a, b) => b.weight - a.weight);

  // A line keeps its colour for as long as it has one.
  const [lines, old] = [featured(), ranking.colours];
  const free = COLOURS.filter((colour) => !lines.some((line) => old.get(line) === colour));
  ranking.colours = new Map(lines.map((line) => [line, old.get(line) ?? free.shift() ?? "other"]));
}

export const followRanking = () => watch(rank);
