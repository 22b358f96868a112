// The advisor's proposals, and the decisions on them.

import { getJson } from "./api.js";
import { el, fill, update } from "./dom.js";
import { dateTime, duration, sentenceCase } from "./format.js";
import { sqlBlock } from "./highlight.js";
import { poll } from "./poll.js";
import { rowsOf } from "./statement.js";
import { askToConfirm, button, empty, pageHead, problem, stateBadge, time } from "./widgets.js";

/** @typedef {{label: string, states: string[], call: (id: number) => string, warning: string}} Decision */

const BUSY_MILLIS = 1000;
const IDLE_MILLIS = 10_000;

/** @type {Decision[]} */
const DECISIONS = [
  {
    label: "Reject",
    states: ["PROPOSED", "APPROVED", "WAITING"],
    call: (id) => `reject(${id})`,
    warning: "The same change is not proposed again for 30 days.",
  },
  {
    label: "Apply now",
    states: ["WAITING"],
    call: (id) => `approve(${id}, true)`,
    warning: "This ends the time that its owner has to reject it.",
  },
  {
    label: "Approve",
    states: ["PROPOSED", "FAILED"],
    call: (id) => `approve(${id})`,
    warning: "It runs with your rights after its owner's notice, and is undone if its check fails.",
  },
  {
    label: "Roll back",
    states: ["APPLIED"],
    call: (id) => `roll_back(${id})`,
    warning: "This undoes the change below, with your rights.",
  },
];

/** @param {AbortSignal} left */
export function proposalsPage(left) {
  const [trouble, refusal, content] = [el("div"), el("div"), el("div", "stack")];
  const controls = el("fieldset", "stack");

  /** @param {string} call */
  async function perform(call) {
    fill(refusal);
    controls.disabled = true;
    try {
      await rowsOf(`CALL system.history.${call}`);
    } catch (error) {
      fill(refusal, problem(error));
      refusal.scrollIntoView({ block: "nearest" });
    }
    controls.disabled = false;
    refresh();
  }

  /**
   * @param {Proposal} proposal
   * @param {Decision} decision
   */
  async function decide({ id, statement }, { label, call, warning }) {
    const details = [el("p", "", warning), sqlBlock(statement)];
    if (await askToConfirm(`Proposal ${id}: ${label.toLowerCase()}?`, details, label)) {
      await perform(call(id));
    }
  }

  const refresh = poll(left, trouble, async () => {
    /** @type {Proposal[]} */
    const proposals = await getJson("/v1/proposals", left);
    const cards = proposals.toSorted((a, b) => b.id - a.id).map((it) => card(it, decide));
    const advice = "The advisor proposes views, indexes, compaction and drops from the history.";
    update(content, cards.length > 0 ? cards : el("div", "panel", empty("No proposals", advice)));
    return proposals.some(isAboutToChange) ? BUSY_MILLIS : IDLE_MILLIS;
  });
  const look = button("Look for proposals", () => perform("advise()"));
  fill(controls, pageHead("Proposals", look), trouble, refusal, content);
  return el("div", "page", controls);
}

/** @param {Proposal} proposal */
function isAboutToChange({ state, applyAfter }) {
  const isDue = (applyAfter ?? 0) < Date.now() + IDLE_MILLIS;
  return state === "APPROVED" || state === "APPLYING" || (state === "WAITING" && isDue);
}

/**
 * @param {Proposal} proposal
 * @param {(proposal: Proposal, decision: Decision) => void} decide
 */
function card(proposal, decide) {
  const { id, kind, state, target, owner, approver, savingMs, applyAfter } = proposal;
  const buttons = DECISIONS.filter(({ states }) => states.includes(state)).map((it) =>
    button(it.label, () => decide(proposal, it), it.label === "Approve" ? "primary" : ""),
  );
  /** @type {[string, Child][]} */
  const facts = [
    ["Evidence", proposal.evidence],
    ["Standard", proposal.standard],
    ["Saving", savingMs !== null && `${duration(savingMs * 1000)} of CPU time`],
    ["Owner", owner],
    ["Approved by", approver],
    ["Applies after", state === "WAITING" && applyAfter !== null && dateTime(applyAfter)],
    ["Outcome", proposal.outcome],
  ];
  const stated = facts.filter(([, value]) => value);
  return el(
    "article",
    { class: "panel proposal", "aria-label": `Proposal ${id}` },
    el(
      "header",
      "",
      stateBadge(state),
      el("h2", "", `${sentenceCase(kind)} `, el("code", "", target)),
      el("span", "muted nowrap", `#${id} · `, time(proposal.created)),
      buttons,
    ),
    el(
      "dl",
      "facts",
      stated.map(([name, value]) => [el("dt", "", name), el("dd", "", value)]),
    ),
    sqlBlock(proposal.statement),
  );
}
