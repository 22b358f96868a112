// The one place where elements are made. Strings become text nodes, so none is ever read as markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Attributes} [attributes] A string stands for the class.
 * @param {Child[]} children
 */
export function el(tag, attributes = "", ...children) {
  return furnish(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {string | Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(fragmentOf(children));
}

/**
 * As `fill`, but changes only what differs, so that focus, selections and scrolling outlast a poll.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function update(parent, ...children) {
  matchChildren(parent, fragmentOf(children));
}

/**
 * @template {HTMLElement | SVGElement} Made
 * @param {Made} element
 * @param {string | Attributes} attributes
 * @param {Child[]} children
 */
function furnish(element, attributes, children) {
  /** @type {Attributes} */
  const { onclick, style, ...plain } =
    typeof attributes === "string" ? { class: attributes || null } : attributes;
  element.onclick = onclick ?? null;
  // The content security policy refuses a style attribute, but not this.
  for (const [name, value] of Object.entries(style ?? {})) element.style.setProperty(name, value);
  for (const [name, value] of Object.entries(plain)) {
    if (value === false || value === null || value === undefined) continue;
    element.setAttribute(name, value === true ? "" : String(value));
  }
  if (children.length > 0) element.append(fragmentOf(children));
  return element;
}

/** @param {Child[]} children */
function fragmentOf(children, fragment = document.createDocumentFragment()) {
  for (const child of children) {
    if (Array.isArray(child)) fragmentOf(child, fragment);
    else if (child) fragment.append(child);
  }
  return fragment;
}

/**
 * @param {Node} shown
 * @param {Node} wanted
 */
function matchChildren(shown, wanted) {
  const [before, after] = [[...shown.childNodes], [...wanted.childNodes]];
  for (const extra of before.slice(after.length)) extra.remove();
  for (const [at, node] of after.entries()) {
    const old = before[at];
    if (!old) shown.appendChild(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (isElement(old) && isElement(node)) matchElement(old, node);
    else if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
  }
}

/**
 * @param {HTMLElement | SVGElement} shown
 * @param {HTMLElement | SVGElement} wanted
 */
function matchElement(shown, wanted) {
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) === value) continue;
    if (name === "style") shown.style.cssText = value;
    else shown.setAttribute(name, value);
  }
  shown.onclick = wanted.onclick;
  matchChildren(shown, wanted);
}

/** @param {Node} node */
function isElement(node) {
  return node instanceof HTMLElement || node instanceof SVGElement;
}
