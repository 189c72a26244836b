// Spells numbers, times and paths for people.

const GROUPED = new Intl.NumberFormat("en-US");
const COMPACT = new Intl.NumberFormat("en-US", {
  notation: "compact",
  maximumSignificantDigits: 3,
});
/** For no decimal and for one. They round as the terminal's table does. */
const FIXED = [0, 1].map(
  (digits) =>
    new Intl.NumberFormat("en-US", {
      minimumFractionDigits: digits,
      maximumFractionDigits: digits,
      roundingMode: "halfEven",
      useGrouping: false,
    }),
);

/** @param {number} number */
export const count = (number) => GROUPED.format(number);

/** @param {number} number */
export const compact = (number) => COMPACT.format(number);

/**
 * `512 B`, `64.0 MiB`
 * @param {number} number
 */
export function bytes(number) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; number >= 1023.95 && unit < units.length - 1; unit++) number /= 1024;
  return `${FIXED[Math.min(unit, 1)].format(number)} ${units[unit]}`;
}

/**
 * `64 MiB`
 * @param {number} number
 */
export const roundBytes = (number) => bytes(number).replace(".0 ", " ");

/**
 * `850 ns`, `1.4 ms`, `12 s`
 * @param {number} number
 */
export function nanos(number) {
  if (number === 0) return "0";
  const units = ["ns", "µs", "ms", "s"];
  let unit = 0;
  for (; number >= 999.5 && unit < units.length - 1; unit++) number /= 1000;
  return `${FIXED[Number(number < 9.95 && unit > 0)].format(number)} ${units[unit]}`;
}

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
  const micros = Math.round(seconds * 1e6);
  if (longest < 120) return `${micros / 1e6} s`;
  const two = (/** @type {number} */ number) => (number < 10 ? "0" : "") + number;
  const [minutes, rest] = [Math.floor(micros / 6e7), two((micros % 6e7) / 1e6)];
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
 * The smallest of 1, 2 and 5 times a power of ten that is at least `least`.
 * @param {number} least
 */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}
