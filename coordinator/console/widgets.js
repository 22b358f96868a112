// Small parts that several pages use.

import { el } from "./dom.js";
import { ago, dateTime, sentenceCase, UNKNOWN } from "./format.js";

/** @type {Record<string, string>} */
const TONES = {
  FINISHED: "good",
  APPLIED: "good",
  FAILED: "bad",
  QUEUED: "wary",
  RETRYING: "wary",
  WAITING: "wary",
  APPROVED: "wary",
  PROPOSED: "accent",
  PLANNING: "busy",
  RUNNING: "busy",
  FINISHING: "busy",
  APPLYING: "busy",
};

/**
 * @param {string} text
 * @param {string} [tone] `good`, `bad`, `wary`, `busy` or `accent`.
 */
export function badge(text, tone = "") {
  return el("span", `badge ${tone}`, text);
}

/**
 * The state of a query, a job or a proposal.
 * @param {string} state
 * @param {string | null} [errorName]
 */
export function stateBadge(state, errorName) {
  if (errorName === "USER_CANCELED") return badge("Cancelled");
  return badge(sentenceCase(state), TONES[state]);
}

/** @param {string} state */
export function hasEnded(state) {
  return state === "FINISHED" || state === "FAILED";
}

/**
 * @param {Child} label
 * @param {() => unknown} onclick
 */
export function button(label, onclick, className = "") {
  return el("button", { type: "button", class: `button ${className}`, onclick }, label);
}

/** @param {string} label */
export function searchBox(label) {
  return el("input", { type: "search", placeholder: label, "aria-label": label });
}

/**
 * @param {string} title
 * @param {Child[]} tools
 */
export function pageHead(title, ...tools) {
  return el("header", "page-head", el("h1", "", title), tools);
}

/**
 * @param {string} title
 * @param {Child} aside
 * @param {Child[]} content
 */
export function panel(title, aside, ...content) {
  const head = el("header", "", el("h2", "", title), el("span", "muted", aside));
  return el("section", { class: "panel", "aria-label": title }, head, content);
}

/** @param {[label: string, value: string, note?: string][]} figures */
export function tiles(figures) {
  const each = figures.map(([label, value, note]) =>
    el("div", "", el("dt", "", label), el("dd", "", value, note && el("small", "", note))),
  );
  return el("dl", "tiles", each);
}

/**
 * @template Row
 * @param {TableColumn<Row>[]} columns
 * @param {Row[]} rows
 */
export function table(columns, rows) {
  const titles = columns.map((it) => el("th", { scope: "col", class: it.className }, it.title));
  const lines = rows.map((row) =>
    el(
      "tr",
      "",
      columns.map((it) => el("td", it.className, it.cell(row))),
    ),
  );
  const head = el("thead", "", el("tr", "", titles));
  return el("div", "scrolls", el("table", "list", head, el("tbody", "", lines)));
}

/**
 * @param {string} title
 * @param {Child[]} advice
 */
export function empty(title, ...advice) {
  return el("div", "empty", el("strong", "", title), el("p", "", advice));
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {unknown} error */
export function problem(error) {
  return el("div", { class: "notice bad", role: "alert" }, messageOf(error));
}

/** @param {number | null} epochMillis */
export function time(epochMillis) {
  if (epochMillis === null) return UNKNOWN;
  return el("span", { class: "nowrap", title: dateTime(epochMillis) }, ago(epochMillis));
}

/** @param {number} share From 0 to 1. */
export function meter(share) {
  const width = `${Math.min(100, 100 * share || 0).toFixed(1)}%`;
  return el("span", "meter", el("span", { style: { width } }));
}

/**
 * @param {string} question
 * @param {Child} details
 * @param {string} verb
 * @returns {Promise<boolean>}
 */
export function askToConfirm(question, details, verb) {
  const dialog = el("dialog", { "aria-label": question }, el("h2", "", question), details);
  const back = button("Back", () => dialog.close());
  const agree = button(verb, () => dialog.close("yes"), "primary");
  dialog.append(el("footer", "", back, agree));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}
