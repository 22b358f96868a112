// Nodes, links to other data centres, and jobs.

import { getJson } from "./api.js";
import { el, update } from "./dom.js";
import { bytes, count, counted, duration, sentenceCase, sum, UNKNOWN } from "./format.js";
import { poll } from "./poll.js";
import {
  badge,
  empty,
  meter,
  pageHead,
  panel,
  problem,
  stateBadge,
  table,
  tiles,
  time,
} from "./widgets.js";

const REFRESH_MILLIS = 5000;

/** @type {TableColumn<ClusterNode>[]} */
const NODE_COLUMNS = [
  { title: "Node", cell: (it) => [el("strong", "", it.nodeId), el("small", "", it.uri)] },
  {
    title: "Role",
    cell: (it) => [
      it.active && badge("Active coordinator", "accent"),
      it.coordinator && !it.active && badge("Coordinator"),
      it.worker && badge("Worker"),
      it.leaving && badge("Leaving", "wary"),
    ],
  },
  { title: "Threads", className: "number", cell: (it) => count(it.threads) },
  { title: "Tasks", className: "number", cell: (it) => count(it.tasks) },
  { title: "Spilled", className: "number", cell: (it) => bytes(it.spillBytes) },
  {
    title: "Memory",
    className: "number",
    cell: ({ memoryBytes: used, memoryLimitBytes: limit }) => [
      `${bytes(used)} of ${bytes(limit)}`,
      meter(used / limit),
    ],
  },
];

/** @type {TableColumn<Link>[]} */
const LINK_COLUMNS = [
  { title: "Catalog", cell: (it) => el("strong", "", it.catalog) },
  {
    title: "State",
    cell: (it) => (it.reachable ? badge("Reachable", "good") : badge("Unreachable", "bad")),
  },
  { title: "", className: "wide", cell: (it) => el("small", "bad", it.error) },
  {
    title: "Round trip",
    className: "number",
    cell: (it) => duration(it.latencyMs && it.latencyMs * 1000),
  },
];

/** @type {TableColumn<Job>[]} */
const JOB_COLUMNS = [
  {
    title: "Job",
    className: "narrow",
    cell: (it) => [el("strong", "", it.name), el("small", "", `${kindOf(it)} · ${it.owner}`)],
  },
  { title: "State", cell: (it) => stateBadge(it.state) },
  {
    title: "Tables",
    className: "wide",
    cell: ({ source, target, definition, last_error: error, last_error_time: failed }) => [
      el("code", { title: definition }, source && source !== target && `${source} → `, target),
      error && el("small", "bad", "Last error, ", time(failed), `: ${error}`),
    ],
  },
  {
    title: "Lag",
    className: "number",
    cell: ({ lag_records: records, lag_ms: millis }) => [
      duration(millis && millis * 1000),
      records !== null && el("small", "", counted(records, "record")),
    ],
  },
  { title: "Rows written", className: "number", cell: (it) => count(it.written_rows) },
  { title: "Dead letters", className: "number", cell: (it) => count(it.dead_letters) },
  { title: "Last commit", className: "number", cell: (it) => time(it.last_commit) },
];

/** @param {AbortSignal} left */
export function clusterPage(left) {
  const [trouble, content] = [el("div"), el("div", "stack")];
  poll(left, trouble, async () => {
    update(content, report(await getJson("/v1/cluster", left)));
    return REFRESH_MILLIS;
  });
  return el("div", "page", pageHead("Cluster"), trouble, content);
}

/** @param {Cluster} cluster */
function report({ nodes, hasQuorum, links, jobs }) {
  const workers = nodes.filter(({ worker }) => worker);
  const memoryLimit = bytes(sum(nodes, (it) => it.memoryLimitBytes));
  const noLinks = empty("No links", "A catalog of the dc connector reads another data centre.");
  const noJobs = empty("No jobs", "CREATE JOB feeds an Iceberg table, or keeps it healthy.");
  return [
    el("div", "", !hasQuorum && problem("This coordinator cannot reach a majority of the others.")),
    tiles([
      ["Active coordinator", nodes.find(({ active }) => active)?.nodeId ?? UNKNOWN],
      ["Coordinators", count(nodes.filter(({ coordinator }) => coordinator).length)],
      [
        "Workers",
        count(workers.length),
        counted(
          sum(workers, (it) => it.threads),
          "thread",
        ),
      ],
      ["Tasks", count(sum(nodes, (it) => it.tasks))],
      ["Memory", bytes(sum(nodes, (it) => it.memoryBytes)), `of ${memoryLimit}`],
    ]),
    panel("Nodes", "", table(NODE_COLUMNS, nodes)),
    panel("Data-centre links", "", links.length > 0 ? table(LINK_COLUMNS, links) : noLinks),
    panel("Ingest and upkeep jobs", "", jobs.length > 0 ? table(JOB_COLUMNS, jobs) : noJobs),
  ];
}

/** @param {Job} job */
function kindOf({ kind }) {
  return kind === "MAINTAIN" ? "Upkeep" : sentenceCase(kind);
}
