// Charts over time: stacked bars for counts, and steps for levels.

/** @typedef {[name: string, tone: string, values: number[]]} Series */
/** @typedef {{title: string, interval: number, is_stacked: boolean, series: Series[]}} Chart */

const PLOT = { left: 44, right: 548, top: 10, bottom: 150 };
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/**
 * Round numbers from zero, of which the last is at least `most`.
 * @param {number} most
 * @param {number} count
 * @returns {number[]}
 */
function ticks(most, count) {
  const power = 10 ** Math.floor(Math.log10(most / count));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= most / count) ?? 10);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, at) => at * step);
}

/**
 * @param {Chart} chart
 * @returns {HTMLElement}
 */
function drawChart({ title, interval, is_stacked, series }) {
  const length = series[0][2].length;
  const columns = Array.from({ length }, (_, at) => series.map(([, , values]) => values[at]));
  const heights = columns.map((column) => (is_stacked ? column.reduce((a, b) => a + b) : Math.max(...column)));
  const levels = ticks(Math.max(...heights, is_stacked ? 4 : 1), 4);
  const width = (PLOT.right - PLOT.left) / length;
  const x = (/** @type {number} */ at) => PLOT.left + at * width;
  const y = (/** @type {number} */ value) =>
    PLOT.bottom - (value / levels[levels.length - 1]) * (PLOT.bottom - PLOT.top);
  const plot = svg("svg", { viewBox: "0 0 560 172", role: "img", "aria-label": title });
  for (const level of levels) {
    plot.append(svg("line", { class: "rule", x1: PLOT.left, x2: PLOT.right, y1: y(level), y2: y(level) }));
    plot.append(svg("text", { x: PLOT.left - 6, y: y(level) + 4, "text-anchor": "end" }, COMPACT.format(level)));
  }
  for (const time of ticks(length * interval, 7).filter((time) => time < length * interval * 0.98)) {
    plot.append(
      svg("text", { x: x(time / interval), y: 166, "text-anchor": "middle" }, `${Number(time.toFixed(3))} s`),
    );
  }
  series.forEach(([, tone, values], layer) => {
    const outline = values.map((value, at) => {
      if (!is_stacked) return `V${y(value)}H${x(at + 1)}`;
      const base = columns[at].slice(0, layer).reduce((a, b) => a + b, 0);
      return `M${x(at)} ${y(base)}V${y(base + value)}h${width * 0.85}V${y(base)}z`;
    });
    const d = `M${PLOT.left} ${PLOT.bottom}${outline.join("")}${is_stacked ? "" : `V${PLOT.bottom}`}`;
    plot.append(svg("path", { class: `${is_stacked ? "bars" : "level"} ${tone}`, d }));
  });
  columns.forEach((column, at) => {
    const tip = `From ${at * interval} s: ${column.map((value, layer) => `${value} ${series[layer][0]}`).join(", ")}`;
    plot.append(svg("rect", { class: "tip", x: x(at), y: 0, width, height: PLOT.bottom }, svg("title", {}, tip)));
  });
  const legend = series.map(([name, tone]) => html("span", {}, html("i", { class: tone }), name));
  return html("figure", {}, html("figcaption", {}, html("b", {}, title), ...(legend.length > 1 ? legend : [])), plot);
}

eachSection("charts", (section, /** @type {Chart[]} */ charts) => section.append(...charts.map(drawChart)));
