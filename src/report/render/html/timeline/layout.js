// Where each mark goes: in its controller's lane, and in the order in which it happened.

/** @typedef {{x: number, row: number, isAfterPause: boolean}} Place */
/** @typedef {{lanes: string[], places: Map<Mark, Place>, width: number}} Layout */

const SPACING = 18;
/** Work comes in bursts of milliseconds, so a pause longer than this is drawn as one gap, whatever its length. */
const PAUSE = 0.05;

/**
 * The places at full size. The user's lane is the first, and the kubelet's are the last.
 * @param {Mark[]} marks
 * @returns {Layout}
 */
function layOut(marks) {
  const rank = (/** @type {string} */ lane) => (lane === "user" ? 0 : lane.startsWith("kubelet") ? 2 : 1);
  const lanes = [...new Set(marks.map((mark) => mark.lane))].sort((a, b) => rank(a) - rank(b) || BY_NAME(a, b));
  const places = new Map();
  let [x, last] = [0, -Infinity];
  for (const mark of marks) {
    const isAfterPause = mark.at - last > PAUSE;
    [x, last] = [x + SPACING * (isAfterPause ? 2 : 1), mark.at];
    places.set(mark, { x, row: lanes.indexOf(mark.lane), isAfterPause });
  }
  return { lanes, places, width: x + 2 * SPACING };
}
