// The SVG that a plot is drawn on. Its title, legend and style are all inside it, so that it can be saved as it is.

/** @typedef {{label: string, style: Attributes}} Key */

const FONT = "Helvetica, Arial, sans-serif";
const LINE = 15;
const MARGIN = 8;
/** Colours that readers with any colour vision tell apart. Lines differ in their dashes too. */
const SERIES_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8a8a8a"];
const SERIES_DASHES = ["none", "7 3", "2 3", "9 3 2 3"];
const RULER = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));

/**
 * @param {string} text
 * @param {string} [weight]
 * @returns {number}
 */
function textWidth(text, weight = "normal") {
  RULER.font = `${weight} 12px ${FONT}`;
  return RULER.measureText(text).width;
}

/**
 * Breaks a text after spaces and punctuation or, where a word is too long, anywhere.
 * @param {string} text
 * @param {number} width
 * @param {string} [weight]
 * @returns {string[]}
 */
function wrap(text, width, weight) {
  const fits = (/** @type {string} */ line) => textWidth(line.trimEnd(), weight) <= width;
  const lines = [""];
  for (const piece of text.split(/(?<=[ =/])/).flatMap((word) => (fits(word) ? [word] : [...word]))) {
    if (fits(lines.at(-1) + piece)) lines[lines.length - 1] += piece;
    else lines.push(piece);
  }
  return lines.map((line) => line.trimEnd());
}

/**
 * @param {number} series
 * @returns {string}
 */
function colourOf(series) {
  return SERIES_COLOURS[series % SERIES_COLOURS.length];
}

class Sheet {
  /**
   * @param {string} title
   * @param {number} width
   */
  constructor(title, width) {
    this.width = width;
    /** How far down it has been filled. */
    this.bottom = 0;
    this.root = svg("svg", { role: "img", "aria-label": title, "font-family": FONT, "font-size": 12 });
    this.paragraph(title, { "font-weight": "bold" });
    this.bottom += MARGIN;
  }

  /**
   * @param {string} tag
   * @param {Attributes} attributes
   * @param {...Child} children
   * @returns {void}
   */
  add(tag, attributes, ...children) {
    this.root.append(svg(tag, attributes, ...children));
  }

  /**
   * @param {string} text
   * @param {Attributes} attributes
   * @returns {void}
   */
  text(text, attributes) {
    this.add("text", { fill: "var(--ink)", ...attributes }, text);
  }

  /**
   * Adds lines of text below what is there.
   * @param {string} text
   * @param {Attributes} attributes
   * @returns {void}
   */
  paragraph(text, attributes) {
    for (const line of wrap(text, this.width - 2 * MARGIN, "bold"))
      this.text(line, { x: MARGIN, y: (this.bottom += LINE), ...attributes });
  }

  /**
   * Adds a legend below what is there, with as many keys to a line as fit.
   * @param {Key[]} keys
   * @returns {void}
   */
  legend(keys) {
    let x = Infinity;
    for (const { label, style } of keys) {
      const lines = wrap(label, this.width - 2 * MARGIN - 30);
      if (lines.length > 1 || x + 30 + textWidth(label) > this.width - MARGIN)
        [x, this.bottom] = [MARGIN, this.bottom + LINE];
      this.add("path", { d: `M${x} ${this.bottom - 4}h24`, "stroke-width": 2, ...style });
      lines.forEach((line, at) => this.text(line, { x: x + 30, y: (this.bottom += at > 0 ? LINE : 0) }));
      x = lines.length > 1 ? Infinity : x + 44 + textWidth(label);
    }
  }

  /**
   * Draws labelled rules across a plot of this height, below what is there. Returns where the plot begins on the left,
   * and the place of each value.
   * @param {Tick[]} levels
   * @param {number} height
   * @returns {{left: number, y: (value: number) => number}}
   */
  levels(levels, height) {
    const left = 2 * MARGIN + Math.max(...levels.map(({ label }) => textWidth(label)));
    const y = linear(
      levels[0].value,
      levels[levels.length - 1].value,
      this.bottom + MARGIN + height,
      this.bottom + MARGIN,
    );
    for (const { value, label } of levels) {
      this.add("path", { d: `M${left} ${y(value)}H${this.width - MARGIN}`, stroke: "var(--rule)" });
      this.text(label, { x: left - 6, y: y(value) + 4, "text-anchor": "end", fill: "var(--faint)" });
    }
    this.bottom += MARGIN + height;
    return { left, y };
  }

  /**
   * Labels the horizontal axis below what is there. A label that would touch the last one or the edge is left out.
   * @param {Tick[]} marks
   * @param {(value: number) => number} x
   * @returns {void}
   */
  axis(marks, x) {
    let free = 0;
    for (const { value, label } of marks) {
      const half = textWidth(label) / 2;
      this.add("path", { d: `M${x(value)} ${this.bottom}v4`, stroke: "var(--faint)" });
      if (x(value) - half < free || x(value) + half > this.width) continue;
      this.text(label, { x: x(value), y: this.bottom + LINE + 2, "text-anchor": "middle", fill: "var(--faint)" });
      free = x(value) + half + MARGIN;
    }
    this.bottom += LINE + 4;
  }

  /**
   * @param {string} text
   * @returns {void}
   */
  caption(text) {
    this.paragraph(text, { x: this.width / 2, "text-anchor": "middle", fill: "var(--faint)" });
  }

  /** @returns {SVGElement} */
  finish() {
    const height = this.bottom + MARGIN;
    return fill(this.root, { width: this.width, height, viewBox: `0 0 ${this.width} ${height}` }, []);
  }
}
