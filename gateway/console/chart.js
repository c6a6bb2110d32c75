// Stacked bars over time, as SVG. Places are percentages, so the text keeps its size at any width.

import { h, svg } from "./dom.js";
import { roundStep, sum } from "./format.js";

const PLOT = 150;
const TOP = 10;

/**
 * Each column is {label, summary, parts: [{colour, value}], unknown}. `unknown` marks a column whose
 * true height is more than can be drawn.
 */
export function chart(title, columns, format, smallestStep = 0) {
  const most = Math.max(...columns.map((column) => sum(column.parts.map((part) => part.value))));
  const step = most ? Math.max(smallestStep, roundStep(most, 4)) : 1;
  const steps = Math.max(1, Math.ceil(most / step));
  const y = (value) => TOP + PLOT * (1 - value / (steps * step));
  const x = (place) => `${(100 * place) / columns.length}%`;
  const readout = h("p.readout.muted.small", { "aria-live": "polite" });
  const labelEvery = Math.ceil(columns.length / 4);

  const grid = Array.from({ length: steps + 1 }, (_, index) => index * step).map((value) => [
    svg("line", { x1: 0, x2: "100%", y1: y(value), y2: y(value) }),
    most > 0 && svg("text", { x: -8, y: y(value) + 4, "text-anchor": "end" }, format(value)),
  ]);
  const bars = columns.map(({ label, summary, parts, unknown }, index) => {
    const place = { x: x(index + 0.14), width: x(0.72) };
    const show = () => (readout.textContent = `${label}: ${summary}`);
    let height = 0;
    const stack = parts.map(({ colour, value }) =>
      svg(`rect.${colour}`, { ...place, y: y((height += value)), height: y(0) - y(value) }),
    );
    return svg(
      "g.column",
      {
        onpointerenter: show,
        onfocus: show,
        tabindex: parts.length > 0 && 0,
        "aria-label": `${label}: ${summary}`,
      },
      svg("rect.hover", { x: x(index), width: x(1), y: 0, height: TOP + PLOT }),
      unknown && svg("rect.unknown", { ...place, y: 1, height: y(height) - 1 }),
      stack,
      (columns.length - 1 - index) % labelEvery === 0 &&
        svg("text", { x: x(index + 0.5), y: TOP + PLOT + 18, "text-anchor": "middle" }, label),
    );
  });
  return h(
    "div.chart",
    readout,
    svg("svg", { role: "group", "aria-label": title, height: TOP + PLOT + 24 }, grid, bars),
  );
}
