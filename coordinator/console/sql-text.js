// Statements, positions and names in SQL text.

import { RESERVED, tokenize } from "./sql-tokens.js";

/**
 * Each has the comments before it, which may suppress warnings, and lacks its semicolon.
 * @param {string} sql
 * @returns {Span[]}
 */
export function splitStatements(sql) {
  /** @type {Token[][]} */
  const groups = [[]];
  for (const token of tokenize(sql)) {
    if (token.text === ";") groups.push([]);
    else groups[groups.length - 1].push(token);
  }
  return groups
    .filter((tokens) => tokens.some(({ kind }) => kind !== "comment"))
    .map((tokens) => ({ start: tokens[0].start, end: tokens[tokens.length - 1].end }));
}

/**
 * The statement around the cursor, or else the one before it, or else the first.
 * @param {string} sql
 * @param {number} cursor
 * @returns {Span | undefined}
 */
export function statementAt(sql, cursor) {
  const statements = splitStatements(sql);
  /** Someone who has just typed a semicolon, or a comment after it, means the statement before. */
  const beginnings = statements.map(({ start }, at) => {
    const trailing = /^\s*;[ \t]*(?:--.*)?/.exec(sql.slice(statements[at - 1]?.end ?? sql.length));
    return trailing ? Math.max(start, statements[at - 1].end + trailing[0].length + 1) : start;
  });
  return statements.findLast((_, at) => beginnings[at] <= cursor) ?? statements[0];
}

/**
 * The server counts lines and columns from 1, and a column is a code point.
 * @param {string} text
 * @param {number} line
 * @param {number} column
 */
export function offsetOf(text, line, column) {
  const lines = text.split("\n", line);
  const before = [...(lines.pop() ?? "")].slice(0, column - 1).join("");
  return [...lines, before].join("\n").length;
}

/**
 * @param {string} text
 * @param {number} offset
 */
export function positionOf(text, offset) {
  const lines = text.slice(0, offset).split("\n");
  return { line: lines.length, column: [...lines[lines.length - 1]].length + 1 };
}

/**
 * The token at an offset, or the last one if the text ends there.
 * @param {string} sql
 * @param {number} offset
 * @returns {Span}
 */
export function tokenAt(sql, offset) {
  const tokens = tokenize(sql);
  return tokens.find(({ end }) => end > offset) ?? tokens.at(-1) ?? { start: 0, end: 0 };
}

/** @param {string} name */
export function quoteName(name) {
  const isPlain = /^[a-z_][a-z\d_]*$/.test(name) && !RESERVED.has(name.toUpperCase());
  return isPlain ? name : `"${name.replaceAll('"', '""')}"`;
}

/** @param {string} text */
export function quoteText(text) {
  return `'${text.replaceAll("'", "''")}'`;
}

/** @param {Token} token */
export function nameOf({ kind, text }) {
  const name = kind === "quoted" ? text.replace(/^"|"$/g, "").replaceAll('""', '"') : text;
  return name.toLowerCase();
}
