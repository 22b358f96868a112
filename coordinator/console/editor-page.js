// The SQL editor. It lives as long as the tab, so that a statement runs on behind other pages.

import { cancelQuery } from "./api.js";
import { CatalogTree } from "./catalog-tree.js";
import { CodeBox } from "./code-box.js";
import { Completion } from "./completion.js";
import { el, fill } from "./dom.js";
import { Precheck } from "./precheck.js";
import { Results } from "./results.js";
import { Session } from "./session.js";
import { offsetOf, positionOf, splitStatements, statementAt, tokenAt } from "./sql-text.js";
import { tokenize } from "./sql-tokens.js";
import { runStatement } from "./statement.js";
import { recall, remember } from "./storage.js";
import { button } from "./widgets.js";

const CHANGES_NAMES = /^(CREATE|DROP|ALTER|RENAME|ADD) /;
const RUN_KEYS = /Mac|iP/.test(navigator.platform) ? "⌘ Enter" : "Ctrl Enter";

export class EditorPage {
  #results = new Results();
  #run = button(["Run", el("kbd", { "aria-hidden": "true" }, RUN_KEYS)], () => this.#runChosen());
  #cancel = button("Cancel", () => this.#running?.abort());
  #chips = el("ul", { class: "chips", "aria-label": "Session" });
  #tree = new CatalogTree((name) => this.#box.insert(name));
  /** @type {AbortController | null} */
  #running = null;
  #runningId = "";
  #user;
  #session;
  #box;
  #precheck;

  /** @param {string} user */
  constructor(user) {
    this.#user = user;
    this.#session = Session.restore(recall(`session of ${user}`));
    this.#box = new CodeBox(recall(`draft of ${user}`) ?? "");
    this.#precheck = new Precheck(this.#box, this.#session);
    const completion = new Completion(this.#box, this.#session);
    this.#run.classList.add("primary");
    this.#run.title = "Runs the selection, or else the statement at the cursor";
    this.#cancel.disabled = true;
    const toolbar = el("div", "toolbar", this.#run, this.#cancel, this.#chips);
    const parts = [this.#box.element, completion.element, this.#precheck.element];
    const desk = el("div", "desk", el("div", "sheet", toolbar, parts), this.#results.element);
    this.element = el("div", "editor", this.#tree.element, desk);

    this.#box.input.addEventListener("input", () => remember(`draft of ${user}`, this.#box.text));
    desk.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      void this.#runChosen();
    });
    // Otherwise it would run on until the server finds it abandoned.
    addEventListener("pagehide", () => this.#runningId && cancelQuery(this.#runningId));
    this.#showSession();
  }

  focus() {
    this.#box.input.focus();
    this.#box.align();
  }

  /**
   * Adds a query's text to the draft, and takes its schema.
   * @param {Profile} profile
   */
  adopt({ query, catalog, schema }) {
    const { text } = this.#box;
    const last = tokenize(text).at(-1);
    const semicolon = last?.kind === "comment" ? "\n;" : ";";
    const gap = last ? `${last.text === ";" ? "" : semicolon}\n\n` : "";
    this.#box.insert(gap + query, { start: last?.end ?? 0, end: text.length });
    if (catalog) Object.assign(this.#session, { catalog, schema: schema ?? "" });
    this.#showSession();
  }

  async #runChosen() {
    const { text, selection } = this.#box;
    const statements = chosenStatements(text, selection);
    if (this.#running || statements.length === 0) return;
    const running = new AbortController();
    this.#setRunning(running);
    this.#box.mark("error", []);
    try {
      for (const statement of statements) {
        const succeeded = await this.#runOne(text, statement, running.signal);
        if (!succeeded || running.signal.aborted) break;
      }
    } catch (error) {
      this.#results.showRefusal(error);
    } finally {
      this.#setRunning(null);
    }
  }

  /**
   * @param {string} text All of the editor's, as it was when the run began.
   * @param {Span} statement
   * @param {AbortSignal} cancel
   */
  async #runOne(text, { start, end }, cancel) {
    const sql = text.slice(start, end);
    this.#results.begin();
    /** @param {Result} result */
    const onPage = (result) => {
      this.#runningId = result.id;
      this.#results.showProgress(result);
    };
    const result = await runStatement(sql, this.#session, { cancel, onPage });
    const at = result.error?.errorLocation;
    const token = at && tokenAt(sql, offsetOf(sql, at.lineNumber, at.columnNumber));
    const place = token && this.#pointAt(text, start + token.start, start + token.end);
    this.#results.show(result, place);
    if (result.updateType && !result.error) {
      this.#showSession();
      this.#precheck.schedule();
      if (CHANGES_NAMES.test(result.updateType)) this.#tree.reload();
    }
    return !result.error;
  }

  /**
   * @param {string} text
   * @param {number} start
   * @param {number} end
   */
  #pointAt(text, start, end) {
    if (text === this.#box.text) this.#box.mark("error", [{ start, end, level: "block" }]);
    const { line, column } = positionOf(text, start);
    return button(`Go to line ${line}, column ${column}`, () => this.#box.select({ start, end }));
  }

  /** @param {AbortController | null} running */
  #setRunning(running) {
    const hadFocus = [this.#run, this.#cancel].some((it) => it === document.activeElement);
    [this.#running, this.#runningId] = [running, ""];
    this.#run.disabled = running !== null;
    this.#cancel.disabled = running === null;
    if (hadFocus) this.focus();
  }

  #showSession() {
    const session = this.#session;
    remember(`session of ${this.#user}`, session);
    /**
     * @param {string} label
     * @param {string} value
     * @param {() => unknown} [clear]
     */
    const chip = (label, value, clear) => {
      const onclick = () => {
        clear?.();
        this.#showSession();
        this.#precheck.schedule();
      };
      const attributes = { type: "button", "aria-label": `Clear ${label} ${value}`, onclick };
      const parts = [el("span", "muted", label), " ", el("span", "name", value)];
      return el("li", "", parts, clear && el("button", attributes, "×"));
    };
    const { catalog, schema, properties, prepared, transaction } = session;
    const leave = () => Object.assign(session, { catalog: "", schema: "" });
    fill(
      this.#chips,
      catalog && chip("schema", [catalog, schema].filter(Boolean).join("."), leave),
      [...properties].map(([name, value]) => chip(name, value, () => properties.delete(name))),
      [...prepared.keys()].map((name) => chip("prepared", name, () => prepared.delete(name))),
      transaction && chip("transaction", "open"),
    );
  }
}

/**
 * @param {string} text
 * @param {Span} selection
 * @returns {Span[]}
 */
function chosenStatements(text, { start, end }) {
  if (start === end) {
    const statement = statementAt(text, start);
    return statement ? [statement] : [];
  }
  const selected = splitStatements(text.slice(start, end));
  return selected.map((it) => ({ start: start + it.start, end: start + it.end }));
}
