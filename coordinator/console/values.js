// The values of a result, with no digit lost.

/**
 * As `JSON.parse`, but an integer that a double cannot hold becomes a bigint.
 * @param {string} json
 */
export function parseExactly(json) {
  // A reviver makes parsing several times slower, and most pages need none.
  return JSON.parse(json, /[^.\d]\d{16}/.test(json) ? keepDigits : undefined);
}

/**
 * @param {string} _key
 * @param {unknown} value
 * @param {{source: string}} [context]
 */
function keepDigits(_key, value, context) {
  if (!Number.isInteger(value) || Number.isSafeInteger(value)) return value;
  if (!context) throw new Error("This browser is too old to read numbers above 2^53 exactly.");
  return /^-?\d+$/.test(context.source) ? BigInt(context.source) : value;
}

/** @param {Column} column */
export function isNumeric({ type }) {
  return /^(tinyint|smallint|integer|bigint|real|double|decimal)\b/.test(type);
}

/**
 * Arrays, maps and rows are given as JSON.
 * @param {Value} value
 * @returns {string}
 */
export function textOf(value) {
  /** @param {Value} inner */
  const nested = (inner) => (typeof inner === "string" ? JSON.stringify(inner) : textOf(inner));
  if (Array.isArray(value)) return `[${value.map(nested).join(", ")}]`;
  if (value === null || typeof value !== "object") return String(value);
  const entries = Object.entries(value).map(([key, inner]) => `${nested(key)}: ${nested(inner)}`);
  return `{${entries.join(", ")}}`;
}
