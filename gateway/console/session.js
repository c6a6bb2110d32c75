// One session: what it cost, why, and each of its turns.

import { get, queryString } from "./api.js";
import { h } from "./dom.js";
import { compact, count, dollars, hitRate, moment, outcomeOf, percent, plural, spend, ZONE_NOTE } from "./format.js";
import { badge, card, facts, heading, legend, outcomeBadge, table, turnUrl } from "./parts.js";
import { stacks } from "./stacks.js";

const MISSES = {
  target_changed: "after a change of provider",
  compaction: "after a compaction",
  idle: "after a pause of over five minutes",
  other: "because the prompt's start changed, or the provider caches none of it",
};

export function pager(path, query, { has_more: more, last_id: last }) {
  const link = (text, after) => h("a.button", { href: `#/${path}?${queryString({ ...query, after })}` }, text);
  return (query.after || more) && h("div.row.end", query.after && link("First page"), more && link("Next page", last));
}

const COLUMNS = [
  ["Time", (t) => h("a.whole", { href: turnUrl(t.id) }, moment(t.time)), "nowrap"],
  ["Model", (t) => [t.model, h("div.muted.small", t.target)], "wrap.labelled"],
  ["What happened", happened, "wrap"],
  ["Input", (t) => count(t.input), "figure"],
  ["Cache hits", hitRate, "figure"],
  ["Output", (t) => count(t.output), "figure"],
  ["Cost", (t) => dollars(t.cost), "figure"],
];

/** `id` is still encoded, as it was in the address. */
export async function session(id, query) {
  const found = await get(`admin/sessions/${id}`, { key: query.key, after: query.after, limit: 200 });
  const turns = found.timeline.data;
  return h(
    "div.page",
    heading(`Session ${found.id}`, h("a.button", { href: "#/sessions" }, "All sessions")),
    h(
      "div.verdicts",
      card(
        "Cost",
        h("p.big", spend(found)),
        facts({
          Turns: count(found.turns),
          "Cache hits": hitRate(found),
          Compactions: count(found.compactions),
          "Provider changes": count(found.target_changes),
          Key: found.key,
          "End user": found.end_user,
          Began: moment(found.started_at),
        }),
      ),
      card("Why", h("ul.causes", causes(found).map((cause) => h("li", cause)))),
    ),
    card(
      "Tokens of each turn below",
      stacks("The tokens of each turn, which the table also gives", turns.map(bar), "tall"),
      legend([
        ["cached", "Input from the cache"],
        ["fresh", "Other input"],
        ["output", "Output"],
      ]),
    ),
    h("section.card.flush", { "aria-label": "Turns" }, table(COLUMNS, turns, "Turns")),
    pager(`sessions/${id}`, query, found.timeline),
    h("p.muted.small", ZONE_NOTE),
  );
}

function causes({ turns, input, cache_read: read, output, cost, compactions, cache_misses: misses }) {
  const missed = (miss) =>
    `${plural(miss.turns, "turn")} missed the cache, probably ${MISSES[miss.cause]}` +
    (miss.cost ? `, and cost ${dollars(miss.cost)}: ${percent(miss.cost, cost)} of the session.` : ".");
  return [
    ...misses.toSorted((a, b) => b.cost - a.cost).map(missed),
    `A turn sent ${compact(Math.round(input / turns))} tokens on average. In all, ${compact(input - read)} were ` +
      `not read from a cache, and ${compact(output)} were output.`,
    compactions > 0 && `The history was summarised ${plural(compactions, "time")}, which takes a model call.`,
  ].filter(Boolean);
}

const bar = (turn) => ({
  title: `${moment(turn.time)}: ${count(turn.input)} in, ${count(turn.output)} out, ${dollars(turn.cost)}`,
  parts: [
    ["output", turn.output],
    ["fresh", turn.input - turn.cache_read],
    ["cached", turn.cache_read],
  ],
});

function happened(turn) {
  return [
    h(
      "div.row.tight",
      outcomeBadge(outcomeOf(turn)),
      turn.compactions > 0 && badge("outline", "compacted"),
      turn.cache_miss && badge("warn", "cache miss"),
    ),
    turn.changed_from && h("div.muted.small", `Moved from ${turn.changed_from}`),
  ];
}
