// Draws a chart's frame on a canvas: the grid, the labels, and the time that was not recorded.

import { report } from "./data.js";
import { elapsed } from "./format.js";
import { bucketsInView, view } from "./view.js";

export const MARGIN = { left: 62, right: 14, top: 10, bottom: 24 };
const CLOCK_STEPS = [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];

/** @typedef {{from: number, to: number, step: number, label: (value: number) => string}} Scale */

/**
 * A colour of the style sheet, in the current theme.
 * @param {string} name
 */
export const ink = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/**
 * The smallest of 1, 2 and 5 times a power of ten that is at least `least`.
 * @param {number} least
 */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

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

/**
 * Clears a canvas and draws its frame. What is drawn afterwards stays inside the frame.
 * @param {HTMLCanvasElement} canvas
 * @param {Scale} scale
 */
export function frame(canvas, scale) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  const [across, up] = [width - MARGIN.left - MARGIN.right, height - MARGIN.top - MARGIN.bottom];
  const x = (/** @type {number} */ time) =>
    MARGIN.left + ((time - view.from) / (view.to - view.from)) * across;
  const y = (/** @type {number} */ value) =>
    MARGIN.top + ((scale.to - value) / (scale.to - scale.from)) * up;

  const [grid, muted] = [ink("grid"), ink("muted")];
  pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  pen.textBaseline = "middle";
  pen.textAlign = "right";
  for (const value of multiples(scale.from, scale.to, scale.step)) {
    pen.fillStyle = grid;
    pen.fillRect(MARGIN.left, Math.round(y(value)), across, 1);
    pen.fillStyle = muted;
    pen.fillText(scale.label(value), MARGIN.left - 8, y(value));
  }
  pen.textAlign = "center";
  const least = (view.to - view.from) / Math.max(across / 80, 2);
  for (const time of multiples(view.from, view.to, timeStep(least))) {
    const label = elapsed(time, report.length);
    pen.fillText(label, Math.min(x(time), width - pen.measureText(label).width / 2), height - 9);
  }

  pen.rect(MARGIN.left, 0, across, MARGIN.top + up + 1);
  pen.clip();
  pen.fillStyle = grid;
  const { step, recorded } = report.timeline;
  const [first, end] = bucketsInView();
  for (let bucket = first; bucket < end; bucket++) {
    const [left, right] = [bucket, bucket + 1].map((edge) => Math.round(x(edge * step)));
    if (recorded[bucket] === 0) pen.fillRect(left, MARGIN.top, right - left, up);
  }
  return { pen, x, y };
}
