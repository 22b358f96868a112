// The shapes that the modules share. openapi.json describes those that come from the server.

type Child = Node | string | false | null | undefined | Child[];

interface Attributes {
  onclick?: (event: MouseEvent) => void;
  style?: Record<string, string>;
  [name: string]: unknown;
}

/** Offsets into a text, in UTF-16 units. The end is just past the last one. */
interface Span {
  start: number;
  end: number;
}

interface Token extends Span {
  kind: "comment" | "string" | "quoted" | "number" | "keyword" | "word" | "symbol";
  text: string;
}

interface Mark extends Span {
  level: "warn" | "block";
}

interface Suggestion {
  text: string;
  note: string;
}

/** A catalog, a schema, a table or a column. */
interface CatalogEntry {
  name: string;
  type: string;
}

interface Identity {
  user: string;
  signedIn: boolean;
  nodeId: string;
  version: string;
  environment: string;
}

type Value = null | boolean | number | bigint | string | Value[] | { [key: string]: Value };

interface Column {
  name: string;
  type: string;
}

interface Stats {
  state: string;
  totalSplits: number;
  completedSplits: number;
  elapsedTimeMillis: number;
  cpuTimeMillis: number;
  processedRows: number;
  physicalInputBytes: number;
  peakMemoryBytes: number;
}

interface Failure {
  message: string;
  errorName: string;
  errorLocation?: { lineNumber: number; columnNumber: number };
}

interface ResultPage {
  id: string;
  nextUri?: string;
  columns?: Column[];
  data?: Value[][];
  stats: Stats;
  error?: Failure;
  updateType?: string;
  updateCount?: number;
  warnings: { message: string }[];
}

/** The pages of a statement so far. */
interface Result extends Omit<ResultPage, "data" | "warnings"> {
  columns: Column[];
  rows: Value[][];
  warnings: Set<string>;
  isTruncated: boolean;
}

interface Finding {
  rule: string;
  level: "warn" | "block";
  line: number;
  column: number;
  endLine: number;
  endColumn: number;
  message: string;
  fix: string;
}

interface CheckReport {
  findings: Finding[];
  statements: {
    line: number;
    cost: null | {
      rows: number | null;
      bytes: number | null;
      price: number | null;
      currency: string | null;
    };
  }[];
}

interface QueryInfo {
  queryId: string;
  state: string;
  query: string;
  session: { user: string; source: string | null };
  queryStats: { createTime: string };
  errorCode: { name: string } | null;
  stats: Stats;
}

interface QuerySummary {
  queryId: string;
  query: string;
  state: string;
  user: string;
  source: string | null;
  coordinator?: string;
  created: number;
  elapsedMicros: number;
  cpuMicros: number;
  peakMemoryBytes: number;
  inputRows: number;
  errorCode: string | null;
}

interface Profile extends QuerySummary {
  catalog: string | null;
  schema: string | null;
  spilledBytes: number;
  physicalInputBytes: number;
  outputRows: number;
  errorMessage: string | null;
  tuning: string[];
  phases: { name: string; startMicros: number; durationMicros: number }[];
  stages: Stage[];
}

interface Stage {
  number: number;
  inputs: number[];
  tasks: Task[];
  operators: Operator[];
}

interface Task {
  node: string;
  index: number;
  startMicros: number | null;
  endMicros: number | null;
  cpuMicros: number;
  inputRows: number;
  inputBytes: number;
  outputRows: number;
  outputBytes: number;
  skippedRows: number;
}

interface Operator {
  depth: number;
  name: string;
  detail: string;
  notes: string[];
  inputStage: number | null;
  rows: number | null;
  bytes: number | null;
  cpuMicros: number | null;
  memoryBytes: number | null;
  spilledBytes: number;
  skippedRows: number;
  skippedSplits: number;
  filteredRows?: number;
  indexSkippedFiles: number;
}

interface ClusterNode {
  nodeId: string;
  uri: string | null;
  coordinator: boolean;
  worker: boolean;
  active: boolean;
  leaving: boolean;
  threads: number;
  tasks: number;
  memoryBytes: number;
  memoryLimitBytes: number;
  spillBytes: number;
}

interface Link {
  catalog: string;
  reachable: boolean;
  latencyMs: number | null;
  error: string | null;
}

interface Job {
  name: string;
  kind: string;
  source: string | null;
  target: string;
  owner: string;
  definition: string;
  state: string;
  lag_records: number | null;
  lag_ms: number | null;
  written_rows: number | null;
  dead_letters: number | null;
  last_commit: number | null;
  last_error: string | null;
  last_error_time: number | null;
}

interface Cluster {
  nodes: ClusterNode[];
  hasQuorum: boolean;
  links: Link[];
  jobs: Job[];
}

interface TableUse {
  name: string;
  layer: string | null;
  reads: number;
  readers: number;
  writes: number;
  lastRead: number | null;
  lastWritten: number | null;
  lastWriter: string | null;
}

interface LineageEdge {
  from: string;
  to: string;
  columns: { from: string; to: string; isCopy: boolean }[];
}

interface Lineage {
  tables: TableUse[];
  edges: LineageEdge[];
  findings: { finding: string; table: string; detail: string }[];
}

interface Proposal {
  id: number;
  kind: string;
  state: string;
  target: string;
  owner: string;
  standard: string;
  evidence: string;
  savingMs: number | null;
  statement: string;
  outcome: string | null;
  approver: string | null;
  created: number;
  applyAfter: number | null;
}

interface GraphNode {
  id: string;
  height: number;
  card: HTMLElement;
}

interface GraphEdge {
  from: string;
  to: string;
  /** From 0 to 1, for its thickness. */
  weight?: number;
  className?: string;
}

interface TableColumn<Row> {
  title: string;
  cell: (row: Row) => Child;
  className?: string;
}
