// The chart of how much of each file or tag was in memory.

import { frame, ink } from "./axes.js";
import { chart, entryOf } from "./chart.js";
import { report } from "./data.js";
import { byId } from "./dom.js";
import { bytes, share, shortName } from "./format.js";
import { bucketsInView, featured } from "./view.js";

/** @import { Level } from "./data.js" */

/**
 * The level in each bucket. One holds until the next, unless its mapping or the recording ended.
 * @param {Level[]} levels
 */
function held(levels) {
  let next = 0;
  /** @type {Level | undefined} */
  let level;
  return report.timeline.recorded.map((seconds, bucket) => {
    if (levels[next]?.[0] === bucket) level = levels[next++];
    else if (seconds === 0 || !level?.[3]) level = undefined;
    return level;
  });
}

/** @type {Parameters<typeof chart>[1]} */
function paintResidency(canvas) {
  const { step } = report.timeline;
  const [first, end] = bucketsInView();
  const all = featured();
  const names = all.map(({ line }) => line.name);
  const curves = all.map(({ line, colour }) => ({
    name: shortName(line.name, names),
    colour,
    levels: held(line.levels),
  }));
  const { pen, x, y } = frame(canvas, { from: 0, to: 100, step: 25, label: (at) => `${at}%` });
  pen.lineWidth = 2;
  pen.lineJoin = "round";
  for (const { colour, levels } of [...curves].reverse()) {
    pen.beginPath();
    for (let bucket = first; bucket < end; bucket++) {
      const level = levels[bucket];
      if (!level) continue;
      const height = y((level[1] * 100) / level[2]);
      pen[bucket > first && levels[bucket - 1] ? "lineTo" : "moveTo"](x(bucket * step), height);
      pen.lineTo(Math.max(x((bucket + 1) * step), x(bucket * step) + 1), height);
    }
    pen.strokeStyle = ink(colour);
    pen.stroke();
  }

  const entries = (/** @type {(levels: (Level | undefined)[]) => Level | undefined} */ pick) => {
    const found = curves.flatMap((curve) => {
      const level = pick(curve.levels);
      return level
        ? [{ ...curve, value: `${share(level[1], level[2])} of ${bytes(level[2])}` }]
        : [];
    });
    return found.length > 0 ? found : [{ name: "Not measured", value: "" }];
  };
  const latest = entries((levels) => levels.slice(first, end).filter(Boolean).at(-1));
  byId("residency-key").replaceChildren(...latest.map(entryOf));
  return (time) => {
    const bucket = Math.floor(time / step);
    const found = entries((levels) => levels[bucket]);
    return { from: bucket * step, to: (bucket + 1) * step, entries: found };
  };
}

export const showResidency = () => chart("residency", paintResidency);
