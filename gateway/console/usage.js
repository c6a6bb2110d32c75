// What was spent in a range of days, by any one or two dimensions. The address holds the choice.

import { get, queryString, Refusal, request } from "./api.js";
import { fill, h } from "./dom.js";
import { count, hitRate, spend } from "./format.js";
import { empty, field, heading, notice, select, table, toPlayground } from "./parts.js";
import { DAY, grouped, NO_TARGET, trend } from "./trend.js";
import { searchUrl } from "./turns.js";

const RANGES = { 1: "Today", 7: "7 days", 30: "30 days", 90: "90 days" };
// `none` names the requests that had no such thing, and `filter` is the dimension's name in a search of turns.
const DIMENSIONS = {
  key: { label: "Key", none: "(no key)", filter: "key" },
  team: { label: "Team", none: "(no team)", filter: "team" },
  end_user: { label: "End user", none: "(no end user)", filter: "user" },
  tag: { label: "Tag", none: "(no tag)", filter: "tag" },
  target: { label: "Target that answered", none: NO_TARGET, filter: "target" },
  model: { label: "Requested model", none: "(no model)", filter: "model" },
};
const MOST_ROWS = 200;

const address = (query) => `#/usage?${queryString(query)}`;
const daysAgo = (days) => new Date(Date.now() - days * DAY * 1000).toJSON()?.slice(0, 10);

export async function usage({ about, query, go }) {
  const days = query.since || query.until ? null : (query.days ?? "1");
  const until = query.until || daysAgo(0);
  const since = query.since || (days && daysAgo(days - 1)) || until;
  const asked = [...new Set(query.by?.split(","))].filter((name) => Object.hasOwn(DIMENSIONS, name));
  const by = asked.length ? asked.slice(0, 2) : about.key ? ["key", "target"] : ["target"];
  const ranges = Object.entries(RANGES).map(([value, label]) =>
    h(
      "a",
      {
        id: `days-${value}`,
        href: address({ days: value, by: query.by }),
        "aria-current": value === days && "true",
      },
      label,
    ),
  );
  const found = await content({ since, until }, by).catch((error) => {
    if (error.status !== 400) throw error;
    return notice("bad", error.message);
  });
  return h(
    "div.page",
    heading("Usage", h("div.segments", ranges)),
    choices({ since, until, days }, by, go),
    found,
  );
}

function choices({ since, until, days }, by, go) {
  const date = (name, value) => h("input", { id: name, name, type: "date", value, required: true });
  const options = Object.entries(DIMENSIONS).map(([name, { label }]) => [name, label]);
  const onsubmit = (event) => {
    event.preventDefault();
    const { first, second, ...dates } = Object.fromEntries(new FormData(form));
    // While the dates are untouched, an address for "today" goes on meaning today.
    const range = days && dates.since === since && dates.until === until ? { days } : dates;
    go(address({ ...range, by: [first, second].filter(Boolean).join() }));
  };
  const form = h(
    "form.filters.grouping",
    { onsubmit },
    field("From (UTC)", date("since", since)),
    field("To (UTC)", date("until", until)),
    field("Group by", select({ id: "first", name: "first" }, options, by[0])),
    field("Then by", select({ id: "second", name: "second" }, [["", "Nothing"], ...options], by[1])),
    h("button.primary", { id: "show" }, "Show"),
  );
  return form;
}

async function content(range, by) {
  if (range.since > range.until) return notice("bad", "“From” must not be later than “To”.");
  const unit = range.since === range.until ? "hour" : "day";
  const query = { ...range, group_by: by.join() };
  // The charts have their own sums. Those of the table can't be added up, since tags overlap.
  const [report, series] = await Promise.all([
    get("admin/usage", { ...query, order: "cost", limit: MOST_ROWS }),
    get("admin/usage", { ...range, group_by: `${unit},target` }),
  ]);
  if (!report.data.length) {
    const hint = h("p", "Tokens and cost add up here by key, team, end user, tag and model.");
    return h("section.card", empty("No usage in this period", hint, toPlayground()));
  }
  const notes = [
    report.has_more && `These are the ${MOST_ROWS} dearest rows. The total and the CSV have all.`,
    by.includes("tag") && "A request with several tags is in the row of each, and once in the total.",
    by.includes("target") && "A request that used several targets counts at its last, and costs at each.",
    "Days and hours are UTC's, as they are for budgets.",
  ];
  return [
    trend(series, unit),
    h("section.card.flush.breakdown", { "aria-label": "Breakdown" }, breakdown(report, by)),
    h("div.heading", h("p.muted.small", notes.filter(Boolean).join(" ")), download(query)),
  ];
}

function breakdown({ data, total, since, until }, by) {
  const dimension = (name, index) => {
    const { label, none, filter } = DIMENSIONS[name];
    const cell = (row) => {
      if (row === total) return index === 0 && "Total";
      if (row[name] === null) return h("span.muted", none);
      return h("a", { href: searchUrl({ [filter]: row[name], since, until }) }, row[name]);
    };
    return [label, cell, "name.wrap"];
  };
  const columns = [
    ...by.map(dimension),
    ["Requests", (row) => count(row.turns), "figure"],
    ["Input", (row) => count(row.input), "figure"],
    ["From cache", hitRate, "figure"],
    ["Output", (row) => count(row.output), "figure"],
    ["Reasoning", (row) => count(row.reasoning), "figure"],
    ["Cost", spend, "figure"],
  ];
  return table(columns, [...grouped(data, by[0]).flatMap(([, rows]) => rows), total]);
}

/** A plain link could not carry the admin's key, so the file is fetched and then handed to the browser. */
function download(query) {
  const problem = h("div");
  const save = async () => {
    fill(problem);
    const response = await request(`admin/usage?${queryString({ ...query, format: "csv" })}`);
    if (!response.ok) throw new Refusal(response.status, await response.json().catch(() => null));
    const href = URL.createObjectURL(await response.blob());
    h("a", { href, download: `usage-${query.since}-to-${query.until}.csv` }).click();
    URL.revokeObjectURL(href);
  };
  const onclick = () => save().catch((error) => fill(problem, notice("bad", error.message)));
  return h("div.row", problem, h("button", { id: "csv", onclick }, "Download CSV"));
}
