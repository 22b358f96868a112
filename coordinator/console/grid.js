// A result's rows. More are drawn as the reader nears the end of those that are.

import { el } from "./dom.js";
import { isNumeric, textOf } from "./values.js";

const CELLS_AT_A_TIME = 3000;
/** The CSV file has the rest. */
const MAX_CELL_CHARACTERS = 2000;

/** @param {Result} result */
export function grid({ columns, rows }) {
  const classes = columns.map((column) => (isNumeric(column) ? "number" : ""));
  const titles = columns.map(({ name, type }, at) =>
    el("th", { scope: "col", class: classes[at] }, name, el("small", { title: type }, type)),
  );
  const body = el("tbody");
  const head = el("thead", "", el("tr", "", el("td"), titles));
  const element = el("div", { class: "grid", tabindex: 0 }, el("table", "", head, body));
  const batch = Math.max(100, Math.floor(CELLS_AT_A_TIME / columns.length));

  function drawMore() {
    const drawn = body.rows.length;
    for (const [at, row] of rows.slice(drawn, drawn + batch).entries()) {
      const cells = row.map((value, column) => cell(value, classes[column]));
      body.append(el("tr", "", el("th", { scope: "row" }, String(drawn + at + 1)), cells));
    }
  }

  element.addEventListener("scroll", () => {
    if (element.scrollTop + 2 * element.clientHeight > element.scrollHeight) drawMore();
  });
  drawMore();
  return element;
}

/**
 * @param {Value} value
 * @param {string} className
 */
function cell(value, className) {
  if (value === null) return el("td", `null ${className}`, "NULL");
  const whole = textOf(value);
  const isCut = whole.length > MAX_CELL_CHARACTERS;
  const text = isCut ? `${whole.slice(0, MAX_CELL_CHARACTERS)}…` : whole;
  return el("td", { class: className || null, title: text.length > 40 && text }, text);
}
