// The table of files or tags, sorted by any column and narrowed by the search.

import { report } from "./data.js";
import { button, byId, make, swatch } from "./dom.js";
import { count, split } from "./format.js";
import { featured, matching, view, watch } from "./view.js";

/** @import { Line } from "./data.js" */

const FIRST_ROWS = 12;
const MORE_ROWS = 200;
/** The column of names. Those of numbers count from 0. */
const NAME = -1;
const COLLATOR = new Intl.Collator("en", { numeric: true });

const order = { column: report.listings[0].sortedBy, isDescending: true, rows: FIRST_ROWS };

/** @type {(a: Line, b: Line) => number} */
function compare(a, b) {
  const way = order.isDescending ? -1 : 1;
  if (order.column === NAME) return way * COLLATOR.compare(a.name, b.name);
  const [left, right] = [a.keys[order.column], b.keys[order.column]];
  // What was not measured is last either way.
  if (left === null || right === null) return Number(left === null) - Number(right === null);
  return way * (left - right);
}

/** @type {(title: string, column: number) => HTMLElement} */
function heading(title, column) {
  const sort = button(title, () => {
    order.isDescending = order.column === column ? !order.isDescending : column !== NAME;
    order.column = column;
    drawTable();
    byId(`sort${column}`).focus();
  });
  sort.id = `sort${column}`;
  const way = order.isDescending ? "descending" : "ascending";
  return make("th", { scope: "col", "aria-sort": order.column === column ? way : "none" }, sort);
}

/** @type {(line: Line, colour?: string) => HTMLElement} */
function rowOf(line, colour = "other") {
  const [folder, name] = split(line.name);
  const bars = line.spark.map((percent) => {
    const bar = make("i");
    bar.style.height = `${percent}%`;
    return bar;
  });
  const spark = make("div", { class: "spark", "aria-hidden": "true" }, ...bars);
  spark.style.color = `var(--${colour})`;
  return make(
    "tr",
    {},
    make("th", { scope: "row" }, swatch(colour), make("span", {}, folder), name),
    ...line.cells.map((cell) => make("td", {}, cell)),
    make("td", {}, spark),
  );
}

function drawTable() {
  const { noun, titles, lines, footer, count: all } = view.listing;
  const colours = new Map(featured().map(({ line, colour }) => [line, colour]));
  const found = matching().sort(compare);
  const rows = found.slice(0, order.rows).map((line) => rowOf(line, colours.get(line)));
  const headings = [heading(noun, NAME), ...titles.map(heading), make("th", {}, "over time")];
  const last = footer.map((line) => rowOf(line, line === footer.at(-1) ? "unplaced" : "other"));
  byId("table").replaceChildren(
    make("thead", {}, make("tr", {}, ...headings)),
    make("tbody", {}, ...rows),
    make("tfoot", {}, ...(view.query ? [] : last)),
  );
  byId("table-title").textContent = noun === "tag" ? "Tags" : "Files";
  byId("more").hidden = rows.length === found.length;
  const uncharted = found.filter((line) => !line.misses).length;
  byId("table-note").textContent = [
    `Showing ${count(rows.length)} of ${count(view.query ? found.length : all)}.`,
    all > lines.length &&
      `Only the ${count(lines.length)} that cost most are listed and searched; ` +
        "faultmap report --format csv has every line.",
    uncharted > 0 && `${count(uncharted)} have no curve of their own in the charts.`,
    report.legend && `Marks: ${report.legend}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

export function showTable() {
  byId("more").addEventListener("click", () => {
    order.rows += MORE_ROWS;
    drawTable();
  });
  watch(["lines"], () => {
    order.rows = FIRST_ROWS;
    drawTable();
  });
}
