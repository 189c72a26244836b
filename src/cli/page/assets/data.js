// The data that faultmap embeds, and its shape. Times are seconds from the recording's start.

/**
 * A file, a group of files or a tag.
 * @typedef {object} Line
 * @property {string} name
 * @property {string} mark What stands before its misses: a bound, an estimate or nothing.
 * @property {string[]} cells Spelled as in the terminal's table.
 * @property {(number | null)[]} keys What each cell sorts by.
 * @property {number[]} spark Misses over the whole recording, scaled to 100.
 * @property {[number, number][] | null} misses Bucket and count; null if it has no room in the charts.
 * @property {Level[]} levels
 */

/** @typedef {[bucket: number, resident: number, mapped: number, holds: number]} Level */

/**
 * @typedef {object} Listing
 * @property {string} noun `file` or `tag`.
 * @property {string[]} titles
 * @property {number} sortedBy The column that the table starts in order of.
 * @property {Line[]} lines Most time lost first where that was measured, and else most misses.
 * @property {Line[]} footer The lines that were folded, and the misses that no region got.
 * @property {number} count How many lines there were before folding.
 */

/**
 * @typedef {object} Timeline
 * @property {number} step The length of a bucket.
 * @property {boolean} isMerged Whether a bucket has several intervals.
 * @property {string} mark
 * @property {number[]} recorded How much of each bucket was recorded.
 * @property {number[]} misses
 * @property {number[]} unplaced
 */

/**
 * @typedef {object} Heat
 * @property {string} name
 * @property {number} step
 * @property {number} offset Of the first row.
 * @property {number} rowBytes
 * @property {number} rows
 * @property {[column: number, row: number, misses: number, faults: number][]} cells
 */

/**
 * @typedef {object} Flame
 * @property {string} weight `misses`, `stall` or `faults`.
 * @property {string[]} names
 * @property {[depth: number, name: number, value: number][]} frames Parents before their children.
 * @property {number} folded How many frames were too small to keep.
 */

/**
 * @typedef {object} Traced
 * @property {string} mark
 * @property {boolean} hasMinorFaults
 * @property {number} files How many files had faults.
 * @property {Heat[]} heat
 * @property {Flame[]} flames
 */

/**
 * @typedef {object} Report
 * @property {string} title
 * @property {string[]} about
 * @property {number | null} start In Unix seconds.
 * @property {number} length
 * @property {[label: string, value: string][]} totals
 * @property {{title: string, text: string, command: string | null}[]} findings
 * @property {string[]} warnings
 * @property {{verdict: string, sentence: string, notes: string[]}} audit
 * @property {string} legend
 * @property {Timeline} timeline
 * @property {Listing[]} listings Files, and then tags if there are any.
 * @property {Traced | null} trace
 */

/** @type {Report} */
export const report = JSON.parse(document.getElementById("data")?.textContent ?? "");
