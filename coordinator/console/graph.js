// Draws cards, and the arrows between them.

import { el, svg } from "./dom.js";
import { layOut } from "./graph-layout.js";

/** @import { Slot } from "./graph-layout.js" */
/** @typedef {{width: number, gap: number}} Sizes Of a column, and between two. */

const ARROW = 7;
/** A wide graph shrinks this far to fit the window, and then scrolls. */
const LEAST_ZOOM = 0.75;
const PAGE_MARGINS = 70;
const CANVAS_MARGINS = 44;

/**
 * @param {GraphNode[]} nodes
 * @param {GraphEdge[]} edges
 * @param {Sizes} sizes
 */
export function graph(nodes, edges, sizes) {
  const { slots, routes, height } = layOut(nodes, edges);
  const pitch = sizes.width + sizes.gap;
  const width = pitch * (Math.max(...slots.map(({ column }) => column)) + 1) - sizes.gap;
  for (const [at, { card, height }] of nodes.entries()) {
    card.style.left = `${slots[at].column * pitch}px`;
    card.style.top = `${Math.round(slots[at].y - height / 2)}px`;
    card.style.width = `${sizes.width}px`;
    card.style.height = `${height}px`;
  }
  const arrows = edges.map((edge, at) => arrow(edge, routes[at], sizes));
  const fit = (innerWidth - PAGE_MARGINS) / (width + CANVAS_MARGINS);
  const zoom = Math.max(LEAST_ZOOM, Math.min(1, fit)).toFixed(2);
  const canvas = el(
    "div",
    { class: "canvas", style: { width: `${width}px`, height: `${height}px`, zoom } },
    svg("svg", { width, height, "aria-hidden": "true" }, arrows),
    nodes.map(({ card }) => card),
  );
  return el("div", "graph", canvas);
}

/**
 * @param {GraphEdge} edge
 * @param {Slot[]} route
 * @param {Sizes} sizes
 */
function arrow({ weight = 0, className = "" }, route, { width, gap }) {
  const [from, to] = [route[0], route[route.length - 1]];
  /** @param {Slot} slot */
  const left = ({ column }) => column * (width + gap);
  const start = left(from) + width;
  let course;
  let head;
  if (from.column < to.column) {
    const legs = route.slice(1).map((slot, at) => {
      const [bend, end] = [left(slot) - gap / 2, left(slot) + (slot === to ? -ARROW : width)];
      return `C${bend} ${route[at].y} ${bend} ${slot.y} ${left(slot) - ARROW} ${slot.y}H${end}`;
    });
    course = `M${start} ${from.y}${legs.join("")}`;
    head = `M${left(to)} ${to.y}l${-ARROW} -5v10z`;
  } else {
    // An edge that closes a cycle arches over the cards.
    const [x1, y1] = [left(from) + width * 0.6, from.y - from.height / 2];
    const [x2, y2] = [left(to) + width * 0.4, to.y - to.height / 2];
    const peak = Math.min(y1, y2) - 24;
    course = `M${x1} ${y1}C${x1} ${peak} ${x2} ${peak} ${x2} ${y2 - ARROW}`;
    head = `M${x2} ${y2}l-5 ${-ARROW}h10z`;
  }
  return svg(
    "g",
    `edge ${className}`,
    svg("path", { class: "course", d: course, "stroke-width": 1.5 + 3 * weight }),
    svg("path", { class: "head", d: head }),
  );
}
