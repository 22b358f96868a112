// The coloured text under the editor's clear one. A key redraws only the lines that it changed.

import { el } from "./dom.js";
import { drawPiece, piecesOf } from "./highlight.js";

/** @import { Piece } from "./highlight.js" */

export class ColouredCopy {
  element = el("pre", { "aria-hidden": "true" });
  /** @type {string[]} For each line that is drawn, what tells it from others. */
  #keys = [];

  get lineCount() {
    return this.#keys.length;
  }

  /**
   * @param {string} text
   * @param {Mark[]} marks
   */
  draw(text, marks) {
    // The blank gives the end of the text a place.
    const lines = linesOf([...piecesOf(text, marks), [" ", ""]]);
    const [before, after] = [this.#keys, lines.map((line) => JSON.stringify(line))];
    const shorter = Math.min(before.length, after.length);
    let [head, tail] = [0, 0];
    while (head < shorter && before[head] === after[head]) head++;
    while (head + tail < shorter && before.at(-1 - tail) === after.at(-1 - tail)) tail++;

    const drawn = [...this.element.children];
    for (const line of drawn.slice(head, before.length - tail)) line.remove();
    const next = drawn[before.length - tail] ?? null;
    for (const line of lines.slice(head, after.length - tail)) {
      this.element.insertBefore(el("div", "", line.map(drawPiece)), next);
    }
    this.#keys = after;
  }

  /**
   * Where a character is in the window.
   * @param {number} offset
   */
  rectangleAt(offset) {
    const walker = document.createTreeWalker(this.element, NodeFilter.SHOW_TEXT);
    const range = document.createRange();
    for (let rest = offset; walker.nextNode(); ) {
      const length = walker.currentNode.nodeValue?.length ?? 0;
      if (rest < length) {
        range.setStart(walker.currentNode, rest);
        range.setEnd(walker.currentNode, rest + 1);
        break;
      }
      rest -= length;
    }
    return range.getBoundingClientRect();
  }
}

/**
 * Each keeps its line break, so that offsets stay those of the text.
 * @param {Piece[]} pieces
 */
function linesOf(pieces) {
  /** @type {Piece[][]} */
  const lines = [[]];
  for (const [text, className] of pieces) {
    for (const part of text.match(/[^\n]*\n|[^\n]+/g) ?? []) {
      lines[lines.length - 1].push([part, className]);
      if (part.endsWith("\n")) lines.push([]);
    }
  }
  return lines;
}
