// Finds out who the user is, and shows the page that the address names.

import { identify, switchUser } from "./api.js";
import { clusterPage } from "./cluster-page.js";
import { el, fill } from "./dom.js";
import { EditorPage } from "./editor-page.js";
import { lineagePage } from "./lineage-page.js";
import { proposalsPage } from "./proposals-page.js";
import { queriesPage } from "./queries-page.js";
import { queryPage } from "./query-page.js";
import { button, problem } from "./widgets.js";

/** @type {Map<string, (left: AbortSignal) => HTMLElement>} */
const PAGES = new Map([
  ["queries", queriesPage],
  ["cluster", clusterPage],
  ["lineage", lineagePage],
  ["proposals", proposalsPage],
]);

const main = /** @type {HTMLElement} */ (document.getElementById("main"));

/** @param {Identity} identity */
function showIdentity({ user, signedIn, nodeId, version, environment }) {
  const name = el("input", { value: user, size: 12, title: "This server takes any name" });
  name.addEventListener("change", () => switchUser(name.value.trim()));
  fill(
    /** @type {HTMLElement} */ (document.getElementById("identity")),
    el("span", { class: "server", title: `Version ${version}` }, `${environment} · ${nodeId}`),
    signedIn
      ? el("span", "", "Signed in as ", el("strong", "", user))
      : el("label", "", "User", name),
  );
}

/** @param {string} user */
function followAddress(user) {
  /** @type {EditorPage | undefined} */
  let editor;
  let leaving = new AbortController();

  function showEditor() {
    editor ??= new EditorPage(user);
    fill(main, editor.element);
    editor.focus();
    return editor;
  }

  /** @param {Profile} profile */
  function edit(profile) {
    history.pushState(null, "", "#/editor");
    show();
    editor?.adopt(profile);
  }

  function show() {
    leaving.abort();
    leaving = new AbortController();
    const [, name, id] = location.hash.split("/");
    const page = PAGES.get(name);
    if (name === "queries" && id) fill(main, queryPage(leaving.signal, id, edit));
    else if (page) fill(main, page(leaving.signal));
    else showEditor();
    main.scrollTop = 0;
    for (const link of document.querySelectorAll("nav a")) {
      const isCurrent = link.getAttribute("href") === `#/${page ? name : "editor"}`;
      link.ariaCurrent = isCurrent ? "page" : null;
      if (isCurrent) document.title = `${link.textContent} · Tributary`;
    }
  }

  addEventListener("hashchange", show);
  show();
}

try {
  const identity = await identify();
  showIdentity(identity);
  followAddress(identity.user);
} catch (error) {
  const again = button("Try again", () => location.reload());
  fill(main, el("div", "page", problem(error), el("div", "", again)));
}
