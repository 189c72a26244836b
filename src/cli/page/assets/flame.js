// The flame graph: callers above callees, each as wide as its share.

import { byId, make, onSearch, searchable } from "./dom.js";
import { count, share } from "./format.js";
import { QUANTITIES, addUp, spellTraced, stretchesIn, tracedMeasure } from "./sums.js";
import { view, watch } from "./view.js";

/** @import { Flame, Traced, Track } from "./data.js" */
/**
 * @typedef {object} Call
 * @property {string} name
 * @property {Track} own Without its callees.
 * @property {number} value In view, with its callees.
 * @property {number} start The sum of all that lies to its left.
 * @property {number} depth
 * @property {Call | undefined} parent
 * @property {Call[]} children
 */

const ROW_PIXELS = 22;
/** A narrower call is drawn only once a caller is zoomed to. */
const LEAST_SHARE = 0.002;

/** @param {Flame} flame */
function treeOf({ names, frames }) {
  /** @type {Call[]} */
  const path = [];
  for (const [depth, name, own] of frames) {
    const parent = depth > 0 ? path[depth - 1] : undefined;
    path[depth] = { name: names[name], own, value: 0, start: 0, depth, parent, children: [] };
    parent?.children.push(path[depth]);
  }
  return path[0];
}

/**
 * Sets the values and the starts of a call and its callees.
 * @type {(call: Call, start: number, weight: (track: Track) => number) => void}
 */
function layOut(call, start, weight) {
  let end = start;
  for (const child of call.children) {
    layOut(child, end, weight);
    end += child.value;
  }
  Object.assign(call, { start, value: end - start + weight(call.own) });
}

/**
 * A function has the same warm colour wherever it is.
 * @param {string} name
 */
const hueOf = (name) => [...name].reduce((hash, c) => (hash * 31 + c.charCodeAt(0)) % 997, 7) % 44;

/** @param {Traced} trace */
export function showFlame(trace) {
  const host = byId("flame");
  const [{ flame }, root] = [trace, treeOf(trace.flame)];
  let measure = tracedMeasure(view.measure);
  let focus = root;
  let query = "";
  /** @type {Map<Call, HTMLElement>} */
  const boxes = new Map();

  const matches = (/** @type {Call} */ call) =>
    query !== "" && call !== root && searchable(call.name).includes(query);
  /** @type {(call: Call) => number} */
  const matched = (call) =>
    matches(call) ? call.value : call.children.reduce((all, child) => all + matched(child), 0);
  const amount = (/** @type {number} */ value, mark = trace.mark) =>
    `${spellTraced(value, measure.title, view, mark)} (${share(value, root.value)})`;
  const describe = (/** @type {Call} */ call) => `${call.name}: ${amount(call.value)}`;
  const tell = (/** @type {Call} */ call) => (byId("flame-status").textContent = describe(call));

  /** @param {Call} call */
  function addBox(call) {
    const kind = query ? (matches(call) ? "match" : "dim") : call.depth < focus.depth ? "dim" : "";
    const labels = {
      class: kind,
      "aria-label": describe(call),
      tabindex: call === focus ? "0" : "-1",
    };
    const box = make("button", { type: "button", ...labels }, call.name);
    box.style.left = `${Math.max((call.start - focus.start) / focus.value || 0, 0) * 100}%`;
    box.style.width = `${Math.min(call.value / focus.value || 1, 1) * 100}%`;
    box.style.top = `${call.depth * ROW_PIXELS}px`;
    box.style.setProperty("--hue", String(hueOf(call.name) + 4));
    box.addEventListener("click", () => zoomTo(call));
    box.addEventListener("focus", () => tell(call));
    box.addEventListener("pointerenter", () => tell(call));
    box.addEventListener("keydown", (event) => walk(event, call));
    boxes.set(call, box);
  }

  /** @type {(event: KeyboardEvent, call: Call) => void} */
  function walk(event, call) {
    if (event.key === "Escape") return zoomTo(root);
    const row = [...boxes.keys()].filter(({ depth }) => depth === call.depth);
    /** @type {Record<string, Call | undefined>} */
    const next = {
      ArrowUp: call.parent,
      ArrowDown: call.children.find((child) => boxes.has(child)),
      ArrowLeft: row[row.indexOf(call) - 1],
      ArrowRight: row[row.indexOf(call) + 1],
    };
    if (!(event.key in next)) return;
    event.preventDefault();
    boxes.get(next[event.key] ?? call)?.focus();
  }

  /** @param {Call} call */
  function zoomTo(call) {
    focus = call;
    draw();
    boxes.get(call)?.focus({ preventScroll: true });
  }

  function draw() {
    boxes.clear();
    for (let caller = focus.parent; caller; caller = caller.parent) addBox(caller);
    const queue = [focus];
    for (const call of queue) {
      addBox(call);
      queue.push(...call.children.filter(({ value }) => value > focus.value * LEAST_SHARE));
    }
    host.replaceChildren(...boxes.values());
    host.style.height = `${(queue[queue.length - 1].depth + 1) * ROW_PIXELS}px`;
    tell(focus);
    const isFolded = flame.folded > 0;
    byId("flame-note").textContent = [
      query && `Matches: ${amount(matched(root), isFolded ? "≥" : trace.mark)}.`,
      isFolded && `${count(flame.folded)} small or deep calls count only in their callers.`,
      !trace.hasStacks && "For callers, record with --stacks.",
      measure.remark,
    ]
      .filter(Boolean)
      .join(" ");
  }

  byId("flame-section").hidden = false;
  onSearch("flame-search", (typed) => {
    query = typed;
    draw();
  });
  watch(() => {
    measure = tracedMeasure(view.measure);
    const [{ fields }, ticks] = [QUANTITIES[measure.title], stretchesIn(view, trace.tick)];
    layOut(root, 0, (track) => addUp([track], fields, ticks));
    if (focus.value === 0) focus = root;
    draw();
  });
}
