// The pre-check's findings and its estimate, whenever typing pauses.

import { request } from "./api.js";
import { el, fill } from "./dom.js";
import { bytes, compact, counted } from "./format.js";
import { offsetOf, positionOf, splitStatements, statementAt, tokenAt } from "./sql-text.js";
import { badge, messageOf } from "./widgets.js";

/** @import { CodeBox } from "./code-box.js" */
/** @import { Session } from "./session.js" */

const PAUSE_MILLIS = 500;
const MAX_FINDINGS = 100;

export class Precheck {
  #verdict = el("span", "verdict");
  #estimate = el("span", "muted");
  #findings = el("ul", "findings");
  element = el(
    "section",
    { class: "precheck", "aria-label": "Pre-check" },
    el("header", "", el("h2", "", "Pre-check"), this.#verdict, this.#estimate),
    this.#findings,
  );
  /** @type {CheckReport["statements"]} */
  #statements = [];
  #outdated = new AbortController();
  #box;
  #session;

  /**
   * @param {CodeBox} box
   * @param {Session} session
   */
  constructor(box, session) {
    this.#box = box;
    this.#session = session;
    box.input.addEventListener("input", () => this.schedule());
    for (const name of ["keyup", "click"]) box.input.addEventListener(name, () => this.#showCost());
    this.schedule();
  }

  schedule() {
    this.#outdated.abort();
    this.#outdated = new AbortController();
    const { signal } = this.#outdated;
    this.element.ariaBusy = "true";
    setTimeout(() => signal.aborted || this.#check(signal), PAUSE_MILLIS);
  }

  /** @param {AbortSignal} signal */
  async #check(signal) {
    const body = this.#box.text;
    /** @type {CheckReport} */
    let report = { findings: [], statements: [] };
    let verdict = el("span", "muted", "Findings appear here as you type");
    try {
      if (splitStatements(body).length > 0) {
        const options = { method: "POST", body, headers: this.#session.headers(), signal };
        report = await (await request("/v1/check", options)).json();
        verdict = verdictOn(report.findings);
      }
    } catch (error) {
      verdict = el("span", "muted", `Not checked: ${messageOf(error)}`);
    }
    if (signal.aborted) return;
    const findings = report.findings.slice(0, MAX_FINDINGS);
    const marks = findings.map((finding) => markOf(finding, body));
    this.#box.mark("pre-check", marks);
    fill(this.#verdict, verdict);
    fill(
      this.#findings,
      findings.map((finding, at) => this.#item(finding, marks[at])),
    );
    this.#statements = report.statements;
    this.#showCost();
    this.element.ariaBusy = "false";
  }

  /**
   * @param {Finding} finding
   * @param {Span} span
   */
  #item({ level, line, column, message, fix, rule }, span) {
    const parts = [
      el("span", `place ${level}`, `${line}:${column}`),
      el("span", "message", message, fix && el("span", "muted", ` — ${fix}`)),
      el("code", "muted", rule),
    ];
    const onclick = () => this.#box.select(span);
    return el("li", "", el("button", { type: "button", onclick }, parts));
  }

  #showCost() {
    const { text, cursor } = this.#box;
    const { start = 0, end = 0 } = statementAt(text, cursor) ?? {};
    const [first, last] = [positionOf(text, start).line, positionOf(text, end).line];
    const here = this.#statements.filter(({ line }) => first <= line && line <= last);
    // The report tells statements apart only by their line.
    const cost = here.length === 1 ? here[0].cost : null;
    const figures = [
      typeof cost?.rows === "number" && counted(cost.rows, "row", compact),
      typeof cost?.bytes === "number" && bytes(cost.bytes),
      typeof cost?.price === "number" && `${cost.price.toFixed(2)} ${cost.currency ?? ""}`,
    ].filter(Boolean);
    fill(this.#estimate, figures.length > 0 && `Would scan about ${figures.join(" · ")}`);
  }
}

/** @param {Finding[]} findings */
function verdictOn(findings) {
  const errors = findings.filter(({ level }) => level === "block").length;
  const warnings = findings.length - errors;
  return el(
    "span",
    "",
    errors > 0 && badge(counted(errors, "error"), "bad"),
    warnings > 0 && badge(counted(warnings, "warning"), "wary"),
    findings.length === 0 && badge("No findings", "good"),
  );
}

/**
 * @param {Finding} finding
 * @param {string} sql
 * @returns {Mark}
 */
function markOf({ level, line, column, endLine, endColumn }, sql) {
  const [start, end] = [offsetOf(sql, line, column), offsetOf(sql, endLine, endColumn)];
  return { ...(start < end ? { start, end } : tokenAt(sql, start)), level };
}
