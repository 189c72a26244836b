// Spells numbers, times and paths for people.

const GROUPED = new Intl.NumberFormat("en-US");
const COMPACT = new Intl.NumberFormat("en-US", {
  notation: "compact",
  maximumSignificantDigits: 3,
});
/** Rounds as the table's cells were rounded. */
const TENTHS = new Intl.NumberFormat("en-US", {
  maximumFractionDigits: 1,
  roundingMode: "halfEven",
});

/** @param {number} number */
export const count = (number) => GROUPED.format(number);

/** @param {number} number */
export const compact = (number) => COMPACT.format(number);

/**
 * @param {number} number
 * @param {number} base
 * @param {string[]} units
 */
function scaled(number, base, units) {
  let unit = 0;
  for (; number >= base && unit < units.length - 1; unit++) number /= base;
  return `${TENTHS.format(number)} ${units[unit]}`;
}

/** @param {number} number */
export const bytes = (number) => scaled(number, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);

/** @param {number} number */
export const nanos = (number) => scaled(number, 1000, ["ns", "µs", "ms", "s"]);

/**
 * Says 0% and 100% only of none and all.
 * @param {number} part
 * @param {number} whole
 */
export function share(part, whole) {
  if (part === 0 || part >= whole) return part === 0 ? "0%" : "100%";
  const percent = Math.round((part * 100) / whole);
  return { 0: "<1%", 100: ">99%" }[percent] ?? `${percent}%`;
}

/**
 * `1.25 s`, `12:05`, `3:20:00`
 * @param {number} seconds
 * @param {number} longest The longest time that it stands beside, which sets the form.
 */
export function elapsed(seconds, longest = seconds) {
  const millis = Math.round(seconds * 1000);
  if (longest < 120) return `${Number(seconds.toFixed(4))} s`;
  const two = (/** @type {number} */ number) => (number < 10 ? "0" : "") + number;
  const [minutes, rest] = [Math.floor(millis / 60000), two((millis % 60000) / 1000)];
  if (longest < 3600) return `${minutes}:${rest}`;
  return `${Math.floor(minutes / 60)}:${two(minutes % 60)}:${rest}`;
}

/**
 * A path's folder, with its slash, and the rest.
 * @param {string} path
 */
export function split(path) {
  const cut = path.startsWith("/") ? path.lastIndexOf("/") + 1 : 0;
  return [path.slice(0, cut), path.slice(cut)];
}

/**
 * A file's name, or its whole path if one of `others` has that name too.
 * @param {string} path
 * @param {string[]} others
 */
export function shortName(path, others) {
  const name = split(path)[1];
  return name === "" || others.some((other) => other !== path && split(other)[1] === name)
    ? path
    : name;
}
