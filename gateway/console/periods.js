// Choose how far back a page looks.

import { queryString } from "./api.js";
import { h } from "./dom.js";

const SECONDS = { "15 min": 900, "1 h": 3600, "6 h": 21_600, "24 h": 86_400, "7 d": 604_800, "30 d": 2_592_000 };

/** Links that set one parameter of the page's address. `options` are [value, label] pairs. */
export function segments(label, page, query, name, options) {
  const link = ([value, text]) => {
    const href = `#/${page}?${queryString({ ...query, after: null, [name]: value })}`;
    return h("a", { id: `${name}-${value}`, href, "aria-current": value === query[name] && "true" }, text);
  };
  return h("div.segments", { role: "group", "aria-label": label }, options.map(link));
}

/** The start of the chosen period, and the control that chooses it. */
export function period(page, query, usual) {
  const last = Object.hasOwn(SECONDS, query.last) ? query.last : usual;
  const options = Object.keys(SECONDS).map((name) => [name, name]);
  return {
    since: Math.floor(Date.now() / 1000) - SECONDS[last],
    chooser: segments("Period", page, { ...query, last }, "last", options),
  };
}
