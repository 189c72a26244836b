// Draws a chart's frame on a canvas: the grid, the labels, and the time that was not recorded.

import { LENGTH, report } from "./data.js";
import { elapsed, roundStep } from "./format.js";
import { view } from "./view.js";

export const MARGIN = { left: 62, right: 14, top: 10, bottom: 24 };
/** Between the lanes of two runs, in pixels. It holds a lane's name. */
const LANE_GAP = 26;
const CLOCK_STEPS = [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];

/** @import { Run } from "./data.js" */
/** @typedef {{from: number, to: number, step: number, label: (value: number) => string}} Scale */

/**
 * A colour of the style sheet, in the current theme.
 * @param {string} name
 */
export const ink = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** @param {number} least */
function timeStep(least) {
  if (least <= 10) return roundStep(least);
  return CLOCK_STEPS.find((step) => step >= least) ?? roundStep(least / 86400) * 86400;
}

/**
 * @param {number} from
 * @param {number} to
 * @param {number} step
 */
function multiples(from, to, step) {
  const first = Math.ceil(from / step - 1e-9);
  const length = Math.floor(to / step + 1e-9) - first + 1;
  return Array.from({ length }, (_, index) => (first + index) * step);
}

/** @param {Run} run */
function gapsOf({ recorded, step, length }) {
  const gaps = [];
  for (let bucket = recorded.indexOf(0); bucket >= 0; bucket = recorded.indexOf(0, bucket)) {
    const from = bucket * step;
    while (recorded[bucket] === 0) bucket++;
    gaps.push({ from, to: bucket * step });
  }
  return [...gaps, { from: length, to: Infinity }];
}

/** The times that each run did not record. The last is all that comes after it. */
export const GAPS = report.runs.map(gapsOf);

/**
 * Clears a canvas and draws its frame, in which each run has a lane with the same scale. What is
 * drawn afterwards stays inside the frame.
 * @param {HTMLCanvasElement} canvas
 * @param {Scale} scale
 */
export function frame(canvas, scale) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  const across = width - MARGIN.left - MARGIN.right;
  const lane = (height - MARGIN.top - MARGIN.bottom) / report.runs.length;
  const up = lane - (report.runs.length > 1 ? LANE_GAP : 0);
  const x = (/** @type {number} */ time) =>
    MARGIN.left + Math.min(Math.max((time - view.from) / (view.to - view.from), -1), 2) * across;
  const y = (/** @type {number} */ value, run = 0) =>
    MARGIN.top + (run + 1) * lane - ((value - scale.from) / (scale.to - scale.from)) * up;

  const [grid, muted, text] = ["grid", "muted", "text"].map(ink);
  const font = getComputedStyle(canvas).fontFamily;
  pen.textBaseline = "middle";
  report.runs.forEach(({ side }, run) => {
    Object.assign(pen, { font: `600 13px ${font}`, textAlign: "left", fillStyle: text });
    pen.fillText(side, MARGIN.left, y(scale.to, run) - 11);
    Object.assign(pen, { font: `11px ${font}`, textAlign: "right" });
    for (const value of multiples(scale.from, scale.to, scale.step)) {
      pen.fillStyle = grid;
      pen.fillRect(MARGIN.left, Math.round(y(value, run)), across, 1);
      pen.fillStyle = muted;
      pen.fillText(scale.label(value), MARGIN.left - 8, y(value, run));
    }
  });
  pen.textAlign = "center";
  const least = (view.to - view.from) / Math.max(across / 100, 2);
  for (const time of multiples(view.from, view.to, timeStep(least))) {
    const label = elapsed(time, LENGTH);
    pen.fillText(label, Math.min(x(time), width - pen.measureText(label).width / 2), height - 9);
  }

  pen.rect(MARGIN.left, 0, across, height - MARGIN.bottom + 1);
  pen.clip();
  pen.fillStyle = grid;
  GAPS.forEach((gaps, run) => {
    for (const gap of gaps) {
      const [left, right] = [gap.from, gap.to].map((time) => Math.round(x(time)));
      pen.fillRect(left, y(scale.to, run), right - left, up);
    }
  });
  return { pen, x, y };
}
