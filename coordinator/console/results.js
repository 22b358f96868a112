// What became of the last statement: its progress, and then its rows or its error.

import { chart } from "./chart.js";
import { downloadCsv } from "./csv.js";
import { el, fill, update } from "./dom.js";
import { bytes, compact, count, counted, duration } from "./format.js";
import { grid } from "./grid.js";
import { badge, button, empty, meter, problem, stateBadge } from "./widgets.js";

/** A message's own counts lines from its statement's start, which need not be the editor's. */
const POSITION = /^line \d+:\d+: /;

export class Results {
  #status = el("div", { class: "status", role: "status" });
  #tools = el("div", "tools");
  #notices = el("div", "notices");
  #body = el("div", "body", empty("No results yet", "Run a statement, and its rows appear here."));
  element = el(
    "section",
    { class: "results", "aria-label": "Results" },
    el("header", "", this.#status, this.#tools),
    this.#notices,
    this.#body,
  );

  begin() {
    fill(this.#status, badge("Sending", "busy"));
    for (const part of [this.#tools, this.#notices, this.#body]) fill(part);
  }

  /** @param {Result} result */
  showProgress({ id, stats }) {
    update(this.#status, stateBadge(stats.state), detailsLink(id), figuresOf(stats));
    const { completedSplits: done, totalSplits: all } = stats;
    const splits = all > 0 && `${count(done)} of ${counted(all, "split")}`;
    update(this.#body, el("div", "empty", meter(done / all), el("p", "", splits)));
  }

  /**
   * @param {Result} result
   * @param {Child} [errorPlace] Shows where in the text the error is.
   */
  show(result, errorPlace) {
    const { id, stats, error, rows, warnings, isTruncated, updateType, updateCount } = result;
    const state = stateBadge(error ? "FAILED" : "FINISHED", error?.errorName);
    const hasRows = !error && updateCount === undefined && (rows.length > 0 || !updateType);
    fill(
      this.#status,
      isTruncated ? badge("Cut short", "wary") : state,
      hasRows && el("strong", "", counted(rows.length, "row")),
      figuresOf(stats),
      id && detailsLink(id),
    );
    const bound = `The console keeps only the first ${counted(rows.length, "row")}, for the CSV too.`;
    const notices = [...(isTruncated ? [bound] : []), ...warnings];
    fill(
      this.#notices,
      notices.map((text) => el("p", "", text.replace(POSITION, ""))),
    );
    if (error?.errorName === "USER_CANCELED")
      fill(this.#body, empty("The statement was cancelled"));
    else if (error) fill(this.#body, failure(error, errorPlace));
    else if (hasRows) this.#showRows(result);
    else {
      const outcome = updateCount === undefined ? "Done" : counted(updateCount, "row");
      fill(this.#body, empty(updateType ?? "Done", outcome));
    }
  }

  /** @param {unknown} error Of a request, and not of the statement. */
  showRefusal(error) {
    fill(this.#status, badge("No result", "bad"));
    fill(this.#body, problem(error));
  }

  /** @param {Result} result */
  #showRows(result) {
    const download = button("Download CSV", () => downloadCsv(result));
    const { rows, columns } = result;
    const [first] = rows[0] ?? [];
    if (rows.length === 0) {
      fill(this.#body, grid(result), empty("No rows"));
      return fill(this.#tools, download);
    }
    // As from EXPLAIN and SHOW CREATE.
    const isText = rows.length * columns.length === 1 && typeof first === "string";
    if (isText && first.includes("\n")) {
      fill(this.#body, el("pre", { class: "text", tabindex: 0 }, first));
      return fill(this.#tools, download);
    }
    const views = Object.entries({ Table: grid(result), Chart: chart(result) });
    const switches = views.map(([name], at) => button(name, () => choose(at)));
    /** @param {number} chosen */
    const choose = (chosen) => {
      for (const [at, it] of switches.entries()) it.ariaPressed = String(at === chosen);
      fill(this.#body, views[chosen][1]);
    };
    choose(0);
    fill(this.#tools, el("div", "switch", switches), download);
  }
}

/** @param {Stats} stats */
function figuresOf({ elapsedTimeMillis, processedRows, physicalInputBytes }) {
  const figures = [
    duration(elapsedTimeMillis * 1000),
    processedRows > 0 && `${counted(processedRows, "row", compact)} read`,
    physicalInputBytes > 0 && bytes(physicalInputBytes),
  ];
  return el("span", "muted", figures.filter(Boolean).join(" · "));
}

/** @param {string} id */
function detailsLink(id) {
  return el("a", { href: `#/queries/${encodeURIComponent(id)}` }, "Stages and timeline");
}

/**
 * @param {Failure} error
 * @param {Child} place
 */
function failure({ errorName, message }, place) {
  const text = place ? message.replace(POSITION, "") : message;
  const parts = [el("strong", "", errorName), el("p", "", text), place];
  return el("div", { class: "notice bad", role: "alert" }, parts);
}
