// A row of stacked bars, without axes.

import { h } from "./dom.js";
import { sum } from "./format.js";

/** Each bar is {title, parts}, and its parts are [colour, size] pairs from the top down. */
export function stacks(label, bars, classes = "") {
  const most = Math.max(...bars.map(({ parts }) => sum(parts.map(([, size]) => size))));
  const part = ([colour, size]) => size > 0 && h(`i.${colour}`, { style: { height: `${(100 * size) / most}%` } });
  return h(
    `div.stacks.${classes}`,
    { role: "img", "aria-label": label },
    bars.map(({ title, parts }) => h("span", { title }, parts.map(part))),
  );
}
