// Search the record of turns. The filters and the page are in the address, so a search can be shared.

import { baseUrl, get, queryString } from "./api.js";
import { h } from "./dom.js";
import { hasFailed } from "./failure.js";
import { compact, dollars, duration, isTurn, moment, outcomeOf, plural, words, ZONE_NOTE } from "./format.js";
import {
  badge,
  empty,
  field,
  heading,
  notice,
  outcomeBadge,
  select,
  table,
  toPlayground,
  turnUrl,
} from "./parts.js";
import { mishaps, timeByKind } from "./spans.js";

const PAGE = 50;
const MINUTE = 60;
const MORE_FILTERS = {
  team: "Team",
  tag: "Tag",
  session: "Session",
  model: "Requested model",
  target: "Last target",
  failed_at: "Target that failed",
};
const FILTERS = ["id", "user", "key", "outcome", "since", "until", ...Object.keys(MORE_FILTERS)];

export const searchUrl = (query) => `#/turns?${queryString(query)}`;

export async function turns({ about, query, go }) {
  const filters = Object.fromEntries(FILTERS.map((name) => [name, query[name]?.trim()]));
  const { older, newer } = query;
  const found = await get("admin/turns", { ...filters, after: older, before: newer, limit: PAGE }).then(
    (page) => results(page, filters, query),
    (error) => {
      if (error.status !== 400) throw error;
      return h("section.card", empty("This search can't be run", notice("bad", error.message), clear()));
    },
  );
  return h(
    "div.page",
    heading("Turns", h("button", { id: "refresh", onclick: () => go(location.hash) }, "Refresh")),
    search(about, filters, go),
    found,
  );
}

function results({ data, has_more: more, last_id: edge }, filters, { older, newer }) {
  // A search can pause with an empty page. Then only `edge` says where to go on from.
  const toNewer = newer ? more && (data[0]?.id ?? edge) : older && data[0]?.id;
  const toOlder = newer ? data.at(-1)?.id : more && edge;
  const link = (label, cursor) =>
    h("a.button", { id: label.toLowerCase(), href: searchUrl({ ...filters, ...cursor }) }, label);
  const searched = older || newer || Object.values(filters).some(Boolean);
  const nothing = more ? notYet(newer ? "Newer" : "Older") : searched ? noMatch() : noTurns();
  return [
    h("section.card.flush", data.length ? list(data) : nothing),
    h(
      "div.row.end",
      Boolean(older || newer) && link("Newest"),
      Boolean(toNewer) && link("Newer", { newer: toNewer }),
      Boolean(toOlder) && link("Older", { older: toOlder }),
    ),
  ];
}

function search(about, filters, go) {
  const text = (name, placeholder) =>
    h("input", { id: name, name, placeholder, value: filters[name], spellcheck: "false" });
  const time = (name, seconds) =>
    h("input", { id: name, name, type: "datetime-local", value: localTime(seconds) });
  const outcomes = [["", "Any"], ...[...about.outcomes, "awaits_approval"].map((name) => [name, words(name)])];
  const onsubmit = (event) => {
    event.preventDefault();
    const query = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]));
    // The API's `until` is the first moment that is left out, and "To" is the last minute that is included.
    query.since &&= Math.max(0, Date.parse(query.since) / 1000);
    query.until &&= Math.max(1, Date.parse(query.until) / 1000 + MINUTE);
    go(searchUrl(query));
  };
  const more = Object.entries(MORE_FILTERS);
  const form = h(
    "form.search",
    { role: "search", onsubmit },
    h(
      "div.filters",
      field("Request or reply id", text("id", "req_…")),
      field("End user", text("user")),
      (about.key || filters.key) && field("Key", text("key")),
      field("Outcome", select({ id: "outcome", name: "outcome" }, outcomes, filters.outcome)),
      field("From", time("since", filters.since || NaN)),
      field("To", time("until", (filters.until || NaN) - 1)),
      h("button.primary", { id: "search" }, "Search"),
    ),
    h(
      "details",
      { open: more.some(([name]) => filters[name]) },
      h("summary.muted.small", "More filters"),
      h(
        "div.filters",
        more.map(([name, label]) => field(label, text(name))),
      ),
    ),
    h("p.muted.small", ZONE_NOTE),
  );
  return form;
}

function localTime(seconds) {
  const date = new Date(seconds * 1000);
  return new Date(date - date.getTimezoneOffset() * 60_000).toJSON()?.slice(0, 16);
}

function list(records) {
  const longest = Math.max(...records.map((record) => record.seconds));
  const two = (...names) => {
    const [first = "–", ...rest] = names.filter(Boolean);
    return [h("div.clip", first), h("div.clip.muted.small", rest.join(" · "))];
  };
  const columns = [
    ["Time", (r) => h("a.whole", { href: turnUrl(r.request_id) }, moment(r.time)), "nowrap"],
    ["Outcome", (r) => h("div.row.tight", outcomeBadge(outcomeOf(r)), flags(r))],
    ["Model", (r) => two(r.model, r.target !== r.model && r.target), "labelled.half"],
    ["Caller", (r) => two(r.user, r.key, r.team, r.tags?.join(", ")), "labelled.half"],
    ["Steps", (r) => (isTurn(r) ? r.steps : "–"), "figure"],
    ["Duration", (r) => [duration(r.seconds), timeBar(r, longest)], "figure"],
    ["Tokens", (r) => compact(r.usage.input + r.usage.output), "figure"],
    ["Cost", (r) => (r.attempts.length ? dollars(r.usage.cost) : "–"), "figure"],
  ];
  return table(columns, records);
}

function flags(record) {
  const { retries, fallbacks, toolErrors } = mishaps(record);
  const found = { retried: retries, "fell back": fallbacks, "tool error": toolErrors };
  return [
    hasFailed(record) && badge("outline", words(record.error.code)),
    !isTurn(record) && badge("outline", words(record.surface)),
    Object.entries(found).map(([name, list]) => list.length > 0 && badge("outline", name)),
    record.warnings.length > 0 && badge("outline", plural(record.warnings.length, "warning")),
  ];
}

function timeBar(record, longest) {
  const piece = ([kind, seconds]) => h(`i.${kind}`, { style: { width: `${(100 * seconds) / longest}%` } });
  return h("div.split.mini", timeByKind(record).map(piece));
}

const clear = () => h("a.button", { href: "#/turns" }, "Clear the search");

const noMatch = () => empty("No turns match", h("p", "Ids and names must match exactly."), clear());

const notYet = (direction) =>
  empty(
    "No match so far",
    h("p", `The search paused, so as to answer in good time. “${direction}” goes on.`),
  );

const noTurns = () =>
  empty(
    "No turns yet",
    h(
      "p",
      "Each one appears here when it ends. Point a client at ",
      h("code", baseUrl),
      ", or send one yourself.",
    ),
    toPlayground(),
  );
