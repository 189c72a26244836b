// The parts of the page that are only read: the heading, the warnings, the findings and the audit.

import { IS_DIFF, report } from "./data.js";
import { byId, make } from "./dom.js";
import { count } from "./format.js";

/** @import { Run } from "./data.js" */

/** The others wait behind a click. */
const FIRST_WARNINGS = 4;

/** @param {string} text */
const item = (text) => make("li", {}, text);

/** @type {(run: Run, text: string) => string} */
const ofSide = ({ side }, text) => (side ? `${side}: ${text}` : text);

function showHeading() {
  const titles = [...new Set(report.runs.map((run) => run.title))];
  document.title = `faultmap: ${titles.join(" → ")}`;
  byId("title").textContent =
    titles.length > 1 ? report.runs.map((run) => ofSide(run, run.title)).join("\n") : titles[0];
  const about = (/** @type {Run} */ run) => {
    const began = run.start === null ? null : new Date(run.start * 1000).toJSON();
    const date = began ? [`${began.slice(0, -5).replace("T", " ")} UTC`] : [];
    const merged = run.isMerged ? [`merged into buckets of ${count(run.step)} s`] : [];
    return ofSide(run, [...date, ...run.about, ...merged].join(" · "));
  };
  byId("about").textContent = report.runs.map(about).join("\n");
}

function showWarnings() {
  const { warnings, gate, runs } = report;
  const rest = warnings.slice(FIRST_WARNINGS);
  byId("warnings").append(...warnings.slice(0, FIRST_WARNINGS).map(item));
  byId("more-warnings").hidden = rest.length === 0;
  byId("more-warnings").append(
    make("summary", {}, `${rest.length} more`),
    make("ul", {}, ...rest.map(item)),
  );
  byId("warning-section").hidden = warnings.length === 0;

  const worst =
    runs.find((run) => run.verdict === "disagree") ??
    runs.find((run) => run.verdict !== "agree") ??
    runs[0];
  const plural = warnings.length === 1 ? "" : "s";
  const warned = warnings.length > 0 ? ` · ${warnings.length} warning${plural}` : "";
  byId("verdict").textContent = worst.audit.split(":")[0] + warned;
  byId("verdict").className = worst.verdict === "agree" && warned ? "warned" : worst.verdict;
  if (gate) {
    const className = `card ${gate.hasPassed ? "agree" : "disagree"}`;
    Object.assign(byId("gate"), { textContent: gate.sentence, className, hidden: false });
  }
}

export function showOverview() {
  showHeading();
  showWarnings();
  for (const { title, text, command } of report.findings ?? []) {
    const next = command ? make("code", {}, command) : "";
    byId("findings").append(make("li", {}, make("h3", {}, title), make("p", {}, text), next));
  }
  byId("no-findings").hidden = report.findings?.length !== 0;
  byId("no-trace").hidden = IS_DIFF || report.trace !== undefined;
  byId("audit").textContent = report.runs.map((run) => ofSide(run, run.audit)).join("\n");
  byId("notes").append(
    ...report.runs.flatMap((run) => run.notes.map((note) => item(ofSide(run, note)))),
  );
}
