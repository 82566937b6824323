// @ts-check
// Writes numbers as the other formats do, and reads them back for sorting.

const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

/** @param {number} number */
const grouped = (number) => number.toLocaleString("en");

/** @param {number} number @param {string} noun */
const count = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} value @param {number} digits The significant ones. */
function formatValue(value, digits = 4) {
  const size = Math.abs(value);
  if (size === 0) return "0";
  if (size < 1e-5 || size >= 1e9) return value.toExponential(digits - 1);
  return value.toFixed(Math.max(0, digits - 1 - Math.floor(Math.log10(size))));
}

/** As short as an axis needs. @param {number} value */
function formatTick(value) {
  const power = Math.abs(value) < 1e4 ? 0 : Math.min(4, Math.floor(Math.log10(Math.abs(value)) / 3));
  return Number((value / 1000 ** power).toPrecision(6)) + ["", "k", "M", "G", "T"][power];
}

/** @param {number} bytes */
function formatSize(bytes) {
  const power = SIZE_UNITS.findLastIndex((_, power) => power === 0 || (bytes > 0 && bytes % 1024 ** power === 0));
  return `${bytes / 1024 ** power} ${SIZE_UNITS[power]}`;
}

/** @param {number} change */
const formatChange = (change) =>
  `${change < 0 ? "−" : "+"}${Math.abs(change * 100).toFixed(Math.abs(change) < 1 ? 1 : 0)}%`;

/** @param {number} change */
const formatChangeTick = (change) =>
  `${change < 0 ? "−" : change > 0 ? "+" : ""}${formatTick(Math.abs(change * 100))}%`;

/** @param {number | null} low @param {number | null} high @param {(end: number) => string} format */
const formatRange = (low, high, format) => (low === null || high === null ? "" : `${format(low)} to ${format(high)}`);

/** The number that a cell starts with, in bytes or seconds if it has such a unit. @param {string} text */
function parseQuantity(text) {
  const unit = text.split(" ")[1];
  const factor = unit === "min" ? 60 : unit === "h" ? 3600 : 1024 ** Math.max(0, SIZE_UNITS.indexOf(unit));
  return parseFloat(text) * factor;
}

/** Puts gpu2 before gpu10. */
const byName = new Intl.Collator("en", { numeric: true }).compare;
