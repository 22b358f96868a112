// The running and past queries of all coordinators.

import { cancelQuery, getJson, SOURCE } from "./api.js";
import { isListing } from "./catalog.js";
import { el, fill, update } from "./dom.js";
import { bytes, compact, counted, duration, UNKNOWN } from "./format.js";
import { highlight, sqlBlock } from "./highlight.js";
import { poll } from "./poll.js";
import {
  askToConfirm,
  button,
  empty,
  hasEnded,
  pageHead,
  panel,
  problem,
  searchBox,
  stateBadge,
  table,
  time,
} from "./widgets.js";

const SHOWN = 200;
const SHOWN_CHARACTERS = 200;
const BUSY_MILLIS = 1500;
const IDLE_MILLIS = 5000;

/** @type {Record<string, (query: QuerySummary) => boolean>} */
const STATES = {
  "All states": () => true,
  Running: ({ state }) => !hasEnded(state),
  Finished: ({ state }) => state === "FINISHED",
  Failed: ({ state }) => state === "FAILED",
};

/** @param {AbortSignal} left */
export function queriesPage(left) {
  const [trouble, refusal, content] = [el("div"), el("div"), el("div")];
  const search = searchBox("Search SQL, user or id");
  const options = Object.keys(STATES).map((name) => el("option", "", name));
  const states = el("select", { "aria-label": "State" }, options);
  const listings = el("input", { type: "checkbox" });
  const filters = [el("label", "", listings, "Show catalog look-ups"), states, search];
  const head = pageHead("Queries", filters);
  /** @type {QuerySummary[]} */
  let queries = [];
  /** @type {QuerySummary[]} */
  let past = [];
  /** @type {string | undefined} */
  let endedBefore;

  /** @param {QuerySummary} query */
  function isWanted(query) {
    const { queryId, user, source, errorCode } = query;
    const words = [query.query, queryId, user, source, errorCode].join(" ").toLowerCase();
    const isLookUp = source === SOURCE && isListing(query.query);
    const isFound = words.includes(search.value.trim().toLowerCase());
    return isFound && STATES[states.value](query) && (listings.checked || !isLookUp);
  }

  /** @param {QuerySummary} summary */
  async function cancel({ queryId, user, query }) {
    // The list may have moved under the pointer.
    const details = [el("p", "", `${queryId}, of ${user}`), sqlBlock(query)];
    if (!(await askToConfirm("Cancel this query?", details, "Cancel it"))) return;
    fill(refusal);
    cancelQuery(queryId).then(refresh, (error) => fill(refusal, problem(error)));
  }

  function draw() {
    const shown = queries.filter(isWanted).slice(0, SHOWN);
    const running = queries.filter(STATES.Running).length;
    const note = `${running} running · ${counted(shown.length, "statement")} shown`;
    const list =
      shown.length > 0
        ? table(columns(cancel), shown)
        : empty("No queries", "None that you may view has run, or none matches the filters.");
    update(content, panel("Across the cluster", note, list));
  }

  const refresh = poll(left, trouble, async () => {
    /** @type {QueryInfo[]} */
    const recent = await getJson("/v1/query", left);
    const ended = recent.filter(({ state }) => hasEnded(state)).map(({ queryId }) => queryId);
    // The history changes only when a query ends.
    if (ended.sort().join() !== endedBefore) {
      past = await getJson(`/v1/history?limit=${SHOWN}`, left);
      endedBefore = ended.join();
    }
    const byId = new Map([...recent.map(summaryOf), ...past].map((it) => [it.queryId, it]));
    queries = [...byId.values()].sort(
      (a, b) => Number(hasEnded(a.state)) - Number(hasEnded(b.state)) || b.created - a.created,
    );
    draw();
    return ended.length < recent.length ? BUSY_MILLIS : IDLE_MILLIS;
  });
  head.addEventListener("input", draw);
  return el("div", "page", head, trouble, refusal, content);
}

/**
 * @param {QueryInfo} info
 * @returns {QuerySummary}
 */
function summaryOf({ queryId, query, state, session, queryStats, errorCode, stats }) {
  return {
    queryId,
    query,
    state,
    user: session.user,
    source: session.source,
    created: Date.parse(queryStats.createTime),
    elapsedMicros: stats.elapsedTimeMillis * 1000,
    cpuMicros: stats.cpuTimeMillis * 1000,
    peakMemoryBytes: stats.peakMemoryBytes,
    inputRows: stats.processedRows,
    errorCode: errorCode?.name ?? null,
  };
}

/**
 * @param {(query: QuerySummary) => void} cancel
 * @returns {TableColumn<QuerySummary>[]}
 */
function columns(cancel) {
  return [
    { title: "State", cell: (it) => stateBadge(it.state, it.errorCode) },
    { title: "Statement", className: "wide", cell: statementCell },
    {
      title: "User",
      className: "narrow",
      cell: (it) => [it.user, el("small", "", it.source ?? UNKNOWN)],
    },
    { title: "Started", cell: (it) => time(it.created) },
    { title: "Elapsed", className: "number", cell: (it) => duration(it.elapsedMicros) },
    { title: "CPU", className: "number minor", cell: (it) => duration(it.cpuMicros) },
    { title: "Rows read", className: "number", cell: (it) => compact(it.inputRows) },
    { title: "Memory", className: "number minor", cell: (it) => bytes(it.peakMemoryBytes) },
    { title: "", cell: (it) => !hasEnded(it.state) && button("Cancel", () => cancel(it)) },
  ];
}

/** @param {QuerySummary} summary */
function statementCell({ queryId, query, coordinator, errorCode }) {
  // It is coloured first, since a line comment needs its line's end.
  const sql = highlight(query.trim().slice(0, SHOWN_CHARACTERS));
  const facts = [errorCode, queryId, coordinator && `on ${coordinator}`].filter(Boolean);
  const href = `#/queries/${encodeURIComponent(queryId)}`;
  return el(
    "a",
    { class: "statement", href },
    el("code", "", sql),
    el("small", "", facts.join(" · ")),
  );
}
