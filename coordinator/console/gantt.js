// A query's phases and tasks on one axis of time.

import { el } from "./dom.js";
import { compact, counted, duration, sentenceCase, ticks } from "./format.js";
import { hasEnded } from "./widgets.js";

/** @typedef {{start: number, end: number, tip: string, isOpen?: boolean}} Bar */
/** @typedef {{label: string, kind: string, bars: Bar[]}} Lane */

const PHASES = new Map([
  ["analysis", "Parse and analyse"],
  ["check", "Pre-check"],
  ["memory", "Wait for memory"],
  ["delivery", "Deliver to the last page"],
]);
/** With more tasks than this, those of a stage share a lane. */
const MAX_TASK_LANES = 40;

/** @param {Profile} profile */
export function gantt(profile) {
  const phases = phaseLanes(profile);
  const after = phases.findIndex(({ kind }) => kind === "execution") + 1 || phases.length;
  const lanes = [...phases.slice(0, after), ...taskLanes(profile), ...phases.slice(after)];
  const ends = lanes.flatMap(({ bars }) => bars.map(({ end }) => end));
  const total = Math.max(1, profile.elapsedMicros, ...ends);
  /** @param {number} micros */
  const share = (micros) => `${((100 * micros) / total).toFixed(3)}%`;
  const marks = ticks(0, total, 8)
    .filter((micros) => micros <= total)
    .map((micros) => el("span", { style: { left: share(micros) } }, duration(micros)));

  const rows = lanes.map(({ label, kind, bars }) => {
    const drawn = bars.map(({ start, end, tip, isOpen }) => {
      const style = { left: share(start), width: share(end - start) };
      return el("span", { class: isOpen ? "bar open" : "bar", style, title: tip });
    });
    return el(
      "li",
      `lane ${kind}`,
      el("span", { class: "label", title: label }, label),
      el("span", "track", drawn),
      el("span", "number", bars.length > 0 ? duration(covered(bars)) : "not started"),
    );
  });
  return el(
    "div",
    "gantt",
    el("div", { class: "axis", "aria-hidden": "true" }, marks),
    el("ol", "", rows),
  );
}

/**
 * @param {Profile} profile
 * @returns {Lane[]}
 */
function phaseLanes({ phases: recorded, state, elapsedMicros }) {
  // A client that keeps up has the last page as execution ends, and so no phase of delivery.
  const isPrompt = state === "FINISHED" && !recorded.some(({ name }) => name === "delivery");
  const instant = { name: "delivery", startMicros: elapsedMicros, durationMicros: 0 };
  const phases = isPrompt ? [...recorded, instant] : recorded;
  // A phase comes again after a retry.
  return [...new Set(phases.map(({ name }) => name))].map((kind) => ({
    label: PHASES.get(kind) ?? sentenceCase(kind),
    kind,
    bars: phases
      .filter(({ name }) => name === kind)
      .map(({ startMicros: start, durationMicros: length }) => ({
        start,
        end: start + length,
        tip: `${duration(length)}, from ${duration(start)}`,
      })),
  }));
}

/**
 * @param {Profile} profile
 * @returns {Lane[]}
 */
function taskLanes({ stages, state, elapsedMicros }) {
  /**
   * @param {Task} task
   * @returns {Bar[]}
   */
  function barsOf({ node, startMicros: start, endMicros, cpuMicros, outputRows }) {
    if (start === null) return [];
    const tip = `${node}: ${duration(cpuMicros)} CPU, ${counted(outputRows, "row", compact)} out`;
    const isOpen = endMicros === null && !hasEnded(state);
    return [{ start, end: Math.max(start, endMicros ?? elapsedMicros), tip, isOpen }];
  }
  const areMany = stages.flatMap(({ tasks }) => tasks).length > MAX_TASK_LANES;
  // Stages are numbered from the sources on, but for the top one.
  const ordered = stages.toSorted((a, b) => (a.number || Infinity) - (b.number || Infinity));
  return ordered.flatMap(({ number, tasks }) =>
    (areMany ? [tasks] : tasks.map((task) => [task])).map((group) => ({
      label: `Stage ${number} · ${group.length === 1 ? group[0].node : counted(group.length, "task")}`,
      kind: "task",
      bars: group.flatMap(barsOf),
    })),
  );
}

/**
 * The time in which at least one of them runs.
 * @param {Bar[]} bars
 */
function covered(bars) {
  let [total, reached] = [0, 0];
  for (const { start, end } of bars.toSorted((a, b) => a.start - b.start)) {
    total += Math.max(0, end - Math.max(start, reached));
    reached = Math.max(reached, end);
  }
  return total;
}
