// What could be typed at the cursor.

import { childrenOf, functions, TABLE_DEPTH } from "./catalog.js";
import { nameOf, quoteName, statementAt } from "./sql-text.js";
import { KEYWORDS, RESERVED, tokenize } from "./sql-tokens.js";

/** @import { Session } from "./session.js" */
/** @typedef {{parts: string[], alias: string}} TableReference */

const BEFORE_TABLE = ["from", "join", "into", "update", "table", "describe", "analyze", "use"];
const AFTER_TABLES = ["select", "where", "group", "order", "having", "set", "values", "limit"];
const MAX_SUGGESTIONS = 50;

/**
 * @param {string} sql
 * @param {number} cursor
 * @param {Session} session
 * @param {boolean} isAsked Unless it is, there must be a letter or a dot before the cursor.
 * @returns {Promise<{start: number, suggestions: Suggestion[]} | null>}
 */
export async function suggest(sql, cursor, session, isAsked) {
  const { start: from = 0, end: to = 0 } = statementAt(sql, cursor) ?? {};
  const all = tokenize(sql).filter((it) => it.start >= from && it.start < Math.max(to, cursor));
  const current = all.find(({ start, end }) => start < cursor && cursor <= end);
  if (current && ["comment", "string", "number"].includes(current.kind)) return null;
  const word = isName(current) ? current : undefined;
  if (!word && current?.text !== "." && !isAsked) return null;

  const start = word?.start ?? cursor;
  const typed = word ? nameOf({ ...word, text: sql.slice(start, cursor) }) : "";
  const tokens = all.filter(({ kind }) => kind !== "comment");
  const before = tokens.filter(({ end }) => end <= start);
  const entries = await candidates(before, tokens, session);
  const matching = entries.filter(({ name }) => name.toLowerCase().startsWith(typed));
  const whole = matching.filter(({ name }) => name.toLowerCase() === typed);
  /** @type {Map<string, Suggestion>} */
  const distinct = new Map();
  for (const { name, type } of [...whole, ...matching]) {
    const text = type === "keyword" || type === "function" ? name : quoteName(name);
    if (!distinct.has(text)) distinct.set(text, { text, note: type });
  }
  return { start, suggestions: [...distinct.values()].slice(0, MAX_SUGGESTIONS) };
}

/**
 * @param {Token[]} before Those before the word that is being typed.
 * @param {Token[]} tokens The whole statement's.
 * @param {Session} session
 * @returns {Promise<CatalogEntry[]>}
 */
async function candidates(before, tokens, session) {
  /** @type {string[]} */
  const qualifier = [];
  let at = before.length;
  for (; before[at - 1]?.text === "." && isName(before[at - 2]); at -= 2) {
    qualifier.unshift(nameOf(before[at - 2]));
  }
  const places = tablePlaces(tokens);
  const homes = [[session.catalog, session.schema], [session.catalog], []].filter((home) =>
    home.every(Boolean),
  );
  /** @param {string[]} parts */
  const inside = async (parts) =>
    (await Promise.all(homes.map((home) => lookUp([...home, ...parts])))).flat();
  if (places.includes(at)) {
    return (await inside(qualifier)).filter(({ isColumn }) => !isColumn);
  }

  const tables = places.map((place) => tableReference(tokens, place));
  const named = tables.filter(({ alias }) => qualifier.length === 0 || alias === qualifier.at(-1));
  const found = await Promise.all(named.map(({ parts }) => inside(parts)));
  const columns = found.flat().filter(({ isColumn }) => isColumn);
  if (qualifier.length > 0) return named.length > 0 ? columns : inside(qualifier);
  const known = at === 0 ? [] : await functions().catch(() => []);
  return [
    ...columns,
    ...tables.filter(({ alias }) => alias).map(({ alias }) => ({ name: alias, type: "table" })),
    ...[...KEYWORDS].map((name) => ({ name, type: "keyword" })),
    ...known.map(({ name }) => ({ name, type: "function" })),
  ];
}

/**
 * What a dotted name holds. Each part must be listed in the one before, so a slip costs no query.
 * @param {string[]} parts
 * @returns {Promise<(CatalogEntry & {isColumn?: boolean})[]>}
 */
async function lookUp(parts) {
  let entries = await childrenOf([]).catch(() => []);
  // The catalogs of another data centre have dots in their names.
  const prefix = parts.map((part) => `${part}.`).join("");
  const remote = entries.filter(({ name }) => name.startsWith(prefix));
  if (remote.length > 0) {
    return remote.map(({ name, type }) => ({
      name: name.slice(prefix.length).split(".")[0],
      type,
    }));
  }
  const catalog = entries.findLast(({ name }) => prefix.startsWith(`${name}.`))?.name;
  if (!catalog) return [];
  const length = parts.findIndex((_, at) => parts.slice(0, at + 1).join(".") === catalog) + 1;
  const path = [catalog, ...parts.slice(length)];
  if (length === 0 || path.length > TABLE_DEPTH) return [];
  for (const [at, part] of path.entries()) {
    if (!entries.some(({ name }) => name === part)) return [];
    entries = await childrenOf(path.slice(0, at + 1)).catch(() => []);
  }
  return entries.map((entry) => ({ ...entry, isColumn: path.length === TABLE_DEPTH }));
}

/**
 * The indexes of the tokens at which a table's name may begin.
 * @param {Token[]} tokens
 */
function tablePlaces(tokens) {
  const places = [];
  /** For each open parenthesis, whether a comma there comes before a table. */
  const listsTables = [false];
  for (const [at, { kind, text }] of tokens.entries()) {
    const keyword = kind === "keyword" ? text.toLowerCase() : "";
    if (text === "(") listsTables.unshift(false);
    else if (text === ")" && listsTables.length > 1) listsTables.shift();
    else if (keyword === "from") listsTables[0] = true;
    else if (AFTER_TABLES.includes(keyword)) listsTables[0] = false;
    if (BEFORE_TABLE.includes(keyword) || (text === "," && listsTables[0])) places.push(at + 1);
  }
  return places;
}

/**
 * @param {Token[]} tokens
 * @param {number} place
 * @returns {TableReference}
 */
function tableReference(tokens, place) {
  const parts = [];
  let at = place;
  while (isName(tokens[at])) {
    parts.push(nameOf(tokens[at++]));
    if (tokens[at]?.text !== ".") break;
    at++;
  }
  if (tokens[at]?.text.toLowerCase() === "as") at++;
  const next = tokens[at];
  const isAlias = isName(next) && next.kind !== "keyword" && !RESERVED.has(next.text.toUpperCase());
  return { parts, alias: isAlias ? nameOf(next) : (parts.at(-1) ?? "") };
}

/** @param {Token | undefined} token */
function isName(token) {
  return ["word", "keyword", "quoted"].includes(token?.kind ?? "");
}
