// The list of suggestions under the cursor, and its keys.

import { el, fill } from "./dom.js";
import { suggest } from "./suggestions.js";

/** @import { CodeBox } from "./code-box.js" */
/** @import { Session } from "./session.js" */

export class Completion {
  element = el("ul", {
    id: "completions",
    class: "completions",
    role: "listbox",
    "aria-label": "Completions",
    hidden: true,
  });
  /** @type {Suggestion[]} */
  #suggestions = [];
  #chosen = 0;
  #start = 0;
  /** Enter starts a line, unless the list was asked for or moved in. */
  #isMeant = false;
  /** Suggestions can take a while, and those for an earlier key are dropped. */
  #turn = 0;
  #box;
  #session;

  /**
   * @param {CodeBox} box
   * @param {Session} session
   */
  constructor(box, session) {
    this.#box = box;
    this.#session = session;
    const { input } = box;
    input.setAttribute("aria-controls", this.element.id);
    input.ariaAutoComplete = "list";
    input.addEventListener("input", (event) => {
      const kind = event instanceof InputEvent ? event.inputType : "";
      const isNarrowing = kind === "deleteContentBackward" && this.#suggestions.length > 0;
      this.#close();
      if (isNarrowing || (kind === "insertText" && !box.isInserting)) void this.#open(false);
    });
    input.addEventListener("keydown", (event) => this.#onKey(event), { capture: true });
    for (const name of ["blur", "click"]) input.addEventListener(name, () => this.#close());
    input.addEventListener("scroll", () => this.#place());
    // The text keeps the focus during a click on the list.
    this.element.addEventListener("mousedown", (event) => event.preventDefault());
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const { key, ctrlKey, metaKey, shiftKey, isComposing } = event;
    const { length } = this.#suggestions;
    const hasChoice = length > 0 && !ctrlKey && !metaKey && !shiftKey && !isComposing;
    if (ctrlKey && key === " ") void this.#open(true);
    else if (hasChoice && key === "ArrowDown") this.#choose((this.#chosen + 1) % length);
    else if (hasChoice && key === "ArrowUp") this.#choose((this.#chosen + length - 1) % length);
    else if (hasChoice && key === "Tab") this.#accept(this.#chosen);
    else if (hasChoice && key === "Enter" && this.#isMeant) this.#accept(this.#chosen);
    else return /^(Escape|Enter|Arrow|Home|End|Page)/.test(key) ? this.#close() : undefined;
    this.#isMeant = true;
    event.preventDefault();
  }

  /** @param {boolean} isAsked */
  async #open(isAsked) {
    const turn = ++this.#turn;
    this.#isMeant = isAsked;
    const { text, cursor } = this.#box;
    const found = await suggest(text, cursor, this.#session, isAsked);
    if (turn !== this.#turn || !found?.suggestions.length) return;
    [this.#start, this.#suggestions, this.#chosen] = [found.start, found.suggestions, 0];
    if (found.suggestions.length === 1 && this.#isTyped()) return this.#close();
    const options = found.suggestions.map(({ text, note }, at) =>
      el(
        "li",
        { id: `completion-${at}`, role: "option", onclick: () => this.#accept(at) },
        el("span", "name", text),
        el("span", "type", note),
      ),
    );
    fill(this.element, options);
    this.element.hidden = false;
    this.#place();
    this.#choose(0);
  }

  #place() {
    if (this.element.hidden) return;
    const { left, bottom } = this.#box.rectangleAt(this.#start);
    const rightmost = innerWidth - this.element.offsetWidth;
    this.element.style.left = `${Math.max(0, Math.min(left, rightmost))}px`;
    this.element.style.top = `${bottom}px`;
  }

  /** @param {number} chosen */
  #choose(chosen) {
    this.#chosen = chosen;
    const options = [...this.element.children];
    for (const [at, option] of options.entries()) option.ariaSelected = String(at === chosen);
    options[chosen].scrollIntoView({ block: "nearest" });
    this.#box.input.setAttribute("aria-activedescendant", options[chosen].id);
  }

  #isTyped() {
    const typed = this.#box.text.slice(this.#start, this.#box.cursor);
    return typed.toLowerCase() === this.#suggestions[this.#chosen].text.toLowerCase();
  }

  /** @param {number} at */
  #accept(at) {
    this.#box.insert(this.#suggestions[at].text, { start: this.#start, end: this.#box.cursor });
  }

  #close() {
    this.#turn++;
    this.#suggestions = [];
    this.element.hidden = true;
    this.#box.input.removeAttribute("aria-activedescendant");
  }
}
