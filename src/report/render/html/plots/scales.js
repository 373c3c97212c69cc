// Round numbers for axes, and how they are written.

/** @typedef {{value: number, label: string}} Tick */

const NUMBER = new Intl.NumberFormat("en", { maximumSignificantDigits: 6 });
/** @type {[name: string, size: number][]} */
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"].map((name, power) => [name, 1024 ** power]);
/** @type {[name: string, size: number][]} */
const TIME_UNITS = [
  ["s", 1],
  ["min", 60],
  ["h", 3600],
  ["d", 86400],
];

/**
 * About `count` round numbers, from at most `least` to at least `most`.
 * @param {number} least
 * @param {number} most
 * @param {number} count
 * @returns {Tick[]}
 */
function ticks(least, most, count) {
  const rough = (most - least || Math.abs(most) || 1) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.floor(least / step);
  const values = Array.from(
    { length: Math.max(Math.ceil(most / step) - first, 1) + 1 },
    (_, at) => (first + at) * step,
  );
  return values.map((value) => ({ value, label: NUMBER.format(value + 0).replace("-", "−") }));
}

/**
 * The same from zero, in the largest unit of which `most` has at least two.
 * @param {[name: string, size: number][]} units
 * @param {number} most
 * @param {number} count
 * @returns {Tick[]}
 */
function ticksIn(units, most, count) {
  const [name, size] = units.findLast(([, size]) => most >= 2 * size) ?? units[0];
  return ticks(0, most / size, count).map(({ value, label }) => ({ value: value * size, label: `${label} ${name}` }));
}

/**
 * One amount, in the largest unit of which it has at least two.
 * @param {[name: string, size: number][]} units
 * @param {number} value
 * @returns {string}
 */
function amountIn(units, value) {
  const [name, size] = units.findLast(([, size]) => value >= 2 * size) ?? units[0];
  return `${Number((value / size).toPrecision(4))} ${name}`;
}

/**
 * The function that takes one range to another.
 * @param {number} least
 * @param {number} most
 * @param {number} start
 * @param {number} end
 * @returns {(value: number) => number}
 */
function linear(least, most, start, end) {
  return (value) => Number((start + ((value - least) / (most - least)) * (end - start)).toFixed(2));
}
