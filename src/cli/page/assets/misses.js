// The chart of misses over time, stacked by file or tag.

import { frame, ink, roundStep } from "./axes.js";
import { chart, entryOf } from "./chart.js";
import { report } from "./data.js";
import { byId } from "./dom.js";
import { compact, count, shortName } from "./format.js";
import { bucketsInView, featured, matching, view } from "./view.js";

/** The narrowest bar, in pixels. */
const LEAST_BAR = 4;

/** @param {Iterable<number>} numbers */
const sum = (numbers) => [...numbers].reduce((a, b) => a + b, 0);

/**
 * The mark of a sum. An estimate is no bound, so it wins.
 * @param {{mark: string}[]} lines
 */
const markOf = (lines) => ["~", "≥"].find((mark) => lines.some((line) => line.mark === mark)) ?? "";

/**
 * The stack from the bottom. Without a search it adds up to all the misses of the log.
 * @param {(points: Iterable<[number, number]>) => number[]} toBars
 */
function layersOf(toBars) {
  const own = featured();
  const names = own.map(({ line }) => line.name);
  const layers = own.map(({ line, colour }) => ({
    name: shortName(line.name, names),
    mark: line.mark,
    colour,
    bars: toBars(line.misses ?? []),
  }));
  const { footer, noun } = view.listing;
  const others = matching().filter((line) => !names.includes(line.name));
  const rest = { name: `other ${noun}s`, colour: "other" };
  if (view.query) {
    const isFolded = view.listing.count > view.listing.lines.length;
    const isShort = isFolded || others.some((line) => !line.misses && line.keys[0] !== 0);
    const bars = toBars(others.flatMap((line) => line.misses ?? []));
    return [...layers, { ...rest, mark: markOf(others) || (isShort ? "≥" : ""), bars }];
  }
  // What has no tag has no line, so it is as certain as the files that it lies in.
  const [files] = report.listings;
  const mark = markOf([...(noun === "tag" ? files.lines : others), ...files.footer.slice(0, -1)]);
  const { misses, unplaced } = report.timeline;
  const lost = { name: "[unplaced]", mark: markOf(footer.slice(-1)), colour: "unplaced" };
  const lostBars = toBars(unplaced.entries());
  const bars = toBars(misses.entries()).map(
    (all, bar) => all - lostBars[bar] - sum(layers.map((layer) => layer.bars[bar])),
  );
  const name = noun === "tag" ? "untagged, and other tags" : rest.name;
  return [...layers, { ...rest, name, mark, bars }, { ...lost, bars: lostBars }];
}

/** @type {Parameters<typeof chart>[1]} */
function paintMisses(canvas, width) {
  const { step, recorded } = report.timeline;
  const [first, end] = bucketsInView();
  const perBar = Math.ceil(((end - first) * LEAST_BAR) / width);
  const length = Math.ceil((end - first) / perBar);
  const edge = (/** @type {number} */ bar) => Math.min(first + bar * perBar, end) * step;
  const toBars = (/** @type {Iterable<[number, number]>} */ points) => {
    const bars = Array.from({ length }, () => 0);
    for (const [bucket, value] of points) {
      if (bucket >= first && bucket < end) bars[Math.floor((bucket - first) / perBar)] += value;
    }
    return bars;
  };
  const layers = layersOf(toBars).filter((layer) => sum(layer.bars) > 0);
  const seconds = toBars(recorded.entries());
  const rate = (/** @type {number} */ misses, /** @type {number} */ bar) =>
    misses / (seconds[bar] || step);
  const totals = seconds.map((_, bar) => sum(layers.map((layer) => layer.bars[bar])));
  const peak = Math.max(...totals.map(rate)) || 4;
  const gap = roundStep(peak / 5);
  const scale = { from: 0, to: Math.ceil(peak / gap) * gap, step: gap, label: compact };
  const { pen, x, y } = frame(canvas, scale);

  const tops = totals.map(() => 0);
  const gutter = width / length >= 6 ? 1 : 0;
  for (const { colour, bars } of layers) {
    pen.fillStyle = ink(colour);
    bars.forEach((misses, bar) => {
      if (misses === 0) return;
      const [left, right] = [bar, bar + 1].map((side) => Math.round(x(edge(side))));
      const bottom = y(tops[bar]);
      tops[bar] += rate(misses, bar);
      // However few the misses, a bar that has any is seen.
      const top = Math.min(y(tops[bar]), y(0) - 1);
      pen.fillRect(left, top, right - left - gutter, bottom - top);
    });
  }

  const entries = (/** @type {(bars: number[]) => number} */ pick) =>
    layers
      .filter(({ bars }) => pick(bars) > 0)
      .map((layer) => ({ ...layer, value: layer.mark + count(pick(layer.bars)) }));
  const nothing = [{ name: view.query ? "No charted match missed here" : "No misses", value: "" }];
  byId("misses-key").replaceChildren(...(layers.length ? entries(sum) : nothing).map(entryOf));
  return (time) => {
    const bar = Math.floor((time / step - first) / perBar);
    const idle = seconds[bar] > 0 ? nothing : [{ name: "Not recorded", value: "" }];
    const found = totals[bar] > 0 ? entries((bars) => bars[bar]) : idle;
    return { from: edge(bar), to: edge(bar + 1), entries: found };
  };
}

export const showMisses = () => chart("misses", paintMisses);
