// Cumulative distributions of times, on a logarithmic axis, since waits run from milliseconds to days.

/** @typedef {{label: string, series: number, percentiles: number[], reach: number}} Curve */
/** @typedef {{kind: "distribution", title: string, curves: Curve[]}} DistributionPlot */

/** A shorter time is drawn as this many seconds. */
const SHORTEST = 0.01;

/**
 * @param {DistributionPlot} plot
 * @param {number} width
 * @returns {SVGElement}
 */
function drawDistribution({ title, curves }, width) {
  const sheet = new Sheet(title, width);
  const power = (/** @type {number} */ time) => Math.log10(Math.max(time, SHORTEST));
  const powers = curves.flatMap(({ percentiles }) => percentiles.map(power));
  const least = Math.floor(Math.min(...powers));
  const most = Math.max(Math.ceil(Math.max(...powers)), least + 1);
  const { left, y } = sheet.levels(
    [0, 25, 50, 75, 100].map((it) => ({ value: it / 100, label: `${it}%` })),
    200,
  );
  const marks = Array.from({ length: most - least + 1 }, (_, at) => ({
    value: least + at,
    label: NUMBER.format(10 ** (least + at)),
  }));
  const x = linear(least, most, left, width - MARGIN - textWidth(marks[most - least].label) / 2);
  const keys = curves.map(({ label, series, percentiles, reach }) => {
    const style = {
      fill: "none",
      stroke: colourOf(series),
      "stroke-dasharray": SERIES_DASHES[series % SERIES_DASHES.length],
    };
    const points = percentiles.map((time, at) => `${x(power(time))} ${y((reach * at) / (percentiles.length - 1))}`);
    sheet.add(
      "path",
      { class: "curve", d: `M${points.join("L")}H${x(most)}`, "stroke-width": 1.8, ...style },
      svg("title", {}, label),
    );
    return { label, style };
  });
  sheet.axis(marks, x);
  sheet.caption("seconds to admission (logarithmic)");
  sheet.bottom += 4;
  sheet.legend(keys);
  return sheet.finish();
}
