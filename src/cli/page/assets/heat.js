// The heat map of a file's faults, by offset and time.

import { frame, ink } from "./axes.js";
import { chart } from "./chart.js";
import { byId, option } from "./dom.js";
import { count, nanos, roundBytes } from "./format.js";
import { QUANTITIES, addUp, spellTraced, stretchAt, stretchesIn, sum } from "./sums.js";
import { tracedMeasure, visit } from "./sums.js";
import { isFound, view, watch } from "./view.js";

/** @import { Heat, Traced } from "./data.js" */

/** The narrowest cell, in pixels. */
const LEAST_CELL = 3;
/** As many as the style sheet has. */
const SHADES = 5;
/** The search finds the others. */
const MOST_OPTIONS = 200;

/**
 * The files that the search finds, or all if it finds none, with the busiest in view first.
 * @type {(trace: Traced, title: string) => {heat: Heat, value: number}[]}
 */
function heatsInView(trace, title) {
  const [{ fields }, ticks] = [QUANTITIES[title], stretchesIn(view, trace.tick)];
  const found = view.listing.noun === "file" ? trace.heat.filter(isFound) : [];
  const weighed = (found.length > 0 ? found : trace.heat).map((heat) => {
    const tracks = heat.rows.map(([, track]) => track);
    return { heat, value: addUp(tracks, fields, ticks) };
  });
  return weighed.sort((a, b) => b.value - a.value);
}

/**
 * Adds up a map's ticks, `perColumn` at a time.
 * @type {(heat: Heat, title: string, ticks: number[], perColumn: number) => Map<number, Map<number, number>>}
 */
function heatColumns(heat, title, ticks, perColumn) {
  const columns = new Map();
  for (const [row, track] of heat.rows) {
    visit(track, QUANTITIES[title].fields, ticks, (at, value) => {
      if (value === 0) return;
      const column = Math.floor((at - ticks[0]) / perColumn);
      const rows = columns.get(column) ?? new Map();
      columns.set(column, rows.set(row, (rows.get(row) ?? 0) + value));
    });
  }
  return columns;
}

/** @type {(trace: Traced, heat: Heat, canvas: HTMLCanvasElement, width: number) => import("./chart.js").Probe} */
function paintHeat(trace, heat, canvas, width) {
  const [{ title, remark }, ticks] = [tracedMeasure(view.measure), stretchesIn(view, trace.tick)];
  const perColumn = Math.ceil(((ticks[1] - ticks[0]) * LEAST_CELL) / width);
  const edge = (/** @type {number} */ column) =>
    Math.min(ticks[0] + column * perColumn, ticks[1]) * trace.tick;
  const columns = heatColumns(heat, title, ticks, perColumn);
  const values = [...columns.values()].flatMap((rows) => [...rows.values()]);
  const peak = values.reduce((a, b) => Math.max(a, b), 0);
  const low = values.reduce((a, b) => Math.min(a, b), peak);

  const offset = (/** @type {number} */ row) => heat.offset + row * heat.rowBytes;
  const gap = 2 ** Math.ceil(Math.log2((heat.height * heat.rowBytes) / 6));
  const scale = { from: offset(0), to: offset(heat.height), step: gap, label: roundBytes };
  const { pen, x, y } = frame(canvas, scale);
  const shades = Array.from({ length: SHADES }, (_, shade) => ink(`heat-${shade}`));
  for (const [column, rows] of columns) {
    const [left, right] = [column, column + 1].map((at) => Math.round(x(edge(at))));
    for (const [row, value] of rows) {
      const [bottom, top] = [row, row + 1].map((at) => Math.round(y(offset(at))));
      const warmth = Math.log(value / low) / Math.log(peak / low) || 0;
      pen.fillStyle = shades[Math.round(warmth * (SHADES - 1))];
      pen.fillRect(left, top, Math.max(right - left, 1), Math.max(bottom - top, 2));
    }
  }

  const { unit } = QUANTITIES[title];
  byId("heat-low").textContent = unit.spell(low);
  byId("heat-peak").textContent = unit.spell(peak);
  byId("heat-note").textContent = [
    `${spellTraced(sum(values), title, view)} in ${heat.name}.`,
    `A cell is ${roundBytes(heat.rowBytes)} by ${nanos(perColumn * trace.tick * 1e9)}.`,
    trace.withoutHeat > 0 &&
      `The ${count(trace.withoutHeat)} files that faulted least have no map.`,
    remark,
  ]
    .filter(Boolean)
    .join(" ");

  return (time, height) => {
    const column = Math.floor((stretchAt(time, trace.tick) - ticks[0]) / perColumn);
    const [rows, range] = [
      columns.get(column) ?? new Map(),
      { from: edge(column), to: edge(column + 1) },
    ];
    const entries = [
      { name: "All offsets", value: spellTraced(sum([...rows.values()]), title, range) },
    ];
    const row = Math.floor((height ?? -1) * heat.height);
    if (row >= 0 && row < heat.height) {
      const name = `${roundBytes(heat.rowBytes)} at 0x${offset(row).toString(16)}`;
      entries.unshift({ name, value: spellTraced(rows.get(row) ?? 0, title, range) });
    }
    return { ...range, entries };
  };
}

/** @param {Traced} trace */
export function showHeat(trace) {
  const picker = /** @type {HTMLSelectElement} */ (byId("heat-file"));
  /** The reader's choice is shown whenever it has anything in view. @type {Heat | undefined} */
  let chosen;
  let listed = [trace.heat[0]];

  function fillPicker() {
    const { title } = tracedMeasure(view.measure);
    const options = heatsInView(trace, title).filter(
      ({ heat, value }, place) =>
        place === 0 || (value > 0 && (place < MOST_OPTIONS || heat === chosen)),
    );
    listed = options.map(({ heat }) => heat);
    picker.replaceChildren(
      ...options.map(({ heat, value }) =>
        option(`${heat.short} · ${spellTraced(value, title, view)}`),
      ),
    );
    picker.selectedIndex = chosen ? Math.max(listed.indexOf(chosen), 0) : 0;
  }

  byId("heat-section").hidden = false;
  watch(fillPicker);
  const draw = chart("heat", (canvas, width) =>
    paintHeat(trace, listed[picker.selectedIndex], canvas, width),
  );
  picker.addEventListener("change", () => {
    chosen = listed[picker.selectedIndex];
    draw();
  });
}
