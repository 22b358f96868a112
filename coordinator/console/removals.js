// What filters and indexes kept from going further.

import { compact, counted, sum } from "./format.js";

/**
 * @param {Operator[]} operators A stage's, in pre-order.
 * @param {number} at
 */
export function removalsByOperator(operators, at) {
  const { skippedRows, skippedSplits, indexSkippedFiles } = operators[at];
  return describe(indexSkippedFiles, skippedSplits, skippedRows, filteredRows(operators, at));
}

/** @param {Stage} stage */
export function removalsByStage({ operators, tasks }) {
  // Tasks report while they run, and operators once they have ended.
  const skippedRows = Math.max(
    sum(tasks, (it) => it.skippedRows),
    sum(operators, (it) => it.skippedRows),
  );
  return describe(
    sum(operators, (it) => it.indexSkippedFiles),
    sum(operators, (it) => it.skippedSplits),
    skippedRows,
    sum([...operators.keys()], (at) => filteredRows(operators, at)),
  );
}

/**
 * @param {Operator[]} operators
 * @param {number} at
 */
function filteredRows(operators, at) {
  const [{ name, rows, filteredRows = 0 }, given] = [
    operators[at],
    operators[at + 1]?.rows ?? null,
  ];
  // A scan counts what it filters out. For a filter, that is what it was given less what it gave.
  const isFilter = name.includes("Filter") && rows !== null && given !== null;
  return isFilter ? Math.max(0, given - rows) : filteredRows;
}

/**
 * @param {number} files
 * @param {number} splits
 * @param {number} skippedRows
 * @param {number} filteredRows
 */
function describe(files, splits, skippedRows, filteredRows) {
  return [
    files > 0 && `Indexes skipped ${counted(files, "file", compact)}`,
    splits > 0 && `Dynamic filters skipped ${counted(splits, "split", compact)}`,
    skippedRows > 0 && `Dynamic filters removed ${counted(skippedRows, "row", compact)}`,
    filteredRows > 0 && `Filters removed ${counted(filteredRows, "row", compact)}`,
  ].filter((text) => text !== false);
}
