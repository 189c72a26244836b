// The data that faultmap embeds, and its shape. Times are seconds from a run's start.

/**
 * The stretches of time in which something happened, in order under `at`. Each field that was ever
 * more than 0 has a number for each of them. `track.rs` lists the fields.
 * @typedef {Record<string, number[] | undefined> & {at: number[]}} Track
 */

/** @typedef {[bucket: number, resident: number, mapped: number, holds: number]} Level */

/**
 * What stands before each quantity that was measured: a bound, an estimate or nothing.
 * @typedef {Record<string, string | undefined>} Marks
 */

/**
 * A line in one run.
 * @typedef {object} Side
 * @property {Marks} marks
 * @property {Track} track From the log, by buckets.
 * @property {Track | null} fine From the trace, by ticks.
 * @property {Level[]} levels
 * @property {Record<string, [text: string, key: number] | undefined>} whole Cells of the whole run.
 */

/**
 * A file, a group of files, a tag or a cgroup.
 * @typedef {object} Line
 * @property {string} name
 * @property {string} short No other line of its listing has it.
 * @property {(Side | null)[]} sides One for each run.
 */

/**
 * Its lines, with `folded` and `unplaced`, add up to the total.
 * @typedef {object} Listing
 * @property {string} noun
 * @property {Line[]} lines The costliest first.
 * @property {Line | null} folded
 * @property {Line} unplaced
 * @property {number} count How many lines there were before folding.
 */

/**
 * @typedef {object} Run
 * @property {string} side `before`, `after`, or empty for the only one.
 * @property {string} title
 * @property {string[]} about
 * @property {number | null} start In Unix seconds.
 * @property {number} length
 * @property {number} step The length of a bucket.
 * @property {boolean} isMerged Whether a bucket has several intervals.
 * @property {number[]} recorded The share of each bucket that was recorded.
 * @property {Marks} marks Of its totals.
 * @property {string} verdict
 * @property {string} audit
 * @property {string[]} notes
 */

/**
 * @typedef {object} Heat
 * @property {string} name
 * @property {string} short
 * @property {number} offset Of row 0.
 * @property {number} rowBytes
 * @property {number} height In rows.
 * @property {[row: number, track: Track][]} rows
 */

/**
 * @typedef {object} Flame
 * @property {string[]} names
 * @property {[depth: number, name: number, own: Track][]} frames Callers before their callees.
 * @property {number} folded How many frames were too small to keep.
 */

/**
 * @typedef {object} Traced
 * @property {number} tick
 * @property {string} mark
 * @property {boolean} hasStalls
 * @property {boolean} hasMinorFaults
 * @property {boolean} hasStacks
 * @property {Heat[]} heat
 * @property {number} withoutHeat How many files faulted, and have no map.
 * @property {Flame} flame
 */

/**
 * At each size, `left` has the least and the most of the misses that stay, as shares.
 * @typedef {{name: string, titles: string[], steps: {cells: string[], left: number[]}[]}} Curve
 */

/** @typedef {{headline: string, curves: Curve[], doubts: string[]}} Memory */

/**
 * @typedef {object} Report
 * @property {Run[]} runs One, or two to compare.
 * @property {string[]} titles The table's columns.
 * @property {string[]} measures The quantities that the page can be switched to.
 * @property {string} measure The one that it starts with.
 * @property {Listing[]} listings Files, and then tags and cgroups if there are any.
 * @property {string[]} warnings
 * @property {{title: string, text: string, command: string}[]} [findings]
 * @property {Memory | null} [memory]
 * @property {Traced} [trace]
 * @property {{sentence: string, hasPassed: boolean}} [gate]
 */

/** @type {Report} */
export const report = JSON.parse(document.getElementById("data")?.textContent ?? "");

export const IS_DIFF = report.runs.length > 1;

/** The longest bucket, the finest stretch that can be selected, and all the time that there is. */
export const STEP = Math.max(...report.runs.map((run) => run.step));
export const GRAIN =
  report.trace && report.listings[0].unplaced.sides[0]?.fine ? report.trace.tick : STEP;
export const LENGTH = Math.max(...report.runs.map((run) => run.length));
