// The part of a timeline that is in sight: its lanes' names, its scale, and how far it has been scrolled.

const LARGEST_SCALE = 2;

class Viewport {
  /**
   * @param {(mark: Mark) => void} choose
   * @param {(lane: string) => void} toggle
   */
  constructor(choose, toggle) {
    this.choose = choose;
    this.toggle = toggle;
    /** What was asked for. The drawing never gets narrower than the room for it. */
    this.scale = 1;
    this.drawing = new Drawing(layOut([]), 1, choose);
    /** @type {[selected: Mark | undefined, story: Line[]]} */
    this.highlighted = [undefined, []];
    this.names = html("div", { class: "names" });
    const help = "Timeline. The arrow keys, Home and End move along it, + and - zoom, and 0 shows all of it";
    this.scroller = html("div", { class: "scroller", role: "group", tabindex: 0, "aria-label": help });
    this.overview = new Overview(this.scroller);
    this.buttons = html(
      "span",
      { class: "zoom" },
      button("−", () => this.zoom(0.5), { "aria-label": "Zoom out" }),
      button("+", () => this.zoom(2), { "aria-label": "Zoom in" }),
      button("Fit", () => this.zoom(0), { "aria-label": "Fit the whole timeline" }),
    );
    this.element = html("div", {}, this.overview.element, html("div", { class: "lanes" }, this.names, this.scroller));
    this.element.addEventListener("keydown", (event) => {
      const factor = { "+": 2, "=": 2, "-": 0.5, 0: 0 }[event.key];
      if (factor !== undefined && !event.ctrlKey && !event.metaKey) this.zoom(factor);
    });
    this.scroller.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    onWidth(this.scroller, () => this.zoom(1));
  }

  /**
   * @param {Mark[]} marks
   * @returns {void}
   */
  show(marks) {
    const [layout, focused] = [layOut(marks), this.names.querySelector(":focus")?.textContent];
    const name = (/** @type {string} */ lane) =>
      button(lane, () => this.toggle(lane), { title: "Show only this controller, or all" });
    const names = layout.lanes.map(name);
    this.names.replaceChildren(...names);
    names.find((it) => it.textContent === focused)?.focus();
    this.overview.draw(layout);
    this.draw(layout);
  }

  /**
   * @param {Layout} layout
   * @returns {void}
   */
  draw(layout) {
    const fitting = Math.min(this.scroller.clientWidth / layout.width, LARGEST_SCALE);
    this.drawing = new Drawing(layout, Math.max(this.scale, fitting), this.choose);
    const empty = html("p", { class: "faint" }, "Nothing matches both filters.");
    this.scroller.replaceChildren(layout.places.size > 0 ? this.drawing.root : empty);
    this.drawing.highlight(...this.highlighted);
    this.overview.follow();
  }

  /**
   * Keeps one point where it is: the given one, or the selected mark if that is in sight, or else the middle.
   * @param {number} factor
   * @param {number} [fixed] From the left edge.
   * @returns {void}
   */
  zoom(factor, fixed) {
    const [{ scrollLeft, clientWidth }, { layout, scale }] = [this.scroller, this.drawing];
    const selected = (this.drawing.point(this.highlighted[0])?.x ?? -1) - scrollLeft;
    const x = fixed ?? (selected >= 0 && selected <= clientWidth ? selected : clientWidth / 2);
    if (factor !== 1) this.scale = Math.min(scale * factor, LARGEST_SCALE);
    this.draw(layout);
    this.scroller.scrollLeft = ((scrollLeft + x) / scale) * this.drawing.scale - x;
    this.overview.follow();
  }

  /**
   * A pinch on a touchpad comes as the wheel with Ctrl too.
   * @param {WheelEvent} event
   * @returns {void}
   */
  wheel(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const factor = 2 ** Math.min(Math.max(-event.deltaY / 100, -1), 1);
    this.zoom(factor, event.clientX - this.scroller.getBoundingClientRect().left);
  }

  /**
   * Marks the selection, and brings it into sight.
   * @param {Mark | undefined} selected
   * @param {Line[]} story
   * @returns {void}
   */
  highlight(selected, story) {
    this.highlighted = [selected, story];
    this.drawing.highlight(selected, story);
    const [{ scrollLeft, scrollWidth, clientWidth }, x] = [this.scroller, this.drawing.point(selected)?.x];
    this.overview.point(x && x / scrollWidth);
    if (x && (x < scrollLeft + SPACING || x > scrollLeft + clientWidth - SPACING))
      this.scroller.scrollLeft = x - clientWidth * 0.6;
    this.overview.follow();
  }
}
