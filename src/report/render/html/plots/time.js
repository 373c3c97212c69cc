// Charts over time: stacked bars for counts, and steps for levels.

/** @typedef {[name: string, tone: string, values: number[]]} Series */
/**
 * @typedef {object} TimePlot
 * @property {"time"} kind
 * @property {string} title
 * @property {number} interval
 * @property {boolean} is_stacked
 * @property {boolean} is_bytes
 * @property {Series[]} series
 */

/**
 * @param {string} tone
 * @param {boolean} isStacked
 * @returns {Attributes}
 */
function seriesStyle(tone, isStacked) {
  const colour = tone === "warning" ? "#e59a1c" : `var(--${tone})`;
  if (isStacked) return { fill: colour, stroke: colour, "stroke-width": 0 };
  const inside =
    tone === "faint"
      ? { "fill-opacity": 0, "stroke-dasharray": "4 3" }
      : { "fill-opacity": 0.2, "stroke-dasharray": "none" };
  return { fill: colour, stroke: colour, "stroke-width": 1.5, ...inside };
}

/**
 * @param {TimePlot} plot
 * @param {number} width
 * @returns {SVGElement}
 */
function drawTime({ title, interval, is_stacked, is_bytes, series }, width) {
  const [sheet, length] = [new Sheet(title, width), series[0][2].length];
  const columns = Array.from({ length }, (_, at) => series.map(([, , values]) => values[at]));
  const heights = columns.map((column) => (is_stacked ? column.reduce((a, b) => a + b) : Math.max(...column)));
  const most = Math.max(...heights, is_stacked ? 4 : 1);
  const { left, y } = sheet.levels(is_bytes ? ticksIn(BYTE_UNITS, most, 4) : ticks(0, most, 4), 130);
  const x = linear(0, length, left, width - MARGIN);
  series.forEach(([, tone, values], layer) => {
    const outline = values.map((value, at) => {
      if (!is_stacked) return `V${y(value)}H${x(at + 1)}`;
      const base = columns[at].slice(0, layer).reduce((a, b) => a + b, 0);
      return `M${x(at)} ${y(base)}V${y(base + value)}H${x(at + 0.85)}V${y(base)}z`;
    });
    const d = `M${left} ${y(0)}${outline.join("")}${is_stacked ? "" : `V${y(0)}`}`;
    sheet.add("path", { d, ...seriesStyle(tone, is_stacked) });
  });
  columns.forEach((column, at) => {
    const amounts = column.map(
      (value, layer) => `${is_bytes ? amountIn(BYTE_UNITS, value) : value} ${series[layer][0]}`,
    );
    const tip = svg("title", {}, `From ${amountIn(TIME_UNITS, at * interval)}: ${amounts.join(", ")}`);
    sheet.add("rect", { class: "tip", x: x(at), y: y(0) - 130, width: x(at + 1) - x(at), height: 130 }, tip);
  });
  const times = ticksIn(TIME_UNITS, length * interval, Math.max(width / 80, 3));
  sheet.axis(
    times.filter(({ value }) => value <= length * interval),
    (time) => x(time / interval),
  );
  const key = (/** @type {Series} */ [label, tone]) => ({
    label,
    style: { ...seriesStyle(tone, is_stacked), "stroke-width": is_stacked ? 8 : 2 },
  });
  if (series.length > 1) sheet.legend(series.map(key));
  return sheet.finish();
}
