// Keeps the selected marks in the browser's history, so that Back returns to the last one, and an address names one.

/** @type {Timeline[]} */
const TIMELINES = [];

/**
 * @param {Timeline} timeline
 * @param {Mark} mark
 * @returns {string}
 */
function addressOf(timeline, mark) {
  return `#mark-${TIMELINES.indexOf(timeline)}-${timeline.marks.indexOf(mark)}`;
}

/** @returns {number[]} */
function selections() {
  return TIMELINES.map(({ marks, selected }) => (selected ? marks.indexOf(selected) : -1));
}

/**
 * Selects a mark in a new entry. The one that is left takes note of where the arrow keys had moved meanwhile.
 * @param {Timeline} timeline
 * @param {Mark} mark
 * @returns {void}
 */
function visit(timeline, mark) {
  const isNew = mark !== timeline.selected;
  history.replaceState(selections(), "");
  timeline.select(mark);
  if (isNew) history.pushState(selections(), "", addressOf(timeline, mark));
}

/** @returns {void} */
function restoreSelections() {
  /** @type {number[] | null} */
  const saved = history.state;
  if (saved) return TIMELINES.forEach((it, at) => it.marks[saved[at]] && it.select(it.marks[saved[at]]));
  const [, which, position] = location.hash.match(/^#mark-(\d+)-(\d+)$/) ?? [];
  const [timeline, mark] = [TIMELINES[Number(which)], TIMELINES[Number(which)]?.marks[Number(position)]];
  if (!mark) return;
  timeline.select(mark);
  timeline.stage.scrollIntoView({ block: "nearest" });
}
