// Cost, tokens and requests over time, stacked by the target that answered.

import { chart } from "./chart.js";
import { h } from "./dom.js";
import { compact, count, dollars, plural, spend, sum } from "./format.js";
import { card, legend } from "./parts.js";

const HOUR = 3600;
export const DAY = 86400;
export const NO_TARGET = "(none answered)";
const COLOURS = 5; // Any further targets share one colour.
const MOST_COLUMNS = 100;
const SUMS = ["turns", "input", "output", "cost", "unpriced"];

const tokens = (row) => row.input + row.output;
const added = (rows) => Object.fromEntries(SUMS.map((name) => [name, sum(rows.map((row) => row[name]))]));
const dearestFirst = (a, b) => b.cost - a.cost || tokens(b) - tokens(a);

/** [value, rows] for each value of a dimension, the dearest first. */
export const grouped = (rows, name) =>
  [...Map.groupBy(rows, (row) => row[name])]
    .map(([value, members]) => ({ ...added(members), group: [value, members] }))
    .sort(dearestFirst)
    .map(({ group }) => group);

/** `report` is the usage by target and by `unit`, which is "hour" or "day". */
export function trend(report, unit) {
  const { total } = report;
  const targets = grouped(report.data, "target").map(([target]) => target);
  const colour = (target) => `series-${Math.min(COLOURS, targets.indexOf(target))}`;
  const all = periods(report, unit);
  const over = (value, summary) =>
    all.map(({ label, rows }) => ({
      label,
      summary: summary(added(rows)),
      parts: grouped(rows, "target")
        .map(([target, members]) => ({ colour: colour(target), value: value(added(members)) }))
        .sort((a, b) => a.colour.localeCompare(b.colour)),
      unknown: summary === spend && rows.some((row) => row.unpriced),
    }));
  const counted = (value) => [over(value, (row) => count(value(row))), compact, 1];
  const measure = (title, size, note, ...drawing) =>
    card(title, h("p.big", size), h("p.muted.small", note), chart(title, ...drawing));
  return [
    h(
      "div.charts",
      measure(
        "Cost",
        spend(total),
        total.unpriced
          ? `${plural(total.unpriced, "request")} had no known price.`
          : "Every request had a price.",
        over((row) => row.cost, spend),
        dollars,
      ),
      measure(
        "Tokens",
        compact(tokens(total)),
        `${compact(total.input)} in, ${compact(total.output)} out.`,
        ...counted(tokens),
      ),
      measure(
        "Requests",
        count(total.turns),
        total.estimated
          ? `${count(total.estimated)} failed, were cancelled or have estimated counts.`
          : "Turns, embeddings and relayed requests.",
        ...counted((row) => row.turns),
      ),
    ),
    legend([
      ...targets.slice(0, COLOURS).map((target) => [colour(target), target ?? NO_TARGET]),
      ...(targets.length > COLOURS ? [[`series-${COLOURS}`, "Others"]] : []),
      ...(total.unpriced ? [["unknown", "Cost not known"]] : []),
    ]),
  ];
}

/** The charts' columns. In a long range each holds several days, and is labelled with the first. */
function periods({ since, until, data }, unit) {
  const length = unit === "hour" ? HOUR : DAY * Math.ceil((until - since) / DAY / MOST_COLUMNS);
  const style =
    unit === "hour"
      ? { timeStyle: "short", hourCycle: "h23" }
      : { month: "short", day: "numeric", year: until - since > 366 * DAY ? "numeric" : undefined };
  const rows = Map.groupBy(data, (row) => Math.floor((Date.parse(row[unit]) / 1000 - since) / length));
  return Array.from({ length: Math.ceil((until - since) / length) }, (_, index) => ({
    label: new Date((since + index * length) * 1000).toLocaleString(undefined, { ...style, timeZone: "UTC" }),
    rows: rows.get(index) ?? [],
  }));
}
