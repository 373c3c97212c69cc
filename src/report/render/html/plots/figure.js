// The frame of a plot, which draws it at whatever width it has, and saves it as a file.

/** @typedef {TimePlot | IntervalPlot | DistributionPlot} Plot */
/** @typedef {{kind: "choice", plots: Plot[]}} PlotChoice */

/** A saved plot is as wide as a column of a paper can shrink, and is dark on white whatever the page is. */
const SAVED_WIDTH = 480;
/** @type {Record<string, string>} */
const SAVED_COLOURS = { ink: "#000", faint: "#444", rule: "#ddd", plain: "#2563eb", bad: "#c62828" };

/**
 * @param {Plot} plot
 * @param {number} width
 * @returns {SVGElement}
 */
function drawPlot(plot, width) {
  if (plot.kind === "time") return drawTime(plot, width);
  return plot.kind === "intervals" ? drawIntervals(plot, width) : drawDistribution(plot, width);
}

/**
 * @param {Plot} plot
 * @returns {void}
 */
function savePlot(plot) {
  const drawing = drawPlot(plot, SAVED_WIDTH);
  for (const tip of drawing.querySelectorAll(".tip")) tip.remove();
  for (const attribute of [...drawing.querySelectorAll("*")].flatMap((it) => [...it.attributes]))
    attribute.value = attribute.value.replace(/^var\(--(\w+)\)$/, (_, name) => SAVED_COLOURS[name]);
  drawing.prepend(svg("rect", { width: "100%", height: "100%", fill: "#fff" }));
  const href = `data:image/svg+xml;charset=utf-8,${encodeURIComponent(new XMLSerializer().serializeToString(drawing))}`;
  html("a", {
    href,
    download: `${plot.title
      .toLowerCase()
      .replace(/[^a-z0-9]+/g, "-")
      .slice(0, 80)}.svg`,
  }).click();
}

/**
 * @param {Plot | PlotChoice} shown
 * @returns {HTMLElement}
 */
function figure(shown) {
  const plots = shown.kind === "choice" ? shown.plots : [shown];
  const choice = html("select", { "aria-label": "Figure" }, ...plots.map(({ title }) => html("option", {}, title)));
  const [area, current] = [html("div"), () => plots[choice.selectedIndex]];
  const draw = () => area.replaceChildren(drawPlot(current(), area.clientWidth));
  choice.addEventListener("change", draw);
  onWidth(area, draw);
  const save = button("Save as SVG", () => savePlot(current()));
  return html("figure", {}, area, html("figcaption", {}, ...(plots.length > 1 ? [choice] : []), save));
}

eachSection("charts", (section, /** @type {(Plot | PlotChoice)[]} */ plots) => section.append(...plots.map(figure)));
