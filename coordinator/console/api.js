// Requests to the coordinator that served the page. The browser adds the credentials.

import { recall, remember } from "./storage.js";

export const SOURCE = "tributary-console";

let user = "";

export class Refusal extends Error {
  /**
   * @param {number} status 0 if there was no answer.
   * @param {string} reason
   */
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

/** @returns {Promise<Identity>} */
export async function identify() {
  /** @type {Identity} */
  const identity = await getJson("/v1/session");
  user = (!identity.signedIn && recall("user")) || identity.user;
  return { ...identity, user };
}

/**
 * A server with no sign-in takes any name.
 * @param {string} name
 */
export function switchUser(name) {
  remember("user", name);
  location.reload();
}

/**
 * @param {string} path
 * @param {RequestInit & {headers?: Record<string, string>}} [options]
 */
export async function request(path, options = {}) {
  const stated = { "X-Trino-User": user, "X-Trino-Source": SOURCE, ...options.headers };
  const headers = new Headers();
  for (const [name, value] of Object.entries(stated)) {
    if (value) headers.set(name, toHeader(value));
  }
  // A relative address would inherit a password in the page's own, which fetch refuses.
  const address = location.origin + path;
  const response = await fetch(address, { ...options, headers, cache: "no-store" }).catch(() => {
    throw new Refusal(0, "The coordinator does not answer.");
  });
  if (response.ok) return response;
  const reason = (await response.text()) || `The coordinator answered ${response.status}.`;
  throw new Refusal(response.status, reason);
}

/**
 * @param {string} path
 * @param {AbortSignal} [signal]
 */
export async function getJson(path, signal) {
  return (await request(path, { signal })).json();
}

/** @param {string} id */
export function cancelQuery(id) {
  return request(`/v1/query/${encodeURIComponent(id)}`, { method: "DELETE", keepalive: true });
}

/**
 * The server reads headers as UTF-8, and a browser sends one byte for each character.
 * @param {string} text
 */
function toHeader(text) {
  return Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join("");
}

/** @param {string} header */
export function fromHeader(header) {
  return new TextDecoder().decode(Uint8Array.from(header, (it) => it.charCodeAt(0)));
}
