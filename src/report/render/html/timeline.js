// The timeline: a lane for each controller, marks in the order in which they happened, and an arrow from each cause.

/** @typedef {{marks: Mark[], summary: string[]}} TimelineData */

const LANE = 30;
const AXIS = 24;
const SPACING = 18;
/** Work comes in bursts of milliseconds, so a pause longer than this is drawn as one gap, whatever its length. */
const PAUSE = 0.05;

/** @type {Record<string, [label: string, outline: string]>} */
const SYMBOLS = {
  changed: ["write", "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0"],
  empty: ["empty write", "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0"],
  refused: ["refused", "M-4.5-4.5l9 9m0-9l-9 9"],
  reconcile: ["reconcile", "M-2-6h4v12h-4z"],
  delay: ["delay", "M-5-6h10L-5 6h10z"],
  release: ["end of delay", "M-4-6l9 6l-9 6z"],
  fault: ["fault", "M2-8l-7 9h4l-1 7l7-9h-4z"],
  process: ["process", "M0-6l6 6l-6 6l-6-6z"],
};

/**
 * @param {string} kind
 * @returns {SVGElement}
 */
function symbol(kind) {
  return svg("path", { class: kind, d: (SYMBOLS[kind] ?? SYMBOLS.changed)[1] });
}

/** @returns {HTMLElement} */
function legend() {
  const entry = (/** @type {string} */ label, /** @type {SVGElement} */ shape) =>
    html("span", {}, svg("svg", { viewBox: "-10 -10 20 20" }, shape), label);
  const entries = Object.entries(SYMBOLS).map(([kind, [label]]) => entry(label, symbol(kind)));
  return html("div", { class: "legend" }, ...entries, entry("stale read", svg("circle", { class: "stale", r: 8 })));
}

/**
 * The lines of the story, if any, that a timeline follows.
 * @param {Element} section
 * @returns {Element[]}
 */
function storyBefore(section) {
  for (let it = section.previousElementSibling; it && !it.matches(".timeline"); it = it.previousElementSibling) {
    if (it.matches(".story")) return [...it.children];
  }
  return [];
}

class Timeline {
  /**
   * @param {Element} section
   * @param {TimelineData} data
   */
  constructor(section, { marks, summary }) {
    this.marks = marks;
    this.selected = -1;
    /** The causes of some write. Any other reconcile is idle. */
    this.fruitful = new Set(marks.flatMap((mark) => (mark.request ? [mark.cause] : [])));
    /** @type {Map<number, number>} The story's number for a mark. */
    this.numbers = new Map();
    /** @type {Map<number, {x: number, y: number, node: SVGElement, arrow?: SVGElement}>} */
    this.shown = new Map();
    this.filter = html(
      "select",
      { "aria-label": "Object" },
      html("option", { value: "" }, "All objects"),
      ...this.choices(),
    );
    this.idle = html("input", { type: "checkbox" });
    this.names = html("div", { class: "names" });
    this.scroller = html("div", {
      class: "scroller",
      tabindex: 0,
      "aria-label": "Timeline; the arrow keys move along it",
    });
    this.panel = html("div", { class: "inspector", "aria-live": "polite" });
    section.append(
      ...summary.map((text) => html("p", { class: "faint" }, text)),
      html("div", { class: "controls" }, this.filter, html("label", {}, this.idle, "Idle reconciles"), legend()),
      html("div", { class: "lanes" }, this.names, this.scroller),
      this.panel,
    );
    for (const control of [this.filter, this.idle]) control.addEventListener("change", () => this.draw());
    this.scroller.addEventListener("keydown", (event) => this.move(event));
    this.link(storyBefore(section));
    this.draw();
    this.select(this.opening());
  }

  /** @returns {HTMLElement[]} */
  choices() {
    /** @type {(label: string, field: "job" | "object") => HTMLElement} */
    const group = (label, field) => {
      const names = [...new Set(this.marks.map((mark) => mark[field] ?? ""))].filter(Boolean).sort();
      return html("optgroup", { label }, ...names.map((name) => html("option", { value: `${field} ${name}` }, name)));
    };
    return [group("A job with its Workloads and Pods", "job"), group("One object", "object")];
  }

  /**
   * Numbers the marks that a story tells of, and lets its lines select them.
   * @param {Element[]} story
   * @returns {void}
   */
  link(story) {
    for (const [at, line] of story.entries()) {
      const [step, kind] = [Number(line.getAttribute("data-step")), line.getAttribute("data-kind")];
      const kinds = kind === "delay" || kind === "fault" ? [kind] : ["request", "reconcile", "process", "release"];
      const lane = line.querySelector("b")?.textContent;
      const isAt = (/** @type {Mark} */ mark) =>
        mark.lane === lane && (mark.step === step || mark.returned?.[1] === step);
      const found = kinds.map((wanted) => this.marks.findIndex((mark) => mark.kind === wanted && isAt(mark)));
      const index = found.find((it) => it >= 0);
      if (index === undefined) continue;
      if (!this.numbers.has(index)) this.numbers.set(index, at + 1);
      line.classList.add("linked");
      line.addEventListener("click", () => {
        this.select(index);
        this.panel.scrollIntoView({ block: "nearest" });
      });
    }
  }

  /**
   * The story's delayed write, first refusal or last write, or else the run's first refusal or first write.
   * @returns {number}
   */
  opening() {
    const writes = [...this.marks.keys()].filter((at) => this.marks[at].request);
    const told = writes.filter((at) => this.numbers.has(at));
    const isRefused = (/** @type {number} */ at) => this.marks[at].request?.outcome === "refused";
    const isLate = (/** @type {number} */ at) => this.marks[at - 1]?.kind === "release";
    return told.find(isLate) ?? told.find(isRefused) ?? told.at(-1) ?? writes.find(isRefused) ?? writes[0] ?? -1;
  }

  /**
   * @param {number} index
   * @returns {boolean}
   */
  isWanted(index) {
    const mark = this.marks[index];
    const isIdle = mark.kind === "reconcile" && !this.fruitful.has(index) && !this.numbers.has(index);
    const matches = ["", `job ${mark.job}`, `object ${mark.object}`].includes(this.filter.value) || !mark.object;
    return index === this.selected || (matches && (this.idle.checked || !isIdle));
  }

  /** @returns {void} */
  draw() {
    const wanted = [...this.marks.keys()].filter((index) => this.isWanted(index));
    const rank = (/** @type {string} */ lane) => (lane === "user" ? "" : lane.startsWith("kubelet") ? "~" : lane);
    const lanes = [...new Set(wanted.map((at) => this.marks[at].lane))].sort((a, b) => (rank(a) < rank(b) ? -1 : 1));
    const [height, axis, arrows, nodes] = [AXIS + lanes.length * LANE, svg("g"), svg("g"), svg("g")];
    let [x, last, labelled] = [0, -Infinity, -Infinity];
    this.shown.clear();
    for (const index of wanted) {
      const mark = this.marks[index];
      const isBurst = mark.at - last > PAUSE;
      [x, last] = [x + SPACING * (isBurst ? 2 : 1), mark.at];
      if (x - labelled > (isBurst ? 64 : 300)) {
        labelled = x;
        axis.append(svg("text", { x: x - 10, y: 15 }, `${mark.at.toFixed(3)} s`));
      }
      if (isBurst) axis.append(svg("line", { class: "rule", x1: x - SPACING, x2: x - SPACING, y1: 4, y2: height }));
      const y = AXIS + (lanes.indexOf(mark.lane) + 0.5) * LANE;
      const arrow = this.arrow(index, x, y);
      if (arrow) arrows.append(arrow);
      this.shown.set(index, { x, y, node: nodes.appendChild(this.node(index, x, y)), arrow });
    }
    this.names.replaceChildren(...lanes.map((lane) => html("div", {}, lane)));
    this.scroller.replaceChildren(svg("svg", { width: x + 70, height }, axis, arrows, nodes));
    this.highlight();
  }

  /**
   * An arrow from the nearest cause that is drawn.
   * @param {number} index
   * @param {number} x
   * @param {number} y
   * @returns {SVGElement | undefined}
   */
  arrow(index, x, y) {
    const from = causesOf(this.marks, index)
      .map((at) => this.shown.get(at))
      .find(Boolean);
    if (!from) return undefined;
    // It keeps to its lane for as long as it can, so that long arrows do not cross the others.
    const [turn, end] = [Math.max(from.x, x - 40), x - 5];
    const bend = (x - turn) * 0.6;
    const curve = `M${from.x} ${from.y}H${turn}C${turn + bend} ${from.y} ${end - bend} ${y} ${end} ${y}`;
    return svg("path", { class: `arrow to-${this.marks[index].kind}`, d: `${curve}m-4-3l4 3l-4 3` });
  }

  /**
   * @param {number} index
   * @param {number} x
   * @param {number} y
   * @returns {SVGElement}
   */
  node(index, x, y) {
    const mark = this.marks[index];
    const node = svg(
      "g",
      { class: "mark", transform: `translate(${x} ${y})` },
      svg("circle", { class: "halo", r: 10 }),
    );
    if (staleReads(mark).length > 0) node.append(svg("circle", { class: "stale", r: 8 }));
    node.append(symbol(mark.request?.outcome ?? mark.kind), svg("title", {}, mark.title));
    const number = this.numbers.get(index);
    if (number) node.append(svg("text", { class: "number", y: -10 }, String(number)));
    node.addEventListener("click", () => this.select(index));
    return node;
  }

  /**
   * @param {number} index
   * @returns {void}
   */
  select(index) {
    if (index < 0) return;
    this.selected = index;
    if (this.shown.has(index)) this.highlight();
    else this.draw();
    this.panel.replaceChildren(...inspect(this.marks, index, (at) => this.select(at)));
  }

  /**
   * Marks the selection and its chain of causes, and brings it into sight.
   * @returns {void}
   */
  highlight() {
    for (const it of this.scroller.querySelectorAll(".selected")) it.classList.remove("selected");
    const own = this.shown.get(this.selected);
    if (!own) return;
    own.node.classList.add("selected");
    for (const at of [this.selected, ...causesOf(this.marks, this.selected)])
      this.shown.get(at)?.arrow?.classList.add("selected");
    const { scrollLeft, clientWidth } = this.scroller;
    if (own.x < scrollLeft + SPACING || own.x > scrollLeft + clientWidth - SPACING)
      this.scroller.scrollLeft = own.x - clientWidth * 0.6;
  }

  /**
   * @param {KeyboardEvent} event
   * @returns {void}
   */
  move(event) {
    const [way, order] = [{ ArrowLeft: -1, ArrowRight: 1 }[event.key], [...this.shown.keys()]];
    if (!way) return;
    event.preventDefault();
    this.select(order[order.indexOf(this.selected) + way] ?? this.selected);
  }
}

eachSection("timeline", (section, /** @type {TimelineData} */ data) => new Timeline(section, data));
