// The marks of a timeline, as the page is given them, and their symbols.

/** @typedef {{path: string, before: unknown, after: unknown}} Difference */
/** @typedef {{object: string, was_seen: boolean, is_stored: boolean, diff: Difference[]}} StaleRead */
/**
 * @typedef {object} Sent
 * @property {string} verb
 * @property {"read" | "created" | "changed" | "removed" | "empty" | "refused"} outcome
 * @property {string} [error]
 * @property {Difference[]} [diff]
 * @property {StaleRead[]} [stale]
 * @property {string[]} [rewritten_by]
 * @property {number} [throttled_seconds]
 * @property {boolean} [reply_lost]
 */
/**
 * @typedef {object} MarkFacts
 * @property {number} step
 * @property {number} at
 * @property {string} lane
 * @property {string} title
 * @property {string} object
 * @property {string} [job]
 * @property {"reconcile" | "request" | "delay" | "release" | "fault" | "process" | "note"} kind
 * @property {Sent} [request]
 * @property {Difference[]} [removed] The fields of the object that its request removed.
 * @property {[{result: string, stale?: StaleRead[]}, number]} [returned]
 * @property {string[]} [notes]
 */
/** @typedef {{marks: (MarkFacts & {cause?: number})[], summary: string[]}} TimelineData */
/** @typedef {MarkFacts & {cause?: Mark, isFruitful?: boolean}} Mark A fruitful one led to a request. */

/** @type {Record<string, [label: string, outline: string]>} */
const SYMBOLS = {
  changed: ["write", "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0"],
  empty: ["empty write", "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0"],
  refused: ["refused", "M-4.5-4.5l9 9m0-9l-9 9"],
  reconcile: ["reconcile", "M-2-6h4v12h-4z"],
  delay: ["delay", "M-5-6h10L-5 6h10z"],
  release: ["end of delay", "M-4-6l9 6l-9 6z"],
  fault: ["fault", "M2-8l-7 9h4l-1 7l7-9h-4z"],
  process: ["process", "M0-6l6 6l-6 6l-6-6z"],
  note: ["told in a story", "M-3.5-3.5h7v7h-7z"],
};

/**
 * Gives each mark its cause in place of that cause's position.
 * @param {TimelineData["marks"]} given
 * @returns {Mark[]}
 */
function linkCauses(given) {
  /** @type {Mark[]} */
  const marks = [];
  for (const facts of given) {
    const cause = marks[facts.cause ?? -1];
    if (cause && facts.request) cause.isFruitful = true;
    marks.push({ ...facts, cause });
  }
  return marks;
}

/**
 * A mark's causes, nearest first.
 * @param {Mark} mark
 * @returns {Generator<Mark>}
 */
function* causesOf(mark) {
  for (let cause = mark.cause; cause; cause = cause.cause) yield cause;
}

/**
 * @param {Mark} mark
 * @returns {StaleRead[]}
 */
function staleReads(mark) {
  return mark.request?.stale ?? mark.returned?.[0].stale ?? [];
}

/**
 * What a mark's symbol and colour go by.
 * @param {Mark} mark
 * @returns {string}
 */
function outcomeOf(mark) {
  return mark.request?.outcome ?? mark.kind;
}

/**
 * @param {string} outcome
 * @returns {SVGElement}
 */
function symbol(outcome) {
  return svg("path", { class: outcome, d: (SYMBOLS[outcome] ?? SYMBOLS.changed)[1] });
}

/** @returns {HTMLElement} */
function legend() {
  const entry = (/** @type {string} */ label, /** @type {SVGElement} */ shape) =>
    html("span", {}, svg("svg", { viewBox: "-10 -10 20 20" }, shape), label);
  const entries = Object.entries(SYMBOLS).map(([kind, [label]]) => entry(label, symbol(kind)));
  return html("div", { class: "legend" }, ...entries, entry("stale read", svg("circle", { class: "stale", r: 8 })));
}
