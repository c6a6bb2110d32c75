// Which target is down, and where its traffic went.

import { get } from "./api.js";
import { h } from "./dom.js";
import { count, duration, moment, percent, plural, words, ZONE_NOTE } from "./format.js";
import { badge, empty, heading, legend, table, toPlayground, turnUrl } from "./parts.js";
import { period } from "./periods.js";
import { stacks } from "./stacks.js";

const STATES = {
  cooling: ["bad", "cooling down"],
  failing: ["bad", "last call failed"],
  hanging: ["warn", "not answering"],
  healthy: ["good", "healthy"],
  idle: ["plain", "idle"],
};
const COLOURS = { failed: "failed", abandoned: "backoff", rejected: "other", answered: "passed" };
const note = (...text) => h("div.muted.small.why", text);
const reasons = (counts) =>
  Object.entries(counts)
    .map(([reason, number]) => `${count(number)} ${words(reason)}`)
    .join(", ");

const TARGETS = [
  ["Target", (t) => [h("div.wrap", t.target), note(t.aliases.join(", "))]],
  ["State", (t) => [badge(...STATES[t.state]), note(why(t))]],
  ["Over time", overTime, "labelled"],
  ["Attempts", (t) => count(t.attempts), "figure"],
  ["Failed", (t) => [share(t.failed, t), note(reasons(t.errors))], "figure"],
  ["Abandoned", (t) => share(t.abandoned, t), "figure"],
  ["First output", firstOutput, "figure"],
  ["Last failure", lastFailure, "labelled"],
];
const FALLBACKS = [
  ["From", (f) => f.source, "wrap.labelled"],
  ["To", (f) => f.destination, "wrap.labelled"],
  ["Because", (f) => reasons(f.reasons), "labelled"],
  ["Times", (f) => count(f.count), "figure"],
  ["Last", (f) => moment(f.last_at), "figure"],
];

export async function targets({ query, go }) {
  const { since, chooser } = period("targets", query, "1 h");
  const report = await get("admin/targets", { since });
  const refresh = h("button", { id: "refresh", onclick: () => go(location.hash) }, "Refresh");
  return h(
    "div.page",
    heading("Targets", h("div.controls", chooser, refresh)),
    report.data.length ? content(report) : h("section.card", none()),
  );
}

const none = () =>
  empty("No targets yet", h("p", "A target appears here once an alias names it or a turn calls it."), toPlayground());

function content({ data, fallbacks, since }) {
  const rank = (target) => Object.keys(STATES).indexOf(target.state);
  const worstFirst = data.toSorted((a, b) => rank(a) - rank(b));
  return [
    h("section.card.flush", { "aria-label": "Health" }, table(TARGETS, worstFirst, "Targets")),
    legend([
      [COLOURS.answered, "Answered"],
      [COLOURS.failed, "Failed"],
      [COLOURS.abandoned, "Abandoned: the caller left before any output"],
      [COLOURS.rejected, "The request's own fault, which does not count"],
    ]),
    h(
      "section.card.flush",
      { "aria-label": "Fallbacks" },
      h("h2", "Fallbacks"),
      fallbacks.length ? table(FALLBACKS, fallbacks, "Fallbacks") : h("p.muted", "None in this period."),
    ),
    h(
      "p.muted.small",
      `Since ${moment(since)}. ${ZONE_NOTE} First output is the median wait, rounded up. `,
      "A cooling target is tried last until a probe succeeds, and turns that skip it are not fallbacks.",
    ),
  ];
}

/** Attempts that failed by the request's own fault are left out. */
function share(number, { attempts, rejected }) {
  if (attempts === rejected) return "–";
  const text = percent(number, attempts - rejected);
  return number && text === "0%" ? "<1%" : text;
}

function firstOutput({ first_output_p50: median, first_output_p95: slow }) {
  return median == null ? "–" : [`≤ ${duration(median)}`, note(`p95 ≤ ${duration(slow)}`)];
}

function why({ state, cooling, abandoned_after: waited }) {
  if (state === "hanging") return `Its callers leave after waiting up to ${duration(waited)}.`;
  if (!cooling) return null;
  if (!cooling.reason) return "Another worker saw it fail.";
  const { reason, failures, until, keys } = cooling;
  return [
    `${plural(failures, "failure")} in a row, the last: ${words(reason)}. `,
    keys && `Only for ${keys.map((key) => key ?? "callers without a key").join(", ")}. `,
    until * 1000 > Date.now() ? `Until ${moment(until)}.` : "The next turn will probe it.",
  ];
}

function overTime(target) {
  const names = Object.keys(COLOURS);
  const said = (counts) => names.map((name) => `${count(counts[name])} ${name}`).join(", ");
  const bar = (slot) => ({
    title: `${moment(slot.start)}: ${said(slot)}`,
    parts: names.map((name) => [COLOURS[name], slot[name]]),
  });
  return stacks(said(target), target.series.map(bar));
}

function lastFailure({ last_failure: failure }) {
  if (!failure) return "–";
  const result = failure.result === "cancelled" ? "abandoned" : words(failure.result);
  return [h("a", { href: turnUrl(failure.turn) }, result), note(moment(failure.time)), note(failure.message)];
}
