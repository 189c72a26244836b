// Adds up tracks over a range of time, and says how far each sum can be trusted.

import { GRAIN, report } from "./data.js";
import { bytes, compact, count, nanos, roundBytes } from "./format.js";

/** @import { Line, Listing, Side, Track } from "./data.js" */
/** @typedef {{from: number, to: number}} Range */
/** @typedef {{value: number, mark: string}} Amount */
/** @typedef {{spell: (value: number) => string, brief: (value: number) => string, name: string}} Unit */
/** @typedef {{label: string, fields: string[], unit: Unit, isTraced?: boolean}} Quantity */

/** A time this near to an edge, as a share of the step, is on it. */
const NEAR = 1e-6;
/** The log rounds its times, so a trace that has this much of its sum lacks nothing. */
const WHOLE_TIME = 0.99;

const MISSES = { spell: count, brief: compact, name: "Misses" };
const FAULTS = { ...MISSES, name: "All faults" };
const TIME = { spell: nanos, brief: nanos, name: "Time lost" };
export const BYTES = { spell: bytes, brief: roundBytes, name: "Bytes" };

/**
 * By the titles of the table's columns.
 * @type {Record<string, Quantity>}
 */
export const QUANTITIES = {
  misses: { label: "Misses", fields: ["misses"], unit: MISSES, isTraced: true },
  repeats: { label: "Repeat misses", fields: ["repeats"], unit: MISSES },
  minor: { label: "Minor faults", fields: ["minor"], unit: FAULTS, isTraced: true },
  faults: { label: "Faults", fields: ["misses", "minor"], unit: FAULTS, isTraced: true },
  "time lost": {
    label: "Time lost",
    fields: ["stalled", "populating"],
    unit: TIME,
    isTraced: true,
  },
  stalled: { label: "Time stalled", fields: ["stalled"], unit: TIME, isTraced: true },
  populating: { label: "Time populating", fields: ["populating"], unit: TIME },
  loaded: { label: "Loaded", fields: ["loaded"], unit: BYTES },
  evicted: { label: "Evicted", fields: ["evicted"], unit: BYTES },
  read: { label: "Read from storage", fields: ["read"], unit: BYTES },
  allocated: { label: "Allocated", fields: ["allocated"], unit: BYTES },
};

/** @param {number[]} numbers */
export const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

/**
 * The number of the stretch that a time is in.
 * @type {(time: number, step: number) => number}
 */
export const stretchAt = (time, step) => Math.floor(time / step + NEAR);

/**
 * The first stretch that a range touches, and the one after its last.
 * @type {(range: Range, step: number) => [number, number]}
 */
export const stretchesIn = ({ from, to }, step) => [
  stretchAt(from, step),
  Math.ceil(to / step - NEAR),
];

/**
 * Whether a range is made of whole stretches.
 * @type {(range: Range, step: number) => boolean}
 */
export const isAligned = ({ from, to }, step) =>
  [from, to].every((time) => Math.abs(time / step - Math.round(time / step)) < NEAR);

/**
 * The mark of a sum whose parts have these. Bounds from both sides make an estimate.
 * @param {string[]} marks
 */
export const jointMark = (marks) =>
  marks.reduce((a, b) => (a === "" || a === b ? b : b === "" ? a : "~"), "");

/**
 * The mark of a part of a sum that has this one.
 * @param {string} mark
 */
const atMost = (mark) => (mark === "" || mark === "≤" ? "≤" : "≤~");

/**
 * Shows `act` each number that a track has for these fields and stretches.
 * @param {Track} track
 * @param {string[]} fields
 * @param {number[]} stretches The first, and the one after the last.
 * @param {(at: number, value: number) => void} act
 */
export function visit(track, fields, [first, end], act) {
  let [low, high] = [0, track.at.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (track.at[middle] < first) low = middle + 1;
    else high = middle;
  }
  for (const field of fields) {
    const values = track[field];
    if (!values) continue;
    for (let cell = low; track.at[cell] < end; cell++) act(track.at[cell], values[cell]);
  }
}

/** @type {(tracks: Track[], fields: string[], stretches: number[]) => number} */
export function addUp(tracks, fields, stretches) {
  let all = 0;
  for (const track of tracks) visit(track, fields, stretches, (_, value) => (all += value));
  return all;
}

/** @type {(lines: Line[], run: number) => Side[]} */
export const sidesOf = (lines, run) => lines.flatMap((line) => line.sides[run] ?? []);

/** @param {Side[]} sides */
const loggedOf = (sides) => sides.map((side) => side.track);

/** @param {Listing} listing */
export const everyLine = ({ lines, folded, unplaced }) => [...lines, folded ?? [], unplaced].flat();

/**
 * The trace's tracks of a quantity, if it has them, and how much they have of what the log has
 * in the buckets that a range touches.
 * @type {(sides: Side[], title: string, range: Range) => {tracks: Track[], share: number, isWhole: boolean} | null}
 */
export function tracedOf(sides, title, range) {
  const [{ fields, unit, isTraced }, [{ step }]] = [QUANTITIES[title], report.runs];
  const tracks = sides.flatMap((side) => (side.fine ? [side.fine] : []));
  if (!isTraced || tracks.length === 0) return null;
  const buckets = stretchesIn(range, step);
  const ticks = buckets.map((bucket) => Math.round((bucket * step) / GRAIN));
  const [logged, traced] = [addUp(loggedOf(sides), fields, buckets), addUp(tracks, fields, ticks)];
  const share = logged > 0 ? traced / logged : 1;
  return { tracks, share, isWhole: share >= (unit === TIME ? WHOLE_TIME : 1) };
}

/**
 * A quantity of some lines in one run, or null if it was not measured. Whole buckets come from the
 * log, and parts of them from the trace. What the trace lacks is at most that of the whole buckets.
 * @param {Line[]} lines
 * @param {number} run
 * @param {string} title
 * @param {Range} range
 * @param {string} [known] The mark of the lines' sum, if it is better than that of its parts.
 * @returns {Amount | null}
 */
export function amountOf(lines, run, title, range, known) {
  const [{ fields }, { step, length }, sides] = [
    QUANTITIES[title],
    report.runs[run],
    sidesOf(lines, run),
  ];
  const marks = known === undefined ? sides.flatMap((side) => side.marks[title] ?? []) : [known];
  if (marks.length === 0) return null;
  const recorded = { from: Math.min(range.from, length), to: Math.min(range.to, length) };
  const isWhole = isAligned(recorded, step);
  const traced = isWhole ? null : tracedOf(sides, title, range);
  if (traced) {
    const value = addUp(traced.tracks, fields, stretchesIn(range, GRAIN));
    return { value, mark: jointMark([...marks, traced.isWhole ? "" : "≥"]) };
  }
  const value = addUp(loggedOf(sides), fields, stretchesIn(range, step));
  return { value, mark: isWhole || value === 0 ? jointMark(marks) : atMost(jointMark(marks)) };
}

const ALL_FILES = everyLine(report.listings[0]);

/** @type {(run: number, title: string, range: Range, mark?: string) => Amount | null} */
export const totalOf = (run, title, range, mark = report.runs[run].marks[title]) =>
  amountOf(ALL_FILES, run, title, range, mark);

/** @type {(amount: Amount | null, title: string) => string} */
export const spell = (amount, title) =>
  amount ? amount.mark + QUANTITIES[title].unit.spell(amount.value) : "-";

/**
 * From one amount to another: by how much, and by what share. A difference of bounds is uncertain.
 * @type {(amounts: (Amount | null)[], title: string) => {change: string, percent: string}}
 */
export function spellChange([before, after], title) {
  if (!before || !after) return { change: "-", percent: "-" };
  const change = after.value - before.value;
  const [sign, doubt] = [
    ["−", "", "+"][Math.sign(change) + 1],
    before.mark || after.mark ? "?" : "",
  ];
  const percent = change === 0 ? 0 : (Math.abs(change) * 100) / before.value;
  return {
    change: sign + QUANTITIES[title].unit.spell(Math.abs(change)) + doubt,
    percent: percent === Infinity ? "from 0" : `${sign}${percent.toFixed(1)}%${doubt}`,
  };
}

/**
 * A range cut into bars of whole stretches.
 * @typedef {Range & {length: number, count: number, isFine: boolean}} Bars
 */

/**
 * A quantity of some lines in one run, bar by bar.
 * @type {(lines: Line[], run: number, title: string, bars: Bars) => number[]}
 */
export function byBar(lines, run, title, bars) {
  const values = Array.from({ length: bars.count }, () => 0);
  const step = bars.isFine ? GRAIN : report.runs[run].step;
  const stretches = stretchesIn(bars, step);
  for (const side of sidesOf(lines, run)) {
    visit(
      (bars.isFine && side.fine) || side.track,
      QUANTITIES[title].fields,
      stretches,
      (at, value) => {
        values[Math.max(stretchAt(at * step - bars.from, bars.length), 0)] += value;
      },
    );
  }
  return values;
}

/**
 * What the heat map and the flame graph count for a quantity, and a remark if that is another.
 * @param {string} title
 */
export function tracedMeasure(title) {
  if (QUANTITIES[title].unit === TIME && report.trace?.hasStalls)
    return { title: "stalled", remark: "" };
  if (title === "misses" || (title === "faults" && report.trace?.hasMinorFaults))
    return { title, remark: "" };
  return { title: "misses", remark: "The trace does not have this measure, so these are misses." };
}

/**
 * A figure of the trace with its unit, such as `12 misses` or `≥3.1 ms`.
 * @type {(value: number, title: string, range: Range, mark?: string) => string}
 */
export function spellTraced(value, title, range, mark = report.trace?.mark ?? "") {
  const isCut = value > 0 && !isAligned(range, report.trace?.tick ?? GRAIN);
  const text = spell({ value, mark: isCut ? atMost(mark) : mark }, title);
  return title === "stalled" ? text : `${text} ${title}`;
}
