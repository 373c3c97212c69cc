// The panel under a timeline: what one mark did, what it had read, and why it happened.

/** @typedef {{path: string, before: unknown, after: unknown}} Difference */
/** @typedef {{object: string, was_seen: boolean, is_stored: boolean, diff: Difference[]}} StaleRead */
/**
 * @typedef {object} Sent
 * @property {"read" | "created" | "changed" | "removed" | "empty" | "refused"} outcome
 * @property {string} [error]
 * @property {Difference[]} [diff]
 * @property {StaleRead[]} [stale]
 * @property {string[]} [rewritten_by]
 * @property {number} [throttled_seconds]
 */
/**
 * @typedef {object} Mark
 * @property {number} step
 * @property {number} at
 * @property {string} lane
 * @property {string} title
 * @property {string} object
 * @property {string} [job]
 * @property {number} [cause]
 * @property {"reconcile" | "request" | "delay" | "release" | "fault" | "process"} kind
 * @property {Sent} [request]
 * @property {[{result: string, stale?: StaleRead[]}, number]} [returned]
 * @property {string[]} [notes]
 */

/** A long chain of causes is a loop, and its last turns show it. */
const LONGEST_CHAIN = 12;

/**
 * @param {Mark} mark
 * @returns {StaleRead[]}
 */
function staleReads(mark) {
  return mark.request?.stale ?? mark.returned?.[0].stale ?? [];
}

/**
 * The positions of a mark's causes, nearest first.
 * @param {Mark[]} marks
 * @param {number} index
 * @returns {number[]}
 */
function causesOf(marks, index) {
  const chain = [];
  for (let at = marks[index].cause; at !== undefined && chain.length < LONGEST_CHAIN; at = marks[at].cause)
    chain.push(at);
  return chain;
}

/**
 * A value as JSON, or a mapping as one field to a line, without the timestamps that every condition has.
 * @param {unknown} value
 * @returns {string}
 */
function spell(value) {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return JSON.stringify(value);
  const fields = Object.entries(value).filter(([name]) => !/^(last\w+Time|observedGeneration)$/.test(name));
  return fields.map(([name, field]) => `${name}: ${JSON.stringify(field)}`).join("\n") || "{}";
}

/**
 * @param {Difference[]} diff
 * @param {string} before
 * @param {string} after
 * @returns {HTMLElement}
 */
function diffTable(diff, before, after) {
  const cell = (/** @type {unknown} */ value, /** @type {string} */ side) =>
    value === null ? html("td", { class: "faint" }, "absent") : html("td", { class: side }, spell(value));
  const rows = diff.map((it) => html("tr", {}, html("td", {}, it.path), cell(it.before, "old"), cell(it.after, "new")));
  const head = html("tr", {}, ...["field", before, after].map((name) => html("th", {}, name)));
  return html("table", { class: "diff" }, html("thead", {}, head), html("tbody", {}, ...rows));
}

/**
 * @param {StaleRead} read
 * @returns {HTMLElement[]}
 */
function describeStale({ object, was_seen, is_stored, diff }) {
  const heading = html("h4", { class: "stale" }, `Stale read of ${object}`);
  if (diff.length > 0) return [heading, diffTable(diff, "the controller's copy", "stored")];
  if (!was_seen) return [heading, html("p", {}, "It was stored, but the controller had not seen it.")];
  return [heading, html("p", {}, is_stored ? "Only its version and timestamps were behind." : "It had been deleted.")];
}

/**
 * @param {Sent} request
 * @returns {HTMLElement[]}
 */
function describeRequest({ outcome, error, diff, rewritten_by, throttled_seconds }) {
  const parts = [];
  if (error) parts.push(html("p", { class: "bad" }, error));
  if (outcome === "empty") parts.push(html("p", { class: "warning" }, "It was accepted, and changed nothing."));
  if (rewritten_by) parts.push(html("p", {}, `Rewritten by ${rewritten_by.join(", ")}.`));
  if (throttled_seconds)
    parts.push(html("p", {}, `The client's rate limit held it for ${throttled_seconds.toFixed(3)} s.`));
  if (diff) parts.push(diffTable(diff, "before", error ? "as sent" : "after"));
  return parts;
}

/**
 * @param {Mark[]} marks
 * @param {number} index
 * @param {(index: number) => void} select
 * @returns {HTMLElement[]}
 */
function inspect(marks, index, select) {
  const mark = marks[index];
  const outcome = mark.request?.outcome ?? mark.kind;
  const what = html(
    "div",
    {},
    html("h3", {}, `${mark.lane}: ${mark.title} `, html("mark", { class: outcome }, outcome)),
    html("p", { class: "faint" }, `At ${mark.at.toFixed(4)} s, step ${mark.step}`),
    ...(mark.request ? describeRequest(mark.request) : []),
    ...(mark.returned ? [html("p", {}, `Result: ${mark.returned[0].result}`)] : []),
    ...(mark.notes ?? []).map((note) => html("p", {}, note)),
    ...staleReads(mark).flatMap(describeStale),
  );
  const links = causesOf(marks, index).map((at) => {
    const button = html("button", {}, html("b", {}, marks[at].lane), ` ${marks[at].title}`);
    button.addEventListener("click", () => select(at));
    return html("li", {}, button);
  });
  const why = links.length > 0 ? html("ol", {}, ...links) : html("p", { class: "faint" }, "Nothing that is shown.");
  return [what, html("aside", {}, html("h4", {}, "Caused by"), why)];
}
