// Makes a canvas a chart of time: it redraws, zooms by pointer and keyboard, and has a tooltip.

import { MARGIN } from "./axes.js";
import { LENGTH, STEP } from "./data.js";
import { byId, make, swatch } from "./dom.js";
import { elapsed } from "./format.js";
import { pan, view, watch, zoom, zoomOut } from "./view.js";

/** A shorter drag, in pixels, is a click. */
const LEAST_DRAG = 5;
/** A drag that goes this many pixels into a bar did not mean it. */
const SLACK = 1.5;

/** @typedef {{colour?: string, name: string, value: string}} Entry */
/** @typedef {{from: number, to: number, entries: Entry[]}} Reading */
/**
 * What a chart shows at a time, and at a height from 0 to 1. The keyboard has no height.
 * @typedef {(time: number, height: number | null) => Reading} Probe
 */

/** @param {{from: number, to: number}} range */
export const spellRange = ({ from, to }) => `${elapsed(from, LENGTH)} – ${elapsed(to, LENGTH)}`;

/** @param {Entry} entry */
export const entryOf = ({ colour, name, value }) =>
  make("li", {}, colour ? swatch(colour) : "", make("span", {}, name), make("b", {}, value));

/**
 * @param {string} id An empty element to fill.
 * @param {(canvas: HTMLCanvasElement, width: number) => Probe} paint
 * @returns {() => void} Draws it again.
 */
export function chart(id, paint) {
  const host = byId(id);
  const [canvas, band] = [make("canvas"), make("div", { class: "band", hidden: "" })];
  const tip = make("div", { class: "tip", role: "status", hidden: "" });
  host.append(canvas, band, tip);
  /** @type {Probe} */
  let probe;
  /** @type {number | null} */
  let dragged = null;

  const width = () => Math.max(canvas.clientWidth - MARGIN.left - MARGIN.right, 1);
  const place = (/** @type {number} */ time) =>
    Math.min(Math.max((time - view.from) / (view.to - view.from), 0), 1) * width();
  const timeAt = (/** @type {MouseEvent} */ event) =>
    view.from + ((event.offsetX - MARGIN.left) / width()) * (view.to - view.from);

  function hide() {
    band.hidden = tip.hidden = true;
  }

  function leave() {
    hide();
    view.anchor = null;
  }

  function draw() {
    hide();
    probe = paint(canvas, width());
  }

  /** @param {number[]} times */
  function shade(times) {
    const [left, right] = times.map(place).sort((a, b) => a - b);
    band.style.left = `${MARGIN.left + left}px`;
    band.style.width = `${Math.max(right - left, 1)}px`;
    band.hidden = false;
  }

  /** @type {Probe} */
  function read(time, height) {
    const margin = (view.to - view.from) * 1e-5;
    return probe(Math.min(Math.max(time, view.from + margin), view.to - margin), height);
  }

  /** @type {(time: number, height: number | null) => void} */
  function show(time, height) {
    const { from, to, entries } = read(time, height);
    view.anchor = { from, to };
    shade([from, to]);
    tip.replaceChildren(
      make("p", {}, spellRange({ from, to })),
      make("ul", {}, ...entries.map(entryOf)),
    );
    tip.hidden = false;
    const after = MARGIN.left + place(to) + 10;
    const before = MARGIN.left + place(from) - 10 - tip.offsetWidth;
    tip.style.left = `${after + tip.offsetWidth < host.clientWidth ? after : Math.max(before, 0)}px`;
  }

  /** @param {PointerEvent} event */
  function point(event) {
    if (dragged !== null) return shade([dragged, timeAt(event)]);
    const up = canvas.clientHeight - MARGIN.top - MARGIN.bottom;
    show(timeAt(event), 1 - (event.offsetY - MARGIN.top) / up);
  }

  /**
   * Zooms to the bars that a drag touched, or to just its range if that is less than a bucket.
   * @param {number[]} ends
   */
  function zoomToDrag([from, to]) {
    const slack = (SLACK / width()) * (view.to - view.from);
    const [first, last] = [read(from + slack, null), read(to - slack, null)];
    const isShort = to - from < STEP - 2 * slack && last.to - last.from <= STEP * (1 + 1e-6);
    view.anchor = null;
    if (isShort) zoom({ from: Math.max(from, view.from), to: Math.min(to, view.to) });
    else zoom({ from: first.from, to: last.to });
  }

  canvas.addEventListener("pointermove", point);
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    hide();
    dragged = timeAt(event);
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointerup", (event) => {
    const ends = [dragged ?? timeAt(event), timeAt(event)].sort((a, b) => a - b);
    dragged = null;
    if (place(ends[1]) - place(ends[0]) < LEAST_DRAG) point(event);
    else zoomToDrag(ends);
  });
  canvas.addEventListener("pointercancel", () => (dragged = null));
  canvas.addEventListener("pointerleave", (event) => event.pointerType === "touch" || leave());
  canvas.addEventListener("dblclick", zoomOut);
  host.addEventListener("blur", hide);
  host.addEventListener("keydown", (event) => {
    const move = (/** @type {number} */ way) => {
      const [{ anchor }, nudge] = [view, (view.to - view.from) * 1e-5];
      if (event.shiftKey) pan(way);
      else show(anchor ? (way > 0 ? anchor.to : anchor.from) + way * nudge : view.from, null);
    };
    /** @type {Record<string, (() => void) | undefined>} */
    const actions = { Escape: zoomOut, ArrowLeft: () => move(-1), ArrowRight: () => move(1) };
    const action = actions[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });

  watch(draw);
  new ResizeObserver(draw).observe(host);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  return draw;
}
