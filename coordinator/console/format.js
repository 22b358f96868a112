// Figures as people read them.

export const UNKNOWN = "–";

const exact = new Intl.NumberFormat("en");
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const moment = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** @param {number | null} number */
export function count(number) {
  return number === null ? UNKNOWN : exact.format(number);
}

/** @param {number} number */
export function compact(number) {
  return short.format(number);
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function counted(number, noun, spell = /** @type {(number: number) => string} */ (count)) {
  return `${spell(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {number | null} size */
export function bytes(size) {
  if (size === null) return UNKNOWN;
  const units = ["B", "KB", "MB", "GB", "TB", "PB"];
  const power = units.findIndex((unit, at) => size < 1024 ** (at + 1) || unit === "PB");
  return `${rounded.format(size / 1024 ** power)} ${units[power]}`;
}

/** @param {number | null} micros */
export function duration(micros) {
  if (micros === null) return UNKNOWN;
  if (micros === 0) return "0 ms";
  if (micros < 1e3) return `${rounded.format(micros)} µs`;
  if (micros < 1e6) return `${rounded.format(micros / 1e3)} ms`;
  if (micros < 120e6) return `${rounded.format(micros / 1e6)} s`;
  if (micros < 7200e6) return `${rounded.format(micros / 60e6)} min`;
  return `${rounded.format(micros / 3600e6)} h`;
}

/** @param {number} epochMillis */
export function dateTime(epochMillis) {
  return moment.format(epochMillis);
}

/** @param {number} epochMillis */
export function ago(epochMillis) {
  const minutes = Math.floor((Date.now() - epochMillis) / 60e3);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 48 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return `${Math.floor(minutes / (24 * 60))} days ago`;
}

/** @param {string} name Such as `ROLLED_BACK`. */
export function sentenceCase(name) {
  return name.charAt(0).toUpperCase() + name.slice(1).toLowerCase().replaceAll("_", " ");
}

/**
 * Round values for an axis, from at or below `least` to at or above `most`.
 * @param {number} least
 * @param {number} most
 */
export function ticks(least, most, wanted = 5) {
  const rough = most / wanted - least / wanted || 1;
  const magnitude = 10 ** Math.floor(Math.log10(rough));
  const step = magnitude * ([1, 2, 5].find((it) => it * magnitude >= rough) ?? 10);
  const first = Math.floor(least / step);
  const length = Math.max(2, Math.ceil(most / step) - first + 1);
  return Array.from({ length }, (_, at) => (first + at) * step);
}

/**
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => number | null} figure
 */
export function sum(items, figure) {
  return items.reduce((total, item) => total + (figure(item) ?? 0), 0);
}
