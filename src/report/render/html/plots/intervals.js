// Means with their intervals, one to a row.

/** @typedef {{label: string, series: number, mean: number, low: number | null, high: number | null}} Interval */
/** @typedef {{kind: "intervals", title: string, axis: string, is_difference: boolean, rows: Interval[]}} IntervalPlot */

/**
 * @param {IntervalPlot} plot
 * @param {number} width
 * @returns {SVGElement}
 */
function drawIntervals({ title, axis, is_difference, rows }, width) {
  const sheet = new Sheet(title, width);
  const labels = rows.map(({ label }) => wrap(label, width * 0.45));
  const ends = rows.flatMap(({ mean, low, high }) => [low ?? mean, high ?? mean]).concat(is_difference ? [0] : []);
  const left = 3 * MARGIN + Math.max(...labels.flat().map((line) => textWidth(line)));
  const marks = ticks(Math.min(...ends), Math.max(...ends), Math.max((width - left) / 70, 2));
  const [first, last, top] = [marks[0], marks[marks.length - 1], sheet.bottom];
  const x = linear(first.value, last.value, left, width - MARGIN - textWidth(last.label) / 2);
  const height = labels.reduce((sum, lines) => sum + lines.length * LINE + MARGIN, 0);
  for (const { value } of marks) {
    const stroke = is_difference && value === 0 ? "var(--ink)" : "var(--rule)";
    sheet.add("path", { d: `M${x(value)} ${top}v${height}`, stroke });
  }
  rows.forEach(({ label, series, mean, low, high }, row) => {
    const [y, colour] = [sheet.bottom + (labels[row].length * LINE + MARGIN) / 2, colourOf(series)];
    for (const line of labels[row])
      sheet.text(line, { x: left - 2 * MARGIN, y: (sheet.bottom += LINE), "text-anchor": "end" });
    sheet.bottom += MARGIN;
    const hasInterval = low !== null && high !== null;
    if (hasInterval) {
      const d = `M${x(low)} ${y - 4}v8m0-4H${x(high)}m0-4v8`;
      sheet.add("path", { class: "interval", d, fill: "none", stroke: colour, "stroke-width": 1.6 });
    }
    const tip = `${label}: ${NUMBER.format(mean)}${hasInterval ? `, from ${NUMBER.format(low)} to ${NUMBER.format(high)}` : ""}`;
    sheet.add("circle", { cx: x(mean), cy: y, r: 4, fill: colour }, svg("title", {}, tip));
  });
  sheet.axis(marks, x);
  sheet.caption(axis);
  return sheet.finish();
}
