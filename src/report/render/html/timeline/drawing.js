// Draws a timeline's lanes at some scale, with an arrow from each cause.

const LANE = 30;
const AXIS = 24;
/** Below this scale, arrows and pauses would cover the marks. */
const DETAILED = 0.4;

class Drawing {
  /**
   * @param {Layout} layout
   * @param {number} scale
   * @param {(mark: Mark) => void} choose
   */
  constructor(layout, scale, choose) {
    this.layout = layout;
    this.scale = scale;
    this.height = AXIS + layout.lanes.length * LANE;
    const [arrows, nodes] = [svg("g"), svg("g")];
    for (const mark of layout.places.keys()) {
      if (scale >= DETAILED) arrows.append(...this.arrow(mark));
      nodes.appendChild(this.node(mark)).addEventListener("click", () => choose(mark));
    }
    /** What goes with the selection: the arrows of its causes below the marks, and its ring and the numbers above. */
    this.chain = svg("g", { class: "chain" });
    this.labels = svg("g", { class: "labels" });
    const size = { width: Math.floor(layout.width * scale), height: this.height };
    this.root = svg("svg", size, this.axis(), arrows, this.chain, nodes, this.labels);
  }

  /**
   * @param {Mark | undefined} mark
   * @returns {{x: number, y: number} | undefined}
   */
  point(mark) {
    const place = mark && this.layout.places.get(mark);
    return place && { x: place.x * this.scale, y: AXIS + (place.row + 0.5) * LANE };
  }

  /** @returns {SVGElement} */
  axis() {
    const [axis, end] = [svg("g"), this.layout.width * this.scale];
    let labelled = -Infinity;
    for (const [mark, place] of this.layout.places) {
      const [x, isDetailed] = [(place.x - SPACING) * this.scale, this.scale >= DETAILED];
      const hasLabel = x - labelled > (place.isAfterPause || !isDetailed ? 90 : 300) && (x < end - 75 || labelled < 0);
      if (hasLabel) axis.append(svg("text", { x: (labelled = x) + 3, y: 15 }, `${mark.at.toFixed(3)} s`));
      if (isDetailed ? place.isAfterPause : hasLabel)
        axis.append(svg("line", { class: "rule", x1: x, x2: x, y1: 4, y2: this.height }));
    }
    return axis;
  }

  /**
   * An arrow from the nearest cause that is drawn, if there is one.
   * @param {Mark} mark
   * @returns {SVGElement[]}
   */
  arrow(mark) {
    let cause = mark.cause;
    while (cause && !this.layout.places.has(cause)) cause = cause.cause;
    const [from, to] = [this.point(cause), this.point(mark)];
    if (!from || !to) return [];
    // It keeps to its lane for as long as it can, so that long arrows do not cross the others.
    const [turn, end] = [Math.max(from.x, to.x - 40), to.x - 5 * Math.min(this.scale, 1)];
    const bend = (to.x - turn) * 0.6;
    const curve = `M${from.x} ${from.y}H${turn}C${turn + bend} ${from.y} ${end - bend} ${to.y} ${end} ${to.y}`;
    return [svg("path", { class: `arrow to-${mark.kind}`, d: `${curve}m-4-3l4 3l-4 3` })];
  }

  /**
   * @param {Mark} mark
   * @returns {SVGElement}
   */
  node(mark) {
    const [point, size] = [this.point(mark), Math.min(Math.max(this.scale, DETAILED), 1)];
    const transform = `translate(${point?.x} ${point?.y}) scale(${size})`;
    const node = svg("g", { class: "mark", transform }, svg("circle", { class: "halo", r: 10 }));
    if (staleReads(mark).length > 0) node.append(svg("circle", { class: "stale", r: 8 }));
    node.append(symbol(outcomeOf(mark)), svg("title", {}, mark.title));
    return node;
  }

  /**
   * Shows the selection with its chain of causes, and a story's numbers. One that would cover the last is left out.
   * @param {Mark | undefined} selected
   * @param {Line[]} story
   * @returns {void}
   */
  highlight(selected, story) {
    const chain = selected ? [selected, ...causesOf(selected)] : [];
    this.chain.replaceChildren(...chain.flatMap((mark) => this.arrow(mark)));
    const own = this.point(selected);
    this.labels.replaceChildren(...(own ? [svg("circle", { class: "ring", cx: own.x, cy: own.y, r: 10 })] : []));
    /** @type {Map<number, number>} */
    const lastInLane = new Map();
    story.forEach(({ mark, isHarm }, at) => {
      const point = this.point(mark);
      if (!point || (!isHarm && point.x - (lastInLane.get(point.y) ?? -Infinity) < 14)) return;
      lastInLane.set(point.y, point.x);
      this.labels.append(
        svg("text", { class: isHarm ? "number harm" : "number", x: point.x, y: point.y - 11 }, String(at + 1)),
      );
    });
  }
}
