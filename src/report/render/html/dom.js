// Builds elements. Text only ever becomes text nodes, so nothing in a scenario can become markup.

/** @typedef {Record<string, string | number>} Attributes */
/** @typedef {Node | string} Child */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 * @returns {E}
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[T]}
 */
function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 * @returns {SVGElement}
 */
function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * A path or a resource's name, which may then go on to the next line between its parts.
 * @param {string} text
 * @returns {Child[]}
 */
function breakable(text) {
  return text.split(/(?=[./[])/).flatMap((part) => [part, html("wbr")]);
}

/**
 * Calls `draw` for each section of a class, with the JSON that the section holds.
 * @param {string} name
 * @param {(section: Element, data: any) => void} draw
 * @returns {void}
 */
function eachSection(name, draw) {
  for (const section of document.querySelectorAll(`section.${name}`)) {
    draw(section, JSON.parse(section.firstElementChild?.textContent ?? "null"));
  }
}

/**
 * @param {Child} label
 * @param {() => void} press
 * @param {Attributes} attributes
 * @returns {HTMLButtonElement}
 */
function button(label, press, attributes = {}) {
  const element = html("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", press);
  return element;
}

/**
 * Calls `draw` once the page's scripts have run, and again whenever the element has another width.
 * @param {Element} element
 * @param {() => void} draw
 * @returns {void}
 */
function onWidth(element, draw) {
  let drawn = 0;
  const redraw = () => {
    if (element.clientWidth === drawn) return;
    drawn = element.clientWidth;
    if (drawn > 0) draw();
  };
  queueMicrotask(redraw);
  new ResizeObserver(() => requestAnimationFrame(redraw)).observe(element);
}
