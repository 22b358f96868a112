// Keeps a page up to date while someone can see it.

import { Refusal } from "./api.js";
import { fill, update } from "./dom.js";
import { problem } from "./widgets.js";

const RETRY_MILLIS = 3000;
/** Asking again would not help, and after a 401 it would prompt for a password again. */
const FINAL_STATUSES = [400, 401, 403, 404, 410];

/**
 * Calls `refresh` until the page is left, one call at a time.
 * @param {AbortSignal} left
 * @param {HTMLElement} trouble Where a failure is shown, until a call succeeds.
 * @param {() => Promise<number | null>} refresh Gives the milliseconds to wait, or null to stop.
 * @returns {() => void} Ends the present wait.
 */
export function poll(left, trouble, refresh) {
  let wake = () => {};
  let isWanted = false;
  const hurry = () => {
    isWanted = true;
    wake();
  };
  /** @param {number | null} millis */
  const sleep = (millis) =>
    new Promise((resolve) => {
      wake = () => resolve(null);
      if (millis !== null) setTimeout(wake, millis);
    });

  async function attempt() {
    try {
      const pause = await refresh();
      fill(trouble);
      return pause;
    } catch (error) {
      update(trouble, problem(error));
      const isFinal = error instanceof Refusal && FINAL_STATUSES.includes(error.status);
      return isFinal ? null : RETRY_MILLIS;
    }
  }

  async function repeat() {
    while (!left.aborted) {
      isWanted = false;
      const pause = await attempt();
      if (pause === null) return;
      if (!isWanted) await sleep(pause);
      while (document.hidden && !left.aborted) await sleep(null);
    }
  }

  document.addEventListener("visibilitychange", hurry, { signal: left });
  left.addEventListener("abort", hurry);
  void repeat();
  return hurry;
}
