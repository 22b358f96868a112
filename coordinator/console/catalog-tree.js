// Catalogs, schemas, tables and columns, each level loaded when it is opened.

import { childrenOf, forget, TABLE_DEPTH } from "./catalog.js";
import { el, fill } from "./dom.js";
import { quoteName } from "./sql-text.js";
import { button, messageOf } from "./widgets.js";

const NOTHING_IN = ["No catalogs", "No schemas", "No tables", "No columns"];

export class CatalogTree {
  /** @type {Set<string>} What is open stays so when the tree is loaded again. */
  #opened = new Set();
  #root = el("ul", "tree");
  #insert;

  /** @param {(name: string) => void} insert Puts a name into the editor. */
  constructor(insert) {
    this.#insert = insert;
    const reload = button("Reload", () => this.reload(), "quiet");
    const head = el("header", "", el("h2", "", "Catalogs"), reload);
    this.element = el("aside", { class: "catalogs", "aria-label": "Catalogs" }, head, this.#root);
    void this.#load(this.#root, []);
  }

  reload() {
    forget();
    void this.#load(this.#root, []);
  }

  /**
   * @param {HTMLElement} list
   * @param {string[]} path
   */
  async #load(list, path) {
    if (!list.firstChild) fill(list, el("li", "remark", "Loading…"));
    try {
      const entries = await childrenOf(path);
      const items = entries.map((entry) =>
        path.length === TABLE_DEPTH ? this.#column(entry) : this.#branch(entry, path),
      );
      fill(list, items.length > 0 ? items : el("li", "remark", NOTHING_IN[path.length]));
    } catch (error) {
      fill(list, el("li", { class: "remark bad", role: "alert" }, messageOf(error)));
    }
  }

  /**
   * @param {CatalogEntry} entry
   * @param {string[]} parent
   */
  #branch({ name, type }, parent) {
    const path = [...parent, name];
    const fullName = path.map(quoteName).join(".");
    const children = el("ul");
    const summary = el(
      "summary",
      { title: name },
      el("span", `glyph ${["catalog", "schema", "table"][parent.length]}`),
      el("span", "name", name),
      type === "view" && el("span", "type", type),
    );
    const details = el("details", { open: this.#opened.has(fullName) }, summary, children);
    details.addEventListener("toggle", () => {
      if (!details.open) return void this.#opened.delete(fullName);
      this.#opened.add(fullName);
      void this.#load(children, path);
    });
    if (path.length < TABLE_DEPTH) return el("li", "", details);
    const insert = button("Insert", () => this.#insert(fullName), "insert");
    insert.ariaLabel = `Insert ${fullName}`;
    return el("li", "", details, insert);
  }

  /** @param {CatalogEntry} entry */
  #column({ name, type }) {
    const onclick = () => this.#insert(quoteName(name));
    const parts = [el("span", "name", name), el("span", "type", type)];
    return el("li", "", el("button", { type: "button", title: `${name} ${type}`, onclick }, parts));
  }
}
