// A timeline: which marks are shown and which is selected, for its stories, filters, lanes and panel.

class Timeline {
  /**
   * @param {Element} section
   * @param {TimelineData} data
   */
  constructor(section, { marks, summary }) {
    TIMELINES.push(this);
    this.marks = linkCauses(marks);
    this.stories = storiesOf(section).map((story) => linesOf(story, this.marks));
    this.told = new Set(this.stories.flat().map((line) => line.mark));
    /** The story whose numbers the marks carry. */
    this.story = this.stories[0] ?? [];
    this.selected = opening(this.story, this.marks);
    /** @type {Mark[]} */
    this.shown = [];
    const choose = (/** @type {Mark} */ mark) => visit(this, mark);
    this.filters = new Filters(this.marks, () => this.refilter());
    this.viewport = new Viewport(choose, (lane) => this.filters.toggle(lane));
    this.inspector = new Inspector(this.marks, choose);
    this.stage = html("div", {}, this.viewport.element, this.inspector.element);
    const controls = html("div", { class: "controls" }, ...this.filters.elements, this.viewport.buttons, legend());
    section.append(...summary.map((text) => html("p", { class: "faint" }, text)), controls, this.stage);
    this.viewport.scroller.addEventListener("keydown", (event) => this.move(event));
    for (const story of this.stories) story.forEach((line) => this.link(story, line));
    this.refilter();
  }

  /**
   * @param {Line[]} story
   * @param {Line} line
   * @returns {void}
   */
  link(story, { link, mark }) {
    link.href = addressOf(this, mark);
    link.addEventListener("click", (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      this.story = story;
      visit(this, mark);
      this.stage.scrollIntoView({ block: "nearest" });
    });
  }

  /** @returns {void} */
  draw() {
    const isHidden = (/** @type {Mark} */ mark) =>
      this.filters.hidesAsIdle(mark) && !this.told.has(mark) && mark !== this.selected;
    this.shown = this.marks.filter((mark) => this.filters.allows(mark) && !isHidden(mark));
    this.viewport.show(this.shown);
  }

  /**
   * If the filters now hide the selected mark, the nearest that is left takes its place.
   * @returns {void}
   */
  refilter() {
    this.draw();
    const step = this.selected?.step ?? 0;
    const nearest = () => this.shown.toSorted((a, b) => Math.abs(a.step - step) - Math.abs(b.step - step))[0];
    this.select(this.selected && this.shown.includes(this.selected) ? this.selected : nearest());
  }

  /**
   * @param {Mark | undefined} mark
   * @returns {void}
   */
  select(mark) {
    this.selected = mark;
    if (mark && !this.shown.includes(mark)) {
      this.filters.reveal(mark);
      this.draw();
    }
    for (const line of this.stories.flat()) line.link.ariaCurrent = line.mark === mark ? "true" : null;
    this.viewport.highlight(mark, this.story);
    this.inspector.show(mark);
  }

  /**
   * Left and right go to the next mark, and up and down to the nearest in the next lane.
   * @param {KeyboardEvent} event
   * @returns {void}
   */
  move(event) {
    const { shown, selected } = this;
    if (!selected || event.altKey || event.metaKey) return;
    const [at, { lanes }] = [shown.indexOf(selected), this.viewport.drawing.layout];
    const across = (/** @type {number} */ way) => {
      const lane = lanes[lanes.indexOf(selected.lane) + way];
      const own = [...shown.keys()].filter((it) => shown[it].lane === lane);
      return own.sort((a, b) => Math.abs(a - at) - Math.abs(b - at))[0] ?? at;
    };
    const next = {
      ArrowLeft: at - 1,
      ArrowRight: at + 1,
      ArrowUp: across(-1),
      ArrowDown: across(1),
      Home: 0,
      End: shown.length - 1,
    }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    this.select(shown[next] ?? selected);
  }
}

eachSection("timeline", (section, /** @type {TimelineData} */ data) => new Timeline(section, data));
addEventListener("popstate", restoreSelections);
restoreSelections();
