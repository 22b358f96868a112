// SQL as coloured text.

import { el } from "./dom.js";
import { tokenize } from "./sql-tokens.js";

/** More would make typing slow. */
const MAX_COLOURED = 50_000;

/**
 * @param {string} sql
 * @param {Mark[]} [marks] To be underlined.
 * @returns {Child[]}
 */
export function highlight(sql, marks = []) {
  /** @type {Child[]} */
  const pieces = [];
  let done = 0;
  for (const { kind, text, start, end } of tokenize(sql.slice(0, MAX_COLOURED))) {
    const gap = sql.slice(done, start);
    const over = marks.filter((mark) => mark.start < end && start < mark.end);
    const mark = over.find(({ level }) => level === "block") ?? over[0];
    const underline = mark ? ` marked ${mark.level}` : "";
    const role = kind === "word" && sql[end] === "(" ? "function" : kind;
    pieces.push(mark && mark.start < start ? el("span", underline, gap) : gap);
    pieces.push(el("span", `sql-${role}${underline}`, text));
    done = end;
  }
  return [pieces, sql.slice(done)];
}

/** @param {string} sql */
export function sqlBlock(sql) {
  return el("pre", { class: "sql", tabindex: 0 }, highlight(sql));
}
