// Which tables were written from which, down to their columns.

import { getJson } from "./api.js";
import { el, update } from "./dom.js";
import { count, counted, sentenceCase, UNKNOWN } from "./format.js";
import { graph } from "./graph.js";
import { poll } from "./poll.js";
import { badge, empty, pageHead, panel, searchBox, table, time } from "./widgets.js";

const SIZES = { width: 186, gap: 52 };
const CARD_HEIGHT = 54;
const MAX_EDGES = 300;
const MAX_LISTED = 200;
const REFRESH_MILLIS = 30_000;

/** @param {AbortSignal} left */
export function lineagePage(left) {
  const [trouble, content] = [el("div"), el("div", "stack")];
  const search = searchBox("Search tables");
  /** @type {Lineage} */
  let lineage = { tables: [], edges: [], findings: [] };
  let chosen = "";

  /** @param {string} name */
  function choose(name) {
    chosen = name === chosen ? "" : name;
    draw();
  }

  function draw() {
    const { tables, edges, findings } = lineage;
    const wanted = search.value.trim().toLowerCase();
    const found = tables.filter(({ name }) => name.toLowerCase().includes(wanted));
    const names = found.map(({ name }) => name);
    const related = wanted ? edgesThrough(names, edges) : edges;
    const shown = related.slice(0, MAX_EDGES);
    const note =
      shown.length < related.length
        ? `${shown.length} of ${count(related.length)} links. Search to see the others`
        : "Choose a table to follow its columns";
    const none = empty(
      "No lineage",
      "A link appears when a statement writes one table from another.",
    );
    update(
      content,
      panel("Graph", note, shown.length > 0 ? drawing(shown, tables, chosen, choose) : none),
      el("div", "", chosen && columnsPanel(chosen, edges)),
      el("div", "", findings.length > 0 && panel("Warehouse health", "", findingTable(findings))),
      found.length > 0 && panel("Tables", counted(found.length, "table"), tableList(found)),
    );
  }

  poll(left, trouble, async () => {
    lineage = await getJson("/v1/lineage", left);
    draw();
    return REFRESH_MILLIS;
  });
  search.addEventListener("input", draw);
  return el("div", "page", pageHead("Lineage", search), trouble, content);
}

/**
 * The edges that lead to these tables or from them, however far.
 * @param {string[]} names
 * @param {LineageEdge[]} edges
 */
function edgesThrough(names, edges) {
  /**
   * @param {"from" | "to"} near
   * @param {"from" | "to"} far
   */
  function follow(near, far) {
    const [reached, byEnd] = [new Set(names), Map.groupBy(edges, (edge) => edge[near])];
    for (const name of reached) for (const edge of byEnd.get(name) ?? []) reached.add(edge[far]);
    return reached;
  }
  const [downstream, upstream] = [follow("from", "to"), follow("to", "from")];
  return edges.filter(({ from, to }) => downstream.has(from) || upstream.has(to));
}

/**
 * @param {LineageEdge[]} edges
 * @param {TableUse[]} tables
 * @param {string} chosen
 * @param {(name: string) => void} choose
 */
function drawing(edges, tables, chosen, choose) {
  /** @param {LineageEdge[]} some */
  const endsOf = (some) => new Set(some.flatMap(({ from, to }) => [from, to]));
  const lit = edgesThrough([chosen], edges);
  const litNames = endsOf(lit);
  const layers = new Map(tables.map(({ name, layer }) => [name, layer]));
  const nodes = [...endsOf(edges)].map((id) => {
    const [cut, layer] = [id.lastIndexOf("."), layers.get(id)];
    const attributes = {
      type: "button",
      class: `card ${lit.length > 0 && !litNames.has(id) ? "dimmed" : ""}`,
      title: id,
      "aria-label": id,
      "aria-pressed": String(id === chosen),
      onclick: () => choose(id),
    };
    const place = el("span", "line muted", id.slice(0, Math.max(0, cut)), layer && badge(layer));
    const card = el("button", attributes, place, el("strong", "line", id.slice(cut + 1)));
    return { id, height: CARD_HEIGHT, card };
  });
  const arrows = edges.map((edge) => ({ ...edge, className: lit.includes(edge) ? "lit" : "" }));
  return graph(nodes, arrows, SIZES);
}

/**
 * @param {string} name
 * @param {LineageEdge[]} edges
 */
function columnsPanel(name, edges) {
  const touching = edges.filter(({ from, to }) => from === name || to === name);
  const rows = touching
    .toSorted((a, b) => Number(b.to === name) - Number(a.to === name))
    .flatMap((edge) => edge.columns.map((column) => ({ edge, column })));
  /**
   * @param {string} owner
   * @param {string} column
   */
  const qualified = (owner, column) => el("code", "", el("span", "muted", `${owner}.`), column);
  /** @type {TableColumn<(typeof rows)[number]>[]} */
  const columns = [
    { title: "From", cell: ({ edge, column }) => qualified(edge.from, column.from) },
    {
      title: "How",
      cell: ({ column }) => (column.isCopy ? badge("Copied") : badge("Computed", "accent")),
    },
    { title: "To", cell: ({ edge, column }) => qualified(edge.to, column.to) },
  ];
  const none = empty("No columns", "No column's values are known to flow into or out of it.");
  return panel("Columns", name, rows.length > 0 ? table(columns, rows) : none);
}

/** @param {Lineage["findings"]} findings */
function findingTable(findings) {
  /** @param {string} kind */
  const label = (kind) => badge(sentenceCase(kind), kind === "longest_chain" ? "" : "wary");
  return table(
    [
      { title: "Finding", cell: (it) => label(it.finding) },
      { title: "Table", cell: (it) => el("code", "", it.table) },
      { title: "Detail", className: "wide", cell: (it) => it.detail },
    ],
    findings.slice(0, MAX_LISTED),
  );
}

/** @param {TableUse[]} tables */
function tableList(tables) {
  return table(
    [
      { title: "Table", className: "wide", cell: (it) => el("code", "", it.name) },
      { title: "Reads", className: "number", cell: (it) => count(it.reads) },
      { title: "Readers", className: "number", cell: (it) => count(it.readers) },
      { title: "Writes", className: "number", cell: (it) => count(it.writes) },
      { title: "Last read", cell: (it) => time(it.lastRead) },
      { title: "Last written", cell: (it) => time(it.lastWritten) },
      { title: "By", className: "narrow", cell: (it) => it.lastWriter ?? UNKNOWN },
    ],
    tables.toSorted((a, b) => b.reads - a.reads).slice(0, MAX_LISTED),
  );
}
