// Runs one statement over Trino's protocol.

import { cancelQuery, Refusal, request } from "./api.js";
import { Session } from "./session.js";
import { parseExactly } from "./values.js";

const MAX_ROWS = 10_000;
const MAX_CHARACTERS = 50_000_000;
const PASSING_STATUSES = [0, 502, 503, 504];
const RETRY_MILLIS = [100, 500, 2000];

/**
 * A statement that fails gives a result with an `error`. Only a refused request throws.
 * @param {string} sql
 * @param {Session} session
 * @param {{cancel?: AbortSignal, onPage?: (result: Result) => void}} [options]
 * @returns {Promise<Result>}
 */
export async function runStatement(sql, session, { cancel, onPage } = {}) {
  const headers = session.headers();
  let response = await request("/v1/statement", { method: "POST", body: sql, headers });
  /** @type {Value[][]} */
  const rows = [];
  /** @type {Set<string>} */
  const warnings = new Set();
  /** @type {Column[]} */
  let columns = [];
  let characters = 0;
  for (;;) {
    session.follow(response.headers);
    const text = await response.text();
    /** @type {ResultPage} */
    const { data = [], ...page } = parseExactly(text);
    const room = characters < MAX_CHARACTERS ? MAX_ROWS - rows.length : 0;
    rows.push(...data.slice(0, room));
    if (data.length > 0) characters += text.length;
    for (const { message } of page.warnings) warnings.add(message);
    columns = page.columns ?? columns;
    const result = { ...page, columns, rows, warnings, isTruncated: data.length > room };
    if (!page.nextUri) return result;

    // Only the path is followed, so that a proxy's wrong headers cannot lead to another host.
    const next = new URL(page.nextUri).pathname;
    if (result.isTruncated) {
      await request(next, { method: "DELETE" }).catch(() => {});
      return result;
    }
    onPage?.(result);
    // The pages are still read, since they tell whether the statement ended first.
    if (cancel?.aborted) await cancelQuery(page.id).catch(() => {});
    response = await fetchPage(next);
  }
}

/**
 * For the console's own statements, which are no part of the editor's session.
 * @param {string} sql
 */
export async function rowsOf(sql) {
  const { error, rows } = await runStatement(sql, new Session());
  if (error) throw new Error(error.message);
  return rows;
}

/**
 * The latest page can be fetched again, from any coordinator.
 * @param {string} path
 */
async function fetchPage(path) {
  for (const pause of RETRY_MILLIS) {
    try {
      return await request(path);
    } catch (error) {
      if (!(error instanceof Refusal && PASSING_STATUSES.includes(error.status))) throw error;
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
  }
  return request(path);
}
