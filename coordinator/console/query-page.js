// One query, live until it ends.

import { cancelQuery, getJson } from "./api.js";
import { el, fill, update } from "./dom.js";
import { bytes, compact, dateTime, duration } from "./format.js";
import { gantt } from "./gantt.js";
import { sqlBlock } from "./highlight.js";
import { operatorTable } from "./operator-table.js";
import { poll } from "./poll.js";
import { stageGraph } from "./stage-graph.js";
import { button, empty, hasEnded, panel, problem, stateBadge, tiles } from "./widgets.js";

const LIVE_MILLIS = 1000;

/**
 * @param {AbortSignal} left
 * @param {string} id As it is in the address.
 * @param {(profile: Profile) => void} edit
 */
export function queryPage(left, id, edit) {
  const [trouble, refusal, content] = [el("div"), el("div"), el("div", "stack")];
  const refresh = poll(left, trouble, async () => {
    /** @type {Profile} */
    const profile = await getJson(`/v1/query/${encodeURIComponent(id)}/profile`, left);
    const isLive = !hasEnded(profile.state);
    const cancel = () => cancelQuery(id).then(refresh, (error) => fill(refusal, problem(error)));
    const actions = [
      isLive && button("Cancel", cancel),
      button("Open in editor", () => edit(profile)),
    ];
    update(content, head(profile, actions), report(profile));
    return isLive ? LIVE_MILLIS : null;
  });
  return el("div", "page", trouble, refusal, content);
}

/**
 * @param {Profile} profile
 * @param {Child} actions
 */
function head({ queryId, state, errorCode, user, source, coordinator, created }, actions) {
  const facts = [user, source, `on ${coordinator}`, dateTime(created)].filter(Boolean);
  return el(
    "header",
    "page-head",
    el(
      "div",
      "titles",
      el("h1", "", queryId, stateBadge(state, errorCode)),
      el("p", "muted", facts.join(" · ")),
    ),
    actions,
  );
}

/** @param {Profile} profile */
function report(profile) {
  const { stages, errorCode, errorMessage, tuning, physicalInputBytes, spilledBytes } = profile;
  const failure = [el("strong", "", errorCode), el("p", "", errorMessage)];
  const planless = hasEnded(profile.state) ? "This statement ran no plan." : "It has no plan yet.";
  const scope = hasEnded(profile.state)
    ? "Summed over each stage's tasks"
    : "Workers' figures come when the query ends";
  return [
    el("div", "", errorCode && el("div", { class: "notice bad", role: "alert" }, failure)),
    tiles([
      ["Elapsed", duration(profile.elapsedMicros)],
      ["CPU", duration(profile.cpuMicros)],
      [
        "Rows read",
        compact(profile.inputRows),
        physicalInputBytes ? bytes(physicalInputBytes) : "",
      ],
      ["Rows out", compact(profile.outputRows)],
      ["Peak memory", bytes(profile.peakMemoryBytes)],
      ["Spilled", bytes(spilledBytes)],
    ]),
    el(
      "section",
      { class: "panel", "aria-label": "Statement" },
      sqlBlock(profile.query),
      tuning.map((line) => el("p", "footnote", line)),
    ),
    panel(
      "Stages",
      "A thicker arrow carries more bytes",
      stages.length > 0 ? stageGraph(profile) : empty("No stages", planless),
    ),
    panel("Timeline", "From parsing to the last page", gantt(profile)),
    stages.length > 0 && panel("Operators", scope, operatorTable(stages)),
  ];
}
