// @ts-check
// Scales, axes, lines and markers in SVG.

/** @typedef {{at: (value: number) => number, ticks: number[], isLog?: boolean}} Scale */

/** The lines differ in marker as well as in colour. */
const MARKERS = [
  "M-2.8 0a2.8 2.8 0 1 0 5.6 0a2.8 2.8 0 1 0-5.6 0",
  "M-2.5-2.5h5v5h-5z",
  "M0-3.6L3.6 0 0 3.6-3.6 0z",
  "M0-3.4L3.4 2.6h-6.8z",
  "M0 3.4L3.4-2.6h-6.8z",
  "M-1-3.4h2v2.4h2.4v2h-2.4v2.4h-2v-2.4h-2.4v-2h2.4z",
];
const MARGIN = { left: 48, right: 22, top: 10, bottom: 22 };

/** @param {number[]} values */
const extent = (values) => [
  values.reduce((a, b) => Math.min(a, b), Infinity),
  values.reduce((a, b) => Math.max(a, b), -Infinity),
];

/** @param {number} low @param {number} high @param {number} from @param {number} to @returns {Scale["at"]} */
const between = (low, high, from, to) => (value) =>
  from + (high > low ? (value - low) / (high - low) : 0.5) * (to - from);

/**
 * From round number to round number, in about `steps` steps.
 * @param {number[]} values @param {number} from @param {number} to @param {number} steps
 * @returns {Scale}
 */
function linearScale(values, from, to, steps) {
  const [low, high] = extent(values);
  const rough = (high - low || Math.abs(high) || 1) / steps;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const [first, last] = [Math.floor(low / step), Math.ceil(high / step)];
  const ticks = Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
  return { at: between(first * step, last * step, from, to), ticks };
}

/** @param {number[]} values @param {number} from @param {number} to @returns {Scale} */
function logScale(values, from, to) {
  const [low, high] = extent(values).map(Math.log10);
  const margin = (high - low) / 20;
  const at = between(low - margin, high + margin, from, to);
  const every = Math.ceil((high - low) / 6);
  const ticks = [];
  for (let power = Math.floor(low); power <= high + margin; power += every) {
    ticks.push(
      ...(high - low < 2.2 ? [1, 2, 5] : high - low < 3.2 ? [1, 3] : [1]).map((factor) => factor * 10 ** power),
    );
  }
  const isInside = (/** @type {number} */ tick) =>
    Math.log10(tick) >= low - margin && Math.log10(tick) <= high + margin;
  return {
    at: (value) => at(Math.log10(Math.max(value, 10 ** (low - margin)))),
    ticks: ticks.filter(isInside),
    isLog: true,
  };
}

/**
 * Has a tick at as many of `xs` as there is room to name.
 * @param {number[]} xs Ascending.
 * @param {(x: number) => number} warp @param {number} width @param {number} room For one name.
 * @returns {Scale}
 */
function acrossScale(xs, warp, width, room) {
  const inner = between(warp(xs[0]), warp(xs[xs.length - 1]), MARGIN.left + 8, width - MARGIN.right);
  const at = (/** @type {number} */ x) => inner(warp(x));
  /** @type {number[]} */
  const ticks = [];
  for (const x of xs) if (ticks.length === 0 || at(x) - at(ticks[ticks.length - 1]) >= room) ticks.push(x);
  return { at, ticks };
}

/** @param {number} width @param {number} height @param {string} label @param {Content[]} children */
const drawing = (width, height, label, ...children) =>
  shape("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label }, ...children);

/** @param {Scale} y @param {number} width @param {(tick: number) => string} format */
const levels = (y, width, format) =>
  y.ticks.flatMap((tick) => [
    shape("path", {
      class: tick === 0 ? "zero" : "rule",
      d: `M${MARGIN.left} ${Math.round(y.at(tick)) + 0.5}H${width}`,
    }),
    shape("text", { class: "end", x: MARGIN.left - 6, y: y.at(tick) + 4 }, format(tick)),
  ]);

/** @param {Scale} x @param {number} height @param {(tick: number) => string} format */
const names = (x, height, format) =>
  x.ticks.map((tick) => shape("text", { class: "middle", x: x.at(tick), y: height - 5 }, format(tick)));

/** @param {number} index @param {number} x @param {number} y @param {string} tone */
const marker = (index, x, y, tone = "") =>
  shape("path", {
    class: `marker ${tone}`,
    d: MARKERS[index],
    transform: `translate(${x} ${y})${tone ? " scale(1.35)" : ""}`,
  });

/** @param {number} index */
const swatch = (index) =>
  shape(
    "svg",
    { class: `swatch line${index}`, viewBox: "-9 -5 18 10" },
    shape("path", { class: "stroke", d: "M-9 0H9" }),
    marker(index, 0, 0),
  );

/**
 * A line, its band and its markers. It breaks where it lacks one of `xs`, so that a missing value stays missing.
 * @param {Point[]} points @param {number} index @param {number[]} xs @param {Scale} x @param {Scale} y
 */
function trace(points, index, xs, x, y) {
  /** @type {Point[][]} */
  const stretches = [];
  points.forEach((point, at) => {
    if (at === 0 || xs.indexOf(point[0]) > xs.indexOf(points[at - 1][0]) + 1) stretches.push([]);
    stretches[stretches.length - 1].push(point);
  });
  /** @param {Point[]} own @param {1 | 2 | 3} field */
  const path = (own, field) => own.map((point) => `${x.at(point[0])} ${y.at(point[field] ?? point[1])}`).join("L");
  const toneOf = (/** @type {Point} */ point) => (point[4] && /good|bad/.test(point[4].tone) ? point[4].tone : "");
  const isSparse = (x.at(xs[xs.length - 1]) - x.at(xs[0])) / xs.length > 7;
  return shape(
    "g",
    { class: `line${index}` },
    ...stretches.map((own) => shape("path", { class: "band", d: `M${path(own, 2)}L${path(own.toReversed(), 3)}z` })),
    ...stretches.map((own) => shape("path", { class: "stroke", d: `M${path(own, 1)}` })),
    ...points.map(
      (point) => (isSparse || toneOf(point)) && marker(index, x.at(point[0]), y.at(point[1]), toneOf(point)),
    ),
  );
}
