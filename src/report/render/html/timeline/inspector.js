// The panel under a timeline: what one mark did, what it had read, and why it happened.

/** A long chain of causes is a loop, and its last turns show it, so the rest waits to be asked for. */
const SHORT_CHAIN = 12;

class Inspector {
  /**
   * @param {Mark[]} marks
   * @param {(mark: Mark) => void} choose
   */
  constructor(marks, choose) {
    this.marks = marks;
    this.choose = choose;
    this.element = html("div", {
      class: "inspector",
      role: "region",
      "aria-label": "Selected mark",
      "aria-live": "polite",
      tabindex: -1,
    });
  }

  /**
   * The focus stays in the panel if it was there, so that Enter goes on up a chain of causes.
   * @param {Mark | undefined} mark
   * @returns {void}
   */
  show(mark) {
    const hadFocus = this.element.contains(document.activeElement);
    this.element.replaceChildren(...(mark ? [this.account(mark), this.causes(mark)] : []));
    if (hadFocus)
      (this.element.querySelector("aside")?.querySelector("button") ?? this.element).focus({ preventScroll: true });
    this.element.scrollTop = 0;
  }

  /**
   * @param {Mark} mark
   * @returns {HTMLElement}
   */
  link(mark) {
    return button(html("span", {}, html("b", {}, mark.lane), ` ${mark.title}`), () => this.choose(mark));
  }

  /**
   * A delay, a fault and a request at one step are marks of their own, and each tells of the others.
   * @param {Mark} mark
   * @returns {HTMLElement}
   */
  account(mark) {
    const beside = (/** @type {Mark["kind"]} */ kind) =>
      mark.kind === "delay"
        ? undefined
        : this.marks.find((it) => it.kind === kind && it.step === mark.step && it.lane === mark.lane);
    const [outcome, fault] = [outcomeOf(mark), mark.kind === "request" ? beside("fault") : undefined];
    const told = (mark.kind === "fault" ? beside("request") : undefined) ?? mark;
    const delay = mark.kind === "delay" ? mark : beside("release")?.cause;
    return html(
      "div",
      {},
      html(
        "h3",
        {},
        `${mark.lane}: ${mark.title} `,
        html("mark", { class: outcome }, SYMBOLS[outcome] && !mark.request ? SYMBOLS[outcome][0] : outcome),
      ),
      html("p", { class: "faint" }, `At ${mark.at.toFixed(4)} s, step ${mark.step}`),
      ...(delay ? [this.delay(delay, mark)] : []),
      ...(fault ? [html("p", { class: "bad" }, `${fault.title}.`)] : []),
      ...describeRequest(told),
      ...(mark.returned ? [html("p", {}, `Result: ${mark.returned[0].result}`)] : []),
      ...(mark.notes ?? []).map((note) => html("p", {}, note)),
      ...staleReads(told).flatMap(describeStale),
    );
  }

  /**
   * How long a delay lasted, with a way to its other end.
   * @param {Mark} start
   * @param {Mark} shown
   * @returns {HTMLElement}
   */
  delay(start, shown) {
    const end = this.marks.find((it) => it.kind === "release" && it.cause === start);
    if (!end) return html("p", { class: "warning" }, "The delay does not end in what the timeline shows.");
    const [length, from, to] = [end.at - start.at, start.at, end.at].map((time) => `${time.toFixed(4)} s`);
    const other =
      shown === start
        ? button("Go to its end", () => this.choose(end))
        : button("Go to its start", () => this.choose(start));
    return html("p", { class: "warning" }, `Delayed for ${length}, from ${from} until ${to}. `, other);
  }

  /**
   * @param {Mark} mark
   * @returns {HTMLElement}
   */
  causes(mark) {
    const [chain, item] = [[...causesOf(mark)], (/** @type {Mark} */ it) => html("li", {}, this.link(it))];
    const [list, rest] = [html("ol", {}, ...chain.slice(0, SHORT_CHAIN).map(item)), chain.slice(SHORT_CHAIN)];
    const more = button(
      `Show ${rest.length} earlier ${rest.length > 1 ? "causes" : "cause"}`,
      () => {
        list.append(...rest.map(item));
        list.querySelectorAll("button")[SHORT_CHAIN].focus();
        more.remove();
      },
      { class: "more" },
    );
    const why = chain.length > 0 ? list : html("p", { class: "faint" }, "Nothing that is shown.");
    return html("aside", {}, html("h4", {}, "Caused by"), why, ...(rest.length > 0 ? [more] : []));
  }
}
