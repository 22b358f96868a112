// Every operator of a query, as a tree under its stage.

import { el } from "./dom.js";
import { bytes, count, duration } from "./format.js";
import { removalsByOperator } from "./removals.js";
import { meter, table } from "./widgets.js";

/** @typedef {{stage: Stage, operator: Operator, at: number}} Row */

const INDENT_PIXELS = 14;
const MAX_INDENTS = 20;

/** @param {Stage[]} stages */
export function operatorTable(stages) {
  const rows = stages.flatMap((stage) =>
    stage.operators.map((operator, at) => ({ stage, operator, at })),
  );
  const mostCpu = Math.max(...rows.map(({ operator }) => operator.cpuMicros ?? 0));
  /** @type {TableColumn<Row>[]} */
  const columns = [
    {
      title: "Stage",
      cell: ({ stage: { number }, at }) =>
        at === 0 && el("strong", { id: `stage-${number}`, tabindex: -1 }, String(number)),
    },
    { title: "Operator", className: "wide", cell: description },
    { title: "Rows", className: "number", cell: ({ operator }) => count(operator.rows) },
    { title: "Bytes", className: "number", cell: ({ operator }) => bytes(operator.bytes) },
    { title: "Memory", className: "number", cell: ({ operator }) => bytes(operator.memoryBytes) },
    { title: "CPU", className: "number", cell: ({ operator }) => duration(operator.cpuMicros) },
    { title: "", cell: ({ operator }) => meter((operator.cpuMicros ?? 0) / mostCpu) },
  ];
  return el("div", "operators", table(columns, rows));
}

/** @param {number} stage */
export function showOperatorsOf(stage) {
  const first = document.getElementById(`stage-${stage}`);
  first?.scrollIntoView({ block: "center" });
  first?.focus();
}

/** @param {Operator} operator */
export function operatorName({ name }) {
  return name.replace(/Exec$/, "");
}

/** @param {Row} row */
function description({ stage, operator, at }) {
  const { depth, detail, notes, inputStage, spilledBytes } = operator;
  const summary = inputStage === null ? detail : `from stage ${inputStage}`;
  const indent = `${INDENT_PIXELS * Math.min(depth, MAX_INDENTS)}px`;
  return el(
    "div",
    { style: { "padding-left": indent } },
    el(
      "div",
      { class: "clipped", title: detail },
      el("strong", "", operatorName(operator)),
      " ",
      el("code", "muted", summary),
    ),
    notes.map((note) => el("small", "", note)),
    spilledBytes > 0 && el("small", "", `Spilled ${bytes(spilledBytes)}`),
    removalsByOperator(stage.operators, at).map((text) => el("small", "removed", text)),
  );
}
