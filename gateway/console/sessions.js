// Conversations and coding agents' sessions, and what each cost.

import { get, queryString } from "./api.js";
import { h } from "./dom.js";
import { count, hitRate, moment, spend, ZONE_NOTE } from "./format.js";
import { empty, field, heading, sessionUrl, table, toPlayground } from "./parts.js";
import { period, segments } from "./periods.js";
import { pager, session } from "./session.js";

const ORDERS = [
  ["recent", "Latest"],
  ["cost", "Costliest"],
];
const COLUMNS = [
  ["Session", (s) => [h("a.whole.wrap", { href: sessionUrl(s) }, s.id), h("div.muted.small.wrap", s.targets.join(", "))]],
  ["Caller", (s) => [s.key ?? "–", h("div.muted.small", s.end_user)], "wrap.labelled"],
  ["Last turn", (s) => moment(s.last_at), "nowrap.labelled"],
  ["Turns", (s) => count(s.turns), "figure"],
  ["Cache hits", hitRate, "figure"],
  ["Compactions", (s) => count(s.compactions), "figure"],
  ["Provider changes", (s) => count(s.target_changes), "figure"],
  ["Cost", spend, "figure"],
];

export async function sessions({ id, query, go }) {
  if (id) return session(id, query);
  const { key, after, order = "recent" } = query;
  const { since, chooser } = period("sessions", query, "7 d");
  const page = await get("admin/sessions", { since, key, after, order });
  const filter = (event) => {
    event.preventDefault();
    go(`#/sessions?${queryString({ ...query, after: null, key: event.target.elements.key.value.trim() })}`);
  };
  return h(
    "div.page",
    heading("Sessions", h("div.controls", segments("Order", "sessions", { ...query, order }, "order", ORDERS), chooser)),
    h(
      "form.filters.few",
      { onsubmit: filter },
      field("Key", h("input", { id: "key", name: "key", value: key })),
      h("button", "Filter"),
    ),
    h("section.card.flush", page.data.length ? table(COLUMNS, page.data, "Sessions") : none()),
    pager("sessions", query, page),
    h("p.muted.small", `Each session that was active in the period is summed whole. ${ZONE_NOTE}`),
  );
}

const none = () =>
  empty(
    "No sessions in this period",
    h(
      "p",
      "Turns are a session if they share a conversation, a chain of previous_response_id, ",
      "or a header such as x-session-id. Codex and Claude Code send one.",
    ),
    toPlayground(),
  );
