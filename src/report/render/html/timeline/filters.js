// The controls that narrow a timeline to a controller, a job or an object.

const BY_NAME = new Intl.Collator("en", { numeric: true }).compare;

/**
 * @typedef {[label: string, of: (mark: Mark) => string | undefined]} Grouping
 */

/** A list of names in groups, of which one can be chosen. */
class Choice {
  /**
   * @param {string} label
   * @param {Mark[]} marks
   * @param {Record<string, Grouping>} groups
   */
  constructor(label, marks, groups) {
    this.groups = groups;
    const lists = Object.entries(groups).map(([key, [label, of]]) => {
      const names = [...new Set(marks.map((mark) => of(mark) ?? ""))].filter(Boolean).sort(BY_NAME);
      return html("optgroup", { label }, ...names.map((name) => html("option", { value: `${key} ${name}` }, name)));
    });
    const all = html("option", { value: "" }, `All ${label.toLowerCase()}s`);
    this.element = html("select", { "aria-label": label }, all, ...lists);
  }

  /**
   * @param {Mark} mark
   * @returns {boolean}
   */
  allows(mark) {
    const chosen = this.element.value;
    return !chosen || Object.entries(this.groups).some(([key, [, of]]) => chosen === `${key} ${of(mark)}`);
  }
}

class Filters {
  /**
   * @param {Mark[]} marks
   * @param {() => void} changed
   */
  constructor(marks, changed) {
    this.changed = changed;
    this.controller = new Choice("Controller", marks, {
      component: ["Every controller of a component", (mark) => mark.lane.split("/")[0]],
      lane: ["One controller", (mark) => mark.lane],
    });
    this.object = new Choice("Object", marks, {
      job: ["A job with its Workloads and Pods", (mark) => mark.job],
      object: ["One object", (mark) => mark.object],
    });
    this.idle = html("input", { type: "checkbox" });
    this.elements = [this.controller.element, this.object.element, html("label", {}, this.idle, "Idle reconciles")];
    for (const element of this.elements) element.addEventListener("change", changed);
  }

  /**
   * A process that stops or starts bears on every object.
   * @param {Mark} mark
   * @returns {boolean}
   */
  allows(mark) {
    return this.controller.allows(mark) && (mark.kind === "process" || this.object.allows(mark));
  }

  /**
   * @param {Mark} mark
   * @returns {boolean}
   */
  hidesAsIdle(mark) {
    return mark.kind === "reconcile" && !mark.isFruitful && !this.idle.checked;
  }

  /**
   * Lifts whichever filter hides a mark.
   * @param {Mark} mark
   * @returns {void}
   */
  reveal(mark) {
    if (this.allows(mark)) return;
    for (const choice of [this.controller, this.object]) if (!choice.allows(mark)) choice.element.value = "";
  }

  /**
   * Shows one lane alone or, if it is alone, all of them.
   * @param {string} lane
   * @returns {void}
   */
  toggle(lane) {
    const list = this.controller.element;
    list.value = list.value === `lane ${lane}` ? "" : `lane ${lane}`;
    this.changed();
  }
}
