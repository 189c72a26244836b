// The table of files, tags or cgroups, sorted by any column and narrowed by the search.

import { columnsInView } from "./columns.js";
import { IS_DIFF, report } from "./data.js";
import { button, byId, make, swatch } from "./dom.js";
import { count, split } from "./format.js";
import { ranking } from "./ranking.js";
import { QUANTITIES, byBar } from "./sums.js";
import { barsIn, isZoomed, view, watch } from "./view.js";

/** @import { Line } from "./data.js" */
/** @import { Column } from "./columns.js" */
/** @import { Bars } from "./sums.js" */

const FIRST_ROWS = 12;
const MORE_ROWS = 200;
const SPARK_BARS = 32;
/** Stands for the column of names. */
const NAME = "name";
const COLLATOR = new Intl.Collator("en", { numeric: true });
const MARKS = { "≥": "at least", "≤": "at most", "~": "estimated", "?": "not exact" };

const order = { title: "", isDescending: true, rows: FIRST_ROWS, measure: "" };

/** @param {Column[]} columns */
function sortedLines(columns) {
  const lines = ranking.lines.map(({ line }) => line);
  const way = order.isDescending ? -1 : 1;
  const column = columns.find(({ title }) => title === order.title);
  if (!column) return lines.sort((a, b) => way * COLLATOR.compare(a.name, b.name));
  const keyed = lines.map((line) => ({ line, key: column.cell(line)[1] }));
  // What was not measured is last either way.
  keyed.sort(({ key: a }, { key: b }) =>
    a === null || b === null ? Number(a === null) - Number(b === null) : way * (a - b),
  );
  return keyed.map(({ line }) => line);
}

/** @param {string} title */
function heading(title, label = title) {
  const sort = button(label, () => {
    order.isDescending = order.title === title ? !order.isDescending : title !== NAME;
    order.title = title;
    drawTable();
    byId(sort.id).focus({ preventScroll: true });
  });
  sort.id = `sort-${title.replace(" ", "-")}`;
  const way = order.isDescending ? "descending" : "ascending";
  return make("th", { scope: "col", "aria-sort": order.title === title ? way : "none" }, sort);
}

/**
 * Only zero has no height, so a single miss still shows.
 * @type {(line: Line, colour: string, bars: Bars) => HTMLElement[]}
 */
function sparks(line, colour, bars) {
  const runs = report.runs.map((_, run) => byBar([line], run, view.measure, bars));
  const peak = Math.max(...runs.flat(), 1);
  return runs.map((values) => {
    const spark = make("div", { class: "spark", "aria-hidden": "true" });
    spark.style.color = `var(--${colour})`;
    for (const value of values) {
      spark.appendChild(make("i")).style.height = `${Math.ceil((value / peak) * 20) * 5}%`;
    }
    return make("td", {}, spark);
  });
}

/** @param {Line} line */
function nameOf({ name, short }) {
  const [folder, last] = split(name);
  const isContainer = view.listing.noun === "cgroup" && short.startsWith("container ");
  return isContainer ? [`${short} `, make("span", {}, name)] : [make("span", {}, folder), last];
}

function drawTable() {
  const { noun, lines, folded, unplaced, count: all } = view.listing;
  const [columns, bars] = [columnsInView(), barsIn(view, SPARK_BARS)];
  const isSorted = order.title === NAME || columns.some(({ title }) => title === order.title);
  if (!isSorted || order.measure !== view.measure) {
    const title = IS_DIFF ? "change" : view.measure;
    Object.assign(order, { title, isDescending: true, measure: view.measure });
  }
  /** @param {Line} line */
  const rowOf = (line) => {
    const colour = ranking.colours.get(line) ?? (line === unplaced ? "unplaced" : "other");
    const cells = columns.map(({ cell }) => make("td", {}, cell(line)[0]));
    const name = make("th", { scope: "row" }, swatch(colour), ...nameOf(line));
    return make("tr", {}, name, ...cells, ...sparks(line, colour, bars));
  };
  const found = sortedLines(columns);
  const rows = found.slice(0, order.rows).map(rowOf);
  const headings = [heading(NAME, noun), ...columns.map(({ title }) => heading(title))];
  headings.push(make("th", { colspan: String(report.runs.length) }, "over time"));
  byId("table").replaceChildren(
    make("thead", {}, make("tr", {}, ...headings)),
    make("tbody", {}, ...rows),
    make("tfoot", {}, ...(view.query ? [] : [folded ?? [], unplaced].flat().map(rowOf))),
  );

  const plural = `${noun[0].toUpperCase()}${noun.slice(1)}s`;
  const measure = QUANTITIES[view.measure].label.toLowerCase();
  byId("table-title").textContent = IS_DIFF ? `${plural}: ${measure}` : plural;
  byId("more").hidden = rows.length === found.length;
  const figures = [...byId("table").querySelectorAll("td")].map((cell) => cell.textContent).join();
  const marks = Object.entries(MARKS).filter(([mark]) => figures.includes(mark));
  const hidden = report.titles.filter((title) => !(title in QUANTITIES));
  byId("table-note").textContent = [
    `Showing ${count(rows.length)} of ${count(view.query ? found.length : all)}.`,
    folded &&
      `Only the ${count(lines.length)} that cost most are listed and searched; ` +
        "--format csv has every line.",
    isZoomed() && !IS_DIFF && hidden.length > 0 && `Reset the zoom for ${hidden.join(", ")}.`,
    marks.length > 0 && `Marks: ${marks.map((mark) => mark.join(" ")).join("; ")}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

export function showTable() {
  byId("more").addEventListener("click", () => {
    order.rows += MORE_ROWS;
    drawTable();
  });
  watch(() => {
    order.rows = FIRST_ROWS;
    drawTable();
  });
}
