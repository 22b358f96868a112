// A quick bar or line chart of a result.

import { el, fill, svg } from "./dom.js";
import { compact, count, ticks } from "./format.js";
import { isNumeric, textOf } from "./values.js";
import { empty } from "./widgets.js";

const MAX_POINTS = { Bars: 100, Line: 2000 };
const MARGIN = { top: 12, right: 24, bottom: 30, left: 64 };
const CHARACTER_WIDTH = 7;
const MAX_LABEL_CHARACTERS = 18;
const SLANTED_LABEL_WIDTH = 22;

/** @typedef {{label: string, value: number, text: string}} Point */

/** @param {Result} result */
export function chart({ columns, rows }) {
  const numeric = [...columns.keys()].filter((at) => isNumeric(columns[at]));
  if (numeric.length === 0) return empty("Nothing to chart", "A chart needs a column of numbers.");
  const names = columns.map(({ name }) => name);
  const kind = choice("Kind", Object.keys(MAX_POINTS));
  const across = choice("Labels", names);
  const up = choice(
    "Values",
    numeric.map((at) => names[at]),
  );
  across.selectedIndex = Math.max(
    0,
    columns.findIndex((column) => !isNumeric(column)),
  );
  up.selectedIndex = numeric.length - 1;
  if (/^(date|time)/.test(columns[across.selectedIndex].type)) kind.value = "Line";
  const [note, plot] = [el("span", "muted"), el("div", "plot")];

  function draw() {
    const shape = kind.value === "Line" ? "Line" : "Bars";
    const points = rows.slice(0, MAX_POINTS[shape]).map((row) => {
      const [label, value] = [row[across.selectedIndex], row[numeric[up.selectedIndex]]];
      return { label: textOf(label ?? "NULL"), value: Number(value ?? NaN), text: textOf(value) };
    });
    fill(note, points.length < rows.length && `The first ${count(points.length)} rows`);
    const title = `${up.value} by ${across.value}`;
    fill(plot, plot.clientWidth > 0 && drawing(shape, points, title, plot));
  }

  const labelled = [kind, across, up].map((it) => el("label", "", it.ariaLabel, it));
  const controls = el("div", "controls", labelled, note);
  controls.addEventListener("change", draw);
  new ResizeObserver(draw).observe(plot);
  return el("div", "chart", controls, plot);
}

/**
 * @param {string} label
 * @param {string[]} options
 */
function choice(label, options) {
  const items = options.map((option) => el("option", "", option));
  return el("select", { "aria-label": label }, items);
}

/**
 * @param {"Bars" | "Line"} shape
 * @param {Point[]} points
 * @param {string} title
 * @param {HTMLElement} frame
 */
function drawing(shape, points, title, { clientWidth: width, clientHeight: height }) {
  const placed = [...points.entries()].filter(([, { value }]) => Number.isFinite(value));
  const values = placed.map(([, { value }]) => value);
  const levels = ticks(Math.min(0, ...values), Math.max(0, ...values));
  const [least, most] = [levels[0], levels[levels.length - 1]];
  const right = width - MARGIN.right;
  const step = (right - MARGIN.left) / points.length;
  const labels = points.map(({ label }) =>
    label.length > MAX_LABEL_CHARACTERS ? `${label.slice(0, MAX_LABEL_CHARACTERS - 1)}…` : label,
  );
  const widest = CHARACTER_WIDTH * (Math.max(...labels.map(({ length }) => length)) + 1);
  const isSlanted = shape === "Bars" && widest > step;
  const floor = height - (isSlanted ? 16 + widest / 2 : MARGIN.bottom);
  /** @param {number} at */
  const x = (at) => MARGIN.left + step * (at + 0.5);
  /** @param {number} value */
  const y = (value) => floor - ((value - least) / (most - least)) * (floor - MARGIN.top);

  const rules = levels.map((level) => [
    svg("path", { class: "rule", d: `M${MARGIN.left} ${y(level)}H${right}` }),
    svg("text", { class: "level", x: MARGIN.left - 8, y: y(level) + 4 }, compact(level)),
  ]);
  const thickness = Math.min(72, step * 0.7);
  const marks = placed.map(([at, { label, value, text }]) => {
    const tip = svg("title", "", `${label}: ${text}`);
    if (shape === "Line") {
      return svg("circle", { class: "dot", cx: x(at), cy: y(value), r: step > 8 ? 3.5 : 1 }, tip);
    }
    const corner = { x: x(at) - thickness / 2, y: Math.min(y(0), y(value)), rx: 3 };
    const size = { width: thickness, height: Math.abs(y(value) - y(0)) };
    return svg("rect", { class: "bar", ...corner, ...size }, tip);
  });
  const course = placed.map(([at, { value }]) => `${x(at)},${y(value)}`).join(" ");
  const line = shape === "Line" && svg("polyline", { class: "line", points: course });

  const stride = Math.ceil((isSlanted ? SLANTED_LABEL_WIDTH : widest) / step);
  const captions = labels.map((label, at) => {
    const place = `translate(${x(at)} ${floor + 16})`;
    const slant = { class: "slanted", transform: `${place} rotate(-30)` };
    return at % stride === 0 && svg("text", isSlanted ? slant : { transform: place }, label);
  });
  const attributes = { width, height, role: "img", "aria-label": title };
  return svg("svg", attributes, rules, line, marks, captions);
}
