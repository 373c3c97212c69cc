// Finds the mark that each line of a story tells of.

/** @typedef {{link: HTMLAnchorElement, mark: Mark, isHarm: boolean, kind: string}} Line */

/**
 * The kinds of mark that each kind of line may mean, the likeliest first.
 * @type {Record<string, Mark["kind"][]>}
 */
const MEANT = { delay: ["delay"], fault: ["request", "fault"], local: ["process", "release", "reconcile"] };

/**
 * The stories of a timeline's schedule. On a page with a summary, they are those under the same entry.
 * @param {Element} section
 * @returns {Element[]}
 */
function storiesOf(section) {
  return [...(section.closest("article") ?? document).querySelectorAll(".story")];
}

/**
 * Adds a mark for a line that has none, such as one about a decision in memory.
 * @param {Mark[]} marks
 * @param {Pick<Mark, "step" | "at" | "lane" | "title">} facts
 * @returns {Mark}
 */
function addNote(marks, facts) {
  const { step, lane, title } = facts;
  const known = marks.find((it) => it.kind === "note" && it.step === step && it.title === title);
  if (known) return known;
  const isUnderWay = (/** @type {Mark} */ it) => it.step <= step && step <= (it.returned?.[1] ?? -1);
  const words = title.split(/[ ;:]+/);
  const about = marks.find((it) => words.includes(it.object));
  const cause = marks.findLast((it) => it.lane === lane && isUnderWay(it));
  /** @type {Mark} */
  const note = { ...facts, kind: "note", object: about?.object ?? "", job: about?.job, cause };
  marks.splice(marks.findLastIndex((it) => it.step < step || (it.step === step && it.kind !== "delay")) + 1, 0, note);
  return note;
}

/**
 * @param {Element} story
 * @param {Mark[]} marks
 * @returns {Line[]}
 */
function linesOf(story, marks) {
  const taken = new Set();
  return [...story.querySelectorAll("a")].map((link) => {
    const [step, at, kind] = [Number(link.dataset.step), Number(link.dataset.at), link.dataset.kind ?? ""];
    const [lane, title] = ["b", "span"].map((tag) => link.querySelector(tag)?.textContent ?? "");
    const isAt = (/** @type {Mark} */ it) =>
      it.lane === lane && !taken.has(it) && (it.kind === "reconcile" ? it.returned?.[1] : it.step) === step;
    const found = (MEANT[kind] ?? ["request"]).map((meant) => marks.find((it) => it.kind === meant && isAt(it)));
    const mark = found.find(Boolean) ?? addNote(marks, { step, at, lane, title });
    taken.add(mark);
    return { link, mark, kind, isHarm: link.classList.contains("harm") };
  });
}

/**
 * The write that does the harm or, where no write does, the story's first departure from the ordinary schedule or its
 * end. With no story it is the run's first refusal or first write.
 * @param {Line[]} lines
 * @param {Mark[]} marks
 * @returns {Mark | undefined}
 */
function opening(lines, marks) {
  const line =
    lines.find((it) => it.isHarm) ?? lines.find((it) => ["delay", "fault"].includes(it.kind)) ?? lines.at(-1);
  return line?.mark ?? marks.find((it) => it.request?.error) ?? marks.find((it) => it.request) ?? marks[0];
}
