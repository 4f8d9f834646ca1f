// Figures and names as the pages write them. A missing figure is a dash.

/** @typedef {number | null | undefined} Figure */
/**
 * @typedef {{usd: number, calls: number, input_tokens: number, output_tokens: number,
 *   unpriced_calls: number}} Spend
 */

/** @param {(value: number) => string} write @returns {(value: Figure) => string} */
const orDash = (write) => (value) => (value === null || value === undefined ? "–" : write(value));

/**
 * Rounds as the terminal does: to the even digit, where a value lies exactly between two.
 * @param {number} value @param {number} decimals
 */
export function fixed(value, decimals) {
  const [isTie, scale] = [Math.abs(value * 2 ** (decimals + 1)) % 2 === 1, 10 ** decimals];
  return (isTie ? (2 * Math.round((value * scale) / 2)) / scale : value).toFixed(decimals);
}

export const whole = orDash((value) => Number(fixed(value, 0)).toLocaleString("en"));
export const decimal = orDash((value) => {
  const rounded = Number(value.toPrecision(3));
  return (rounded && Math.abs(rounded) < 1e-4 ? rounded.toExponential() : String(rounded)).replace(/-/g, "−");
});
export const percent = orDash((score) => `${fixed(100 * score, 1)}%`);
export const points = orDash((gain) => `${gain < 0 ? "−" : "+"}${fixed(Math.abs(100 * gain), 1)}`);
export const dollars = orDash((usd) => {
  if (usd > 0 && usd < 0.00005) return "<$0.0001";
  return `$${fixed(usd, usd > 0 && usd < 0.1 ? 4 : 2)}`;
});

export const duration = orDash((millis) => {
  if (millis < 1000) return `${millis} ms`;
  return millis < 120_000 ? `${fixed(millis / 1000, 1)} s` : `${Math.round(millis / 60_000)} min`;
});

export const size = orDash((bytes) => {
  if (bytes < 1000) return count(bytes, "byte");
  return bytes < 1e6 ? `${Math.round(bytes / 1000)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
});

/** @param {number} number @param {string} noun */
export function count(number, noun) {
  return `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {Spend} spend */
export function cost({ usd, calls, unpriced_calls }) {
  if (!unpriced_calls) return dollars(usd);
  return unpriced_calls === calls
    ? "price unknown"
    : `${dollars(usd)} + ${count(unpriced_calls, "unpriced call")}`;
}

/** `raced_out` as `raced out`. @param {string} name */
export function words(name) {
  return name.replace(/[_-]/g, " ").toLowerCase();
}

/** @param {string} text */
export function capital(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** One of the archive's times, which are in UTC, in the reader's zone. @param {string} time */
export function moment(time) {
  const date = new Date(`${time.replace(" ", "T")}Z`);
  return date.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

/** @param {number} number */
export function candidateName(number) {
  return number === 0 ? "Baseline" : `Candidate ${number}`;
}

/** @param {Figure[]} figures */
export function sum(figures) {
  return figures.reduce((/** @type {number} */ total, figure) => total + (figure ?? 0), 0);
}

/** The mean of those that are there. @param {Figure[]} figures */
export function mean(figures) {
  const known = figures.filter((figure) => typeof figure === "number");
  return known.length ? sum(known) / known.length : null;
}
