// The names that the user may see, asked for one level at a time and kept until `forget`.

import { quoteText } from "./sql-text.js";
import { rowsOf } from "./statement.js";

/** What a path of each length holds: the columns to read, their table, and those to filter by. */
const LEVELS = [
  ["table_cat, 'catalog'", "catalogs"],
  ["table_schem, 'schema'", "schemas", "table_catalog"],
  ["table_name, lower(table_type)", "tables", "table_cat", "table_schem"],
  ["column_name, type_name", "columns", "table_cat", "table_schem", "table_name"],
];
export const TABLE_DEPTH = LEVELS.length - 1;
const FUNCTIONS = "SHOW FUNCTIONS";
const RETRY_MILLIS = 10_000;

/** @type {Map<string, Promise<CatalogEntry[]>>} */
const listings = new Map();

/** @param {string[]} path Nothing, or a catalog, its schema and its table, as far as wanted. */
export function childrenOf(path) {
  const [columns, table, ...keys] = LEVELS[path.length];
  const conditions = keys.map((key, at) => `${key} = ${quoteText(path[at])}`);
  const where = keys.length > 0 ? ` WHERE ${conditions.join(" AND ")}` : "";
  const order = path.length === TABLE_DEPTH ? "ordinal_position" : "1";
  return list(`SELECT ${columns} FROM system.jdbc.${table}${where} ORDER BY ${order}`);
}

export function functions() {
  return list(FUNCTIONS);
}

export function forget() {
  listings.clear();
}

/** @param {string} sql */
export function isListing(sql) {
  const starts = LEVELS.map(([columns, table]) => `SELECT ${columns} FROM system.jdbc.${table} `);
  return sql === FUNCTIONS || starts.some((start) => sql.startsWith(start));
}

/** @param {string} sql */
function list(sql) {
  const known = listings.get(sql);
  if (known) return known;
  const listing = rowsOf(sql).then((rows) =>
    rows.map(([name, type]) => ({ name: String(name), type: String(type) })),
  );
  listings.set(sql, listing);
  // A failure is kept for a while, or each key that is typed would ask a source that is down.
  listing.catch(() => setTimeout(() => listings.delete(sql), RETRY_MILLIS));
  return listing;
}
