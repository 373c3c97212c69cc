// A request in words and tables: what it changed or would have, and what its sender had read.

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
  /** @type {(value: unknown, side: string, column: string) => HTMLElement} */
  const cell = (value, side, column) =>
    html(
      "td",
      { class: value === null ? "faint" : side, "data-column": column },
      value === null ? "absent" : spell(value),
    );
  const rows = diff.map((it) =>
    html("tr", {}, html("td", {}, ...breakable(it.path)), cell(it.before, "old", before), cell(it.after, "new", after)),
  );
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
 * @param {Mark} mark
 * @returns {HTMLElement[]}
 */
function describeRequest({ request, removed }) {
  if (!request) return [];
  const { verb, outcome, error, diff, rewritten_by, throttled_seconds, reply_lost } = request;
  const isDelete = verb === "delete";
  /** @type {[applies: unknown, tone: string, text: string][]} */
  const remarks = [
    [error, "bad", error ?? ""],
    [reply_lost && !error, "bad", "It was carried out, but its reply was lost, so its sender got an error."],
    [
      outcome === "empty",
      "warning",
      isDelete ? "The object was being deleted already." : "It was accepted, and changed nothing.",
    ],
    [
      isDelete && outcome === "changed",
      "",
      "The object is now being deleted. It stays while it has a finalizer or a grace period.",
    ],
    [removed, "", isDelete ? "The object was removed." : "The object was being deleted, and this write let it go."],
    [rewritten_by, "", `Rewritten by ${rewritten_by?.join(", ")}.`],
    [throttled_seconds, "", `The client's rate limit held it for ${throttled_seconds?.toFixed(3)} s.`],
  ];
  const fields = diff ?? removed;
  const table = fields ? [diffTable(fields, "before", error ? "as sent" : "after")] : [];
  return [
    ...remarks.filter(([applies]) => applies).map(([, tone, text]) => html("p", { class: tone }, text)),
    ...table,
  ];
}
