// A text area with clear letters over a coloured copy, so that the browser does all the editing.

import { ColouredCopy } from "./coloured-copy.js";
import { el, update } from "./dom.js";

export class CodeBox {
  input = el("textarea", {
    "aria-label": "SQL",
    placeholder: "SELECT …",
    wrap: "off",
    spellcheck: "false",
    autocapitalize: "off",
    autocomplete: "off",
  });
  /** Whether the present input event comes from `insert`, and not from a key. */
  isInserting = false;
  #copy = new ColouredCopy();
  #numbers = el("pre", { "aria-hidden": "true" });
  /** @type {Map<string, Mark[]>} */
  #marks = new Map();
  element = el(
    "div",
    "code-box",
    el("div", "gutter", this.#numbers),
    el("div", "code", this.#copy.element, this.input),
  );

  /** @param {string} text */
  constructor(text) {
    this.input.value = text;
    this.input.addEventListener("input", () => {
      this.#marks.clear();
      this.#paint();
    });
    this.input.addEventListener("scroll", () => this.align());
    this.input.addEventListener("keydown", (event) => this.#keepIndent(event));
    this.#paint();
  }

  get text() {
    return this.input.value;
  }

  get cursor() {
    return this.input.selectionEnd;
  }

  /** @returns {Span} */
  get selection() {
    return { start: this.input.selectionStart, end: this.input.selectionEnd };
  }

  /**
   * Underlines parts of the text until it changes.
   * @param {string} author Their earlier marks go.
   * @param {Mark[]} marks
   */
  mark(author, marks) {
    this.#marks.set(author, marks);
    this.#paint();
  }

  /** @param {Span} span */
  select({ start, end }) {
    this.input.focus();
    this.input.setSelectionRange(start, end);
    const [place, view] = [this.rectangleAt(start), this.input.getBoundingClientRect()];
    if (place.top < view.top || place.bottom > view.bottom) {
      this.input.scrollTop += place.top - view.top - view.height / 3;
    }
    if (place.left < view.left || place.right > view.right) {
      this.input.scrollLeft += place.left - view.left - view.width / 3;
    }
  }

  /** @param {string} text */
  insert(text, { start, end } = this.selection) {
    this.input.focus();
    this.input.setSelectionRange(start, end);
    this.isInserting = true;
    // It is deprecated, but nothing else keeps the history for undo.
    document.execCommand("insertText", false, text);
    this.isInserting = false;
  }

  /**
   * Where a character is in the window.
   * @param {number} offset
   */
  rectangleAt(offset) {
    return this.#copy.rectangleAt(offset);
  }

  /** Moves the copy to where the text area has scrolled. */
  align() {
    const { scrollLeft, scrollTop } = this.input;
    this.#copy.element.style.translate = `${-scrollLeft}px ${-scrollTop}px`;
    this.#numbers.style.translate = `0 ${-scrollTop}px`;
  }

  #paint() {
    this.#copy.draw(this.text, [...this.#marks.values()].flat());
    const length = this.#copy.lineCount;
    update(this.#numbers, Array.from({ length }, (_, at) => at + 1).join("\n"));
    this.align();
  }

  /** @param {KeyboardEvent} event */
  #keepIndent(event) {
    const { key, ctrlKey, metaKey, isComposing, defaultPrevented } = event;
    if (key !== "Enter" || ctrlKey || metaKey || isComposing || defaultPrevented) return;
    const before = this.text.slice(0, this.selection.start);
    const indent = /^[ \t]+/.exec(before.slice(before.lastIndexOf("\n") + 1));
    if (!indent) return;
    event.preventDefault();
    this.insert(`\n${indent[0]}`);
  }
}
