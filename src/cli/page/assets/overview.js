// The parts of the page that are only read: the heading, the totals, the findings and the audit.

import { report } from "./data.js";
import { byId, make } from "./dom.js";

/** @param {string} text */
const item = (text) => make("li", {}, text);

export function showOverview() {
  const { title, start, about, totals, findings, warnings, audit } = report;
  document.title = `faultmap: ${title}`;
  byId("title").textContent = title;
  const began = start === null ? null : new Date(start * 1000).toJSON();
  const date = began ? [`${began.slice(0, -5).replace("T", " ")} UTC`] : [];
  byId("about").textContent = [...date, ...about].join(" · ");
  for (const [label, value] of totals) {
    byId("totals").append(make("div", {}, make("dt", {}, label), make("dd", {}, value)));
  }

  for (const { title, text, command } of findings) {
    const next = command ? make("code", {}, command) : "";
    byId("findings").append(make("li", {}, make("h3", {}, title), make("p", {}, text), next));
  }
  byId("no-findings").hidden = findings.length > 0;

  const plural = warnings.length === 1 ? "" : "s";
  const warned = warnings.length > 0 ? ` · ${warnings.length} warning${plural}` : "";
  byId("verdict").textContent = audit.sentence.split(":")[0] + warned;
  byId("verdict").className = audit.verdict === "agree" && warned ? "warned" : audit.verdict;
  byId("audit").textContent = audit.sentence;
  byId("notes").append(...audit.notes.map(item));
  byId("warnings").append(...warnings.map(item));
}
