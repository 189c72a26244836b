// The heat map of a file's faults, by offset and time.

import { frame, ink } from "./axes.js";
import { chart } from "./chart.js";
import { byId, choices, make } from "./dom.js";
import { bytes, count } from "./format.js";
import { view } from "./view.js";

/** @import { Heat, Traced } from "./data.js" */

/** The narrowest cell, in pixels. */
const LEAST_CELL = 3;
/** As many as the style sheet has. */
const SHADES = 5;

/**
 * Adds up the cells in view, `perColumn` columns at a time.
 * @param {Heat} heat
 * @param {number} perColumn
 * @param {2 | 3} field
 */
function columnsOf(heat, perColumn, field) {
  /** @type {Map<number, Map<number, number>>} */
  const columns = new Map();
  const step = heat.step * perColumn;
  for (const cell of heat.cells) {
    const column = Math.floor(cell[0] / perColumn);
    const from = column * step;
    if (cell[field] === 0 || from >= view.to || from + step <= view.from) continue;
    const rows = columns.get(column) ?? new Map();
    columns.set(column, rows.set(cell[1], (rows.get(cell[1]) ?? 0) + cell[field]));
  }
  return columns;
}

/** @param {Traced} trace */
export function showHeat(trace) {
  let heat = trace.heat[0];
  let unit = "misses";
  const picker = /** @type {HTMLSelectElement} */ (byId("heat-file"));
  picker.append(...trace.heat.map(({ name }) => make("option", {}, name)));
  byId("heat-section").hidden = false;

  const draw = chart("heat", (canvas, width) => {
    const perColumn = Math.ceil((((view.to - view.from) / heat.step) * LEAST_CELL) / width);
    const step = heat.step * perColumn;
    const columns = columnsOf(heat, perColumn, unit === "misses" ? 2 : 3);
    const values = [...columns.values()].flatMap((rows) => [...rows.values()]);
    const peak = values.reduce((a, b) => Math.max(a, b), 1);
    const offset = (/** @type {number} */ row) => heat.offset + row * heat.rowBytes;
    const gap = 2 ** Math.ceil(Math.log2((heat.rows * heat.rowBytes) / 6));
    const scale = { from: offset(0), to: offset(heat.rows), step: gap, label: bytes };
    const { pen, x, y } = frame(canvas, scale);
    const shades = Array.from({ length: SHADES }, (_, shade) => ink(`heat-${shade}`));
    for (const [column, rows] of columns) {
      const [left, right] = [column, column + 1].map((at) => Math.round(x(at * step)));
      for (const [row, value] of rows) {
        const [bottom, top] = [row, row + 1].map((at) => Math.round(y(offset(at))));
        pen.fillStyle = shades[Math.round((Math.log(value) / Math.log(peak) || 0) * (SHADES - 1))];
        pen.fillRect(left, top, right - left, Math.max(bottom - top, 2));
      }
    }
    const total = values.reduce((a, b) => a + b, 0);
    byId("heat-peak").textContent = count(peak);
    byId("heat-note").textContent =
      `${trace.mark}${count(total)} ${unit} in the cells in view. A cell is ` +
      `${bytes(heat.rowBytes)} by ${Number(step.toPrecision(2))} s.` +
      (trace.files > trace.heat.length
        ? ` Only the top ${trace.heat.length} of ${count(trace.files)} files have a map.`
        : "");

    return (time, height) => {
      const column = Math.floor(time / step);
      const rows = columns.get(column) ?? new Map();
      const entry = (/** @type {string} */ name, /** @type {number} */ value) => ({
        name,
        value: `${trace.mark}${count(value)} ${unit}`,
      });
      const entries = [
        entry(
          "All offsets",
          [...rows.values()].reduce((a, b) => a + b, 0),
        ),
      ];
      const row = Math.floor((height ?? -1) * heat.rows);
      if (row >= 0 && row < heat.rows) {
        const name = `${bytes(heat.rowBytes)} at 0x${offset(row).toString(16)}`;
        entries.unshift(entry(name, rows.get(row) ?? 0));
      }
      const from = column * step;
      return { from, to: from + step, entries };
    };
  });

  picker.addEventListener("change", () => {
    heat = trace.heat[picker.selectedIndex];
    draw();
  });
  choices(byId("heat-unit"), trace.hasMinorFaults ? ["Misses", "All faults"] : [], (index) => {
    unit = index === 0 ? "misses" : "faults";
    draw();
  });
}
