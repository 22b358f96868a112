// The SQL session. In Trino's protocol the client holds it, and sends it with each statement.

import { fromHeader } from "./api.js";

export class Session {
  catalog = "";
  schema = "";
  transaction = "";
  /** @type {Map<string, string>} */
  properties = new Map();
  /** @type {Map<string, string>} */
  prepared = new Map();

  /** @returns {Record<string, string>} */
  headers() {
    return {
      "X-Trino-Catalog": this.catalog,
      "X-Trino-Schema": this.schema,
      "X-Trino-Time-Zone": Intl.DateTimeFormat().resolvedOptions().timeZone,
      "X-Trino-Session": encodePairs(this.properties),
      "X-Trino-Prepared-Statement": encodePairs(this.prepared),
      "X-Trino-Transaction-Id": this.transaction || "NONE",
      "X-Trino-Client-Capabilities": "PARAMETRIC_DATETIME",
    };
  }

  /** @param {Headers} headers Those of a statement's page. */
  follow(headers) {
    /** @param {string} name */
    const read = (name) => fromHeader(headers.get(`X-Trino-${name}`) ?? "");
    this.catalog = read("Set-Catalog") || this.catalog;
    this.schema = read("Set-Schema") || this.schema;
    this.transaction = read("Started-Transaction-Id") || this.transaction;
    if (read("Clear-Transaction-Id")) this.transaction = "";
    for (const [name, value] of decodePairs(read("Set-Session"))) this.properties.set(name, value);
    for (const [name] of decodePairs(read("Clear-Session"))) this.properties.delete(name);
    for (const [name, sql] of decodePairs(read("Added-Prepare"))) this.prepared.set(name, sql);
    for (const [name] of decodePairs(read("Deallocated-Prepare"))) this.prepared.delete(name);
  }

  toJSON() {
    return { ...this, properties: [...this.properties], prepared: [...this.prepared] };
  }

  /** @param {ReturnType<Session["toJSON"]> | null} saved */
  static restore(saved) {
    const maps = { properties: new Map(saved?.properties), prepared: new Map(saved?.prepared) };
    return Object.assign(new Session(), saved, maps);
  }
}

/** @param {Map<string, string>} pairs */
function encodePairs(pairs) {
  return new URLSearchParams([...pairs]).toString().replaceAll("&", ",");
}

/** @param {string} header */
function decodePairs(header) {
  return new URLSearchParams(header.replace(/,\s*/g, "&"));
}
