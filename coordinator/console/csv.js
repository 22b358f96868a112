// A result as a CSV file (RFC 4180) in which a spreadsheet finds no formula.

import { el } from "./dom.js";
import { isNumeric, textOf } from "./values.js";

/** Some spreadsheets skip leading blanks, and some take the full-width signs too. */
const FORMULA = /^(?:[\t\r\n]|\s*[=+\-@＝＋－＠])/;
const NUMBER = /^-?\d+(\.\d+)?(e[+-]?\d+)?$/i;

/** @param {Result} result */
export function downloadCsv({ id, columns, rows }) {
  const numeric = columns.map(isNumeric);
  const records = [
    columns.map(({ name }) => textField(name)),
    ...rows.map((row) => row.map((value, at) => field(value, numeric[at]))),
  ];
  // Readers skip a blank line, which is what a lone NULL would be.
  const lines = records.map((fields) => `${fields.join(",") || '""'}\r\n`);
  const href = URL.createObjectURL(new Blob(lines, { type: "text/csv;charset=utf-8" }));
  el("a", { href, download: `${id}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * @param {Value} value
 * @param {boolean} isOfNumericColumn
 */
function field(value, isOfNumericColumn) {
  if (value === null) return "";
  const text = textOf(value);
  return isOfNumericColumn && NUMBER.test(text) ? text : textField(text);
}

/**
 * Text is always quoted, so that it stays one cell where a semicolon or a tab also separates.
 * @param {string} text
 */
function textField(text) {
  return `"${FORMULA.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
}
