// Each target's health now, and how its recent attempts went.

import { get } from "./api.js";
import { h } from "./dom.js";
import { count, duration, moment, percent, plural, words } from "./format.js";
import { badge, empty, heading, table, toPlayground, turnUrl } from "./parts.js";

const COLUMNS = [
  ["Target", (t) => [h("div", t.target), h("div.muted.small", t.aliases.join(", "))]],
  ["State", state],
  ["Latest attempts", latest, "wide"],
  ["Attempts", (t) => count(t.attempts), "figure"],
  ["Failed", (t) => (t.attempts ? percent(t.failures, t.attempts) : "–"), "figure"],
  ["First token, median", (t) => duration(t.first_token_seconds), "figure.wide"],
  ["Last failure", lastFailure, "nowrap.labelled"],
];

export async function targets({ go }) {
  const { data, turns } = await get("console/api/targets");
  const none = empty(
    "No targets yet",
    h("p", "A target appears here once an alias names it or a turn calls it."),
    toPlayground(),
  );
  return h(
    "div.page",
    heading("Targets", h("button", { id: "refresh", onclick: () => go(location.hash) }, "Refresh")),
    h("section.card.flush", data.length ? table(COLUMNS, data) : none),
    h(
      "p.muted.small",
      "An alias's target that keeps failing cools down: it is tried last until a probe succeeds. ",
      turns > 0 && `The figures are from the last ${plural(turns, "turn")}.`,
    ),
  );
}

function state({ healthy, attempts, latest }) {
  if (healthy === false) return badge("bad", "cooling down");
  if (!attempts) return badge("plain", "no recent calls");
  return latest.at(-1) === "ok" ? badge("good", "healthy") : badge("warn", "last call failed");
}

function latest({ latest }) {
  const label = `${latest.filter((result) => result !== "ok").length} of the last ${latest.length} failed`;
  const mark = (result) => h(`i.${result === "ok" ? "passed" : "failed"}`, { title: words(result) });
  return h("div.marks", { role: "img", "aria-label": label }, latest.map(mark));
}

function lastFailure({ last_failure: failure }) {
  if (!failure) return "–";
  return [
    h("a", { href: turnUrl(failure.turn) }, words(failure.result)),
    h("div.muted.small", moment(failure.time)),
  ];
}
