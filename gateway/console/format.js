// Numbers, times and names as people read them.

const number = (options) => new Intl.NumberFormat("en-US", options).format;
const currency = { style: "currency", currency: "USD" };
const cents = number(currency);
const fractions = number({ ...currency, maximumSignificantDigits: 3 });

export const count = number();
export const compact = number({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = (part, whole) => `${Math.round((100 * part) / whole)}%`;
export const hitRate = ({ cache_read: read, input }) => (input ? percent(read, input) : "–");
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const words = (code) => code.replaceAll("_", " ");
/** Embeddings and token counts have records too, but no steps, tool calls or bodies. */
const NOT_TURNS =
  /^(embeddings|token_count|transcription|translation|speech|image_generation|image_edit|moderation|completion)$/;
export const isTurn = ({ surface }) => !NOT_TURNS.test(surface);
/** A turn that asks for approval has completed, but its work has not. */
export const outcomeOf = (record) => (record.awaits_approval ? "awaits_approval" : record.outcome);
export const sum = (values) => values.reduce((total, value) => total + value, 0);

export function dollars(cost) {
  if (cost == null) return "unknown";
  const short = fractions(cost);
  return cost >= 1 || (cost > 0 && !/\.\d\d/.test(short)) ? cents(cost) : short;
}

/** The cost of many turns, of which some may have no price. */
export function spend({ cost, unpriced }) {
  if (!unpriced) return dollars(cost);
  return cost ? `≥ ${dollars(cost)}` : "unknown";
}

export function duration(seconds) {
  if (seconds == null) return "–";
  if (seconds < 0.001) return "<1 ms";
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${Number(seconds.toPrecision(3))} s`;
  const whole = Math.round(seconds);
  return `${Math.floor(whole / 60)} min ${whole % 60} s`;
}

/** The zone in which `moment` writes times. */
export const timeZone = new Intl.DateTimeFormat().resolvedOptions().timeZone;
export const ZONE_NOTE = `Times are in ${timeZone}.`;

export function moment(seconds) {
  const clock = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
  return new Date(seconds * 1000).toLocaleString(undefined, { month: "short", day: "numeric", ...clock });
}

/** A round step that divides `most` into about `parts`. */
export function roundStep(most, parts) {
  const power = 10 ** Math.floor(Math.log10(most / parts));
  return power * [1, 2, 5, 10].find((factor) => factor * power * parts >= most * 0.999);
}
