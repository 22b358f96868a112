// SQL as coloured text.

import { el } from "./dom.js";
import { tokenize } from "./sql-tokens.js";

/** @typedef {[text: string, className: string]} Piece */

/** More would make typing slow. */
const MAX_COLOURED = 50_000;

/**
 * Together they have all of the text.
 * @param {string} sql
 * @param {Mark[]} [marks] To be underlined.
 */
export function piecesOf(sql, marks = []) {
  /** @type {Piece[]} */
  const pieces = [];
  let done = 0;
  for (const { kind, text, start, end } of tokenize(sql.slice(0, MAX_COLOURED))) {
    const over = marks.filter((mark) => mark.start < end && start < mark.end);
    const mark = over.find(({ level }) => level === "block") ?? over[0];
    const underline = mark ? ` marked ${mark.level}` : "";
    const role = kind === "word" && sql[end] === "(" ? "function" : kind;
    pieces.push([sql.slice(done, start), mark && mark.start < start ? underline : ""]);
    pieces.push([text, `sql-${role}${underline}`]);
    done = end;
  }
  pieces.push([sql.slice(done), ""]);
  return pieces;
}

/** @param {Piece} piece */
export function drawPiece([text, className]) {
  return className && text ? el("span", className, text) : text;
}

/** @param {string} sql */
export function highlight(sql) {
  return piecesOf(sql).map(drawPiece);
}

/** @param {string} sql */
export function sqlBlock(sql) {
  return el("pre", { class: "sql", tabindex: 0 }, highlight(sql));
}
