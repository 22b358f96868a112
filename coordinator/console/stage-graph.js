// A query's stages, with what each read, removed and passed on.

import { el } from "./dom.js";
import { bytes, compact, counted, duration, sum } from "./format.js";
import { graph } from "./graph.js";
import { operatorName, showOperatorsOf } from "./operator-table.js";
import { removalsByStage } from "./removals.js";
import { hasEnded } from "./widgets.js";

const SIZES = { width: 240, gap: 52 };
/** These are the heights that diagrams.css gives a card's parts. */
const [FRAME_HEIGHT, LINE_HEIGHT] = [46, 20];
const MAX_TABLES = 3;
/** These only move rows about, or have a line of their own. */
const ROUTINE = /Projection|Coalesce|Compact|Cooperative|Repartition|Broadcast|Preserving|Scan/;

/** @param {Profile} profile */
export function stageGraph({ stages, state }) {
  const nodes = stages.map((stage) => nodeOf(stage, !hasEnded(state)));
  const largest = Math.max(1, ...stages.map((stage) => outputOf(stage).size));
  const edges = stages.flatMap(({ number, inputs }) =>
    stages
      .filter((source) => inputs.includes(source.number))
      .map((source) => ({
        from: String(source.number),
        to: String(number),
        weight: outputOf(source).size / largest,
        className: !hasEnded(state) && isRunning(source) ? "flowing" : "",
      })),
  );
  return graph(nodes, edges, SIZES);
}

/**
 * @param {Stage} stage
 * @param {boolean} isLive
 * @returns {GraphNode}
 */
function nodeOf(stage, isLive) {
  const { number, tasks, operators } = stage;
  const scans = operators.filter(({ name }) => name.includes("Scan"));
  const tables = [...new Set(scans.map(({ detail }) => detail.split(", ")[0]))];
  const work = operators.filter((it) => it.inputStage === null && !ROUTINE.test(it.name));
  const steps = [...new Set(work.map(operatorName).reverse())].join(" → ");
  const [rowsIn, bytesIn] = [sum(tasks, (it) => it.inputRows), sum(tasks, (it) => it.inputBytes)];
  const lines = [
    ...tables.slice(0, MAX_TABLES).map((name) => line("table", name)),
    tables.length > MAX_TABLES && line("muted", `and ${tables.length - MAX_TABLES} more`),
    line("muted", steps || (number === 0 ? "Gathers the result" : "Passes rows on")),
    rowsIn > 0 && figure("Read", { rows: rowsIn, size: bytesIn }),
    figure("Out", outputOf(stage)),
    ...removalsByStage(stage).map((text) => line("removed", text)),
  ].filter(Boolean);
  const cpu = duration(sum(tasks, (it) => it.cpuMicros));
  const card = el(
    "button",
    {
      type: "button",
      class: `card stage ${isLive && isRunning(stage) ? "running" : ""}`,
      onclick: () => showOperatorsOf(number),
    },
    el(
      "span",
      "head",
      el("strong", "", `Stage ${number}`),
      el("span", "muted", `${counted(tasks.length, "task")} · ${cpu} CPU`),
    ),
    lines,
  );
  return { id: String(number), height: FRAME_HEIGHT + LINE_HEIGHT * lines.length, card };
}

/** @param {Stage} stage */
function outputOf({ tasks, operators: [top] }) {
  const rows = sum(tasks, (it) => it.outputRows) || (top?.rows ?? 0);
  const size = sum(tasks, (it) => it.outputBytes) || (top?.bytes ?? 0);
  return { rows, size };
}

/** @param {Stage} stage */
function isRunning({ tasks }) {
  return tasks.some(({ startMicros, endMicros }) => startMicros !== null && endMicros === null);
}

/**
 * @param {string} className
 * @param {string} text
 */
function line(className, text) {
  return el("span", { class: `line ${className}`, title: text }, text);
}

/**
 * @param {string} label
 * @param {{rows: number, size: number}} amount
 */
function figure(label, { rows, size }) {
  const text = `${counted(rows, "row", compact)} · ${bytes(size)}`;
  return el("span", "line figure", el("span", "muted", label), " ", text);
}
