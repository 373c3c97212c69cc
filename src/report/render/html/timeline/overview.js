// The whole timeline in one strip, with a frame round the part that is in sight. Dragging it and the keys move that part.

const OVERVIEW_HEIGHT = 44;
/** Later ones are drawn over earlier ones. */
const OVERVIEW_TONES = {
  faint: ["reconcile", "read", "note"],
  plain: ["created", "changed", "removed"],
  warning: ["empty", "delay", "release"],
  bad: ["refused", "fault", "process"],
};

class Overview {
  /** @param {HTMLElement} scroller */
  constructor(scroller) {
    this.scroller = scroller;
    this.strip = svg("svg", { viewBox: `0 0 1000 ${OVERVIEW_HEIGHT}`, preserveAspectRatio: "none" });
    this.frame = html("div", { class: "frame" });
    this.cursor = html("div", { class: "cursor" });
    const role = {
      role: "slider",
      tabindex: 0,
      "aria-label": "Overview of the timeline",
      "aria-valuemin": 0,
      "aria-valuemax": 100,
    };
    this.element = html("div", { class: "overview", ...role }, this.strip, this.frame, this.cursor);
    scroller.addEventListener("scroll", () => this.follow());
    this.element.addEventListener("keydown", (event) => this.press(event));
    this.element.addEventListener("pointerdown", (event) => {
      this.element.setPointerCapture(event.pointerId);
      this.drag(event);
    });
    this.element.addEventListener("pointermove", (event) => {
      if (this.element.hasPointerCapture(event.pointerId)) this.drag(event);
    });
  }

  /**
   * @param {Layout} layout
   * @returns {void}
   */
  draw({ lanes, places, width }) {
    const row = (OVERVIEW_HEIGHT - 4) / lanes.length;
    const paths = Object.entries(OVERVIEW_TONES).map(([tone, outcomes]) => {
      const own = [...places].filter(([mark]) => outcomes.includes(outcomeOf(mark)));
      const strokes = own.map(([, place]) => `M${((place.x / width) * 1000).toFixed(1)} ${2 + place.row * row}v${row}`);
      return svg("path", { d: strokes.join(""), stroke: `var(--${tone})` });
    });
    this.strip.replaceChildren(...paths);
  }

  /**
   * @param {number | undefined} share How far along the selected mark is.
   * @returns {void}
   */
  point(share) {
    this.cursor.hidden = share === undefined;
    this.cursor.style.left = `${(share ?? 0) * 100}%`;
  }

  /** @returns {void} */
  follow() {
    const { scrollLeft, scrollWidth, clientWidth } = this.scroller;
    this.frame.style.left = `${(scrollLeft / scrollWidth) * 100}%`;
    this.frame.style.width = `${(clientWidth / scrollWidth) * 100}%`;
    this.element.setAttribute(
      "aria-valuenow",
      ((scrollLeft / Math.max(scrollWidth - clientWidth, 1)) * 100).toFixed(0),
    );
  }

  /**
   * @param {PointerEvent} event
   * @returns {void}
   */
  drag(event) {
    const [{ left, width }, { scrollWidth, clientWidth }] = [this.element.getBoundingClientRect(), this.scroller];
    this.scroller.scrollLeft = ((event.clientX - left) / width) * scrollWidth - clientWidth / 2;
  }

  /**
   * @param {KeyboardEvent} event
   * @returns {void}
   */
  press(event) {
    const { scrollWidth: all, clientWidth: sight } = this.scroller;
    const page = Math.max(all / 10, sight);
    const by = { ArrowLeft: -sight / 2, ArrowRight: sight / 2, PageUp: -page, PageDown: page, Home: -all, End: all }[
      event.key
    ];
    if (!by || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.scroller.scrollLeft += by;
  }
}
