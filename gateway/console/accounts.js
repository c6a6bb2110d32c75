// What the pages of keys and of teams share: a list, a form for a new one, and a page for each.
//
// A `kind` describes one of the two: its `noun`, its `section` in the console and the admin API, its `title`,
// the OpenAPI `schemas` of its forms, and the parts of each page that are its own.

import { call, get, queryString } from "./api.js";
import { recentChanges } from "./audit.js";
import { h } from "./dom.js";
import { dollars, moment } from "./format.js";
import { announce, sendingForm } from "./forms.js";
import { editor, fieldsOf, shown, summary } from "./grants.js";
import { badge, card, facts, heading, notice, table } from "./parts.js";

const PAGE = 50;
const NEARLY_SPENT = 0.8;
const SPEND = [
  ["Today (UTC)", (account) => againstBudget(account.spend.day, account.daily_budget), "labelled"],
  ["This month", (account) => againstBudget(account.spend.month, account.monthly_budget), "labelled"],
];

export const accountUrl = (section, name) => `#/${section}/${encodeURIComponent(name)}`;
export const accountPath = (section, name) => `admin/${section}/${encodeURIComponent(name)}`;

export async function accountPages(kind, { id, query, go }) {
  const caller = await get("v1/key");
  if (id) return detail(kind, caller, decodeURIComponent(id), go);
  return query.create && caller.manage ? creation(kind, go) : list(kind, caller, query, go);
}

async function list(kind, caller, { after, create, ...filters }, go) {
  // The API pages only forwards, so the address keeps the cursor of each page on the way here.
  const trail = after?.split("\n") ?? [];
  const address = (cursors) => `#/${kind.section}?${queryString({ ...filters, after: cursors.join("\n") })}`;
  const [page, changes] = await Promise.all([
    get(`admin/${kind.section}`, { ...filters, after: trail.at(-1), limit: PAGE }),
    recentChanges(),
  ]);
  const link = ({ name }) => h("a", { href: accountUrl(kind.section, name) }, name);
  const columns = [
    ["Name", (account) => h("div.row", link(account), origin(account)), "wrap"],
    ...kind.columns,
    ...SPEND,
    ["Models", (account) => shown(account.models ?? "all"), "wrap.labelled"],
  ];
  const paging = [
    after && h("a.button", { id: "previous", href: address(trail.slice(0, -1)) }, "Previous"),
    page.has_more && h("a.button", { id: "next", href: address([...trail, page.last_id]) }, "Next"),
  ].filter(Boolean);
  const add = h("a.button.primary", { href: `#/${kind.section}?create=1` }, `New ${kind.noun}`);
  return h(
    "div.page",
    heading(kind.title, caller.manage && add),
    !caller.manage && notice("plain", whyCallerCannotEdit(caller)),
    kind.filters?.(filters, go),
    h("section.card.flush", page.data.length ? table(columns, page.data, kind.title) : kind.none(filters)),
    paging.length > 0 && h("div.row.end", paging),
    changes,
  );
}

async function creation(kind, go) {
  const { element, changes } = await editorFor(await fieldsOf(kind.schemas.create), {});
  async function send() {
    const account = await call("POST", `admin/${kind.section}`, changes());
    await kind.created(account);
    go(accountUrl(kind.section, account.name));
  }
  const form = sendingForm(send, element, [
    h("button.primary", `Create ${kind.noun}`),
    h("a.button", { href: `#/${kind.section}` }, "Cancel"),
  ]);
  form.elements[0].dataset.focus = "";
  return h("div.page", heading(`New ${kind.noun}`), h("section.card", form));
}

async function detail(kind, caller, name, go) {
  const [account, fields, changes] = await Promise.all([
    get(accountPath(kind.section, name)),
    fieldsOf(kind.schemas.edit),
    recentChanges({ noun: kind.noun, name }),
  ]);
  const locked = whyLocked(account, caller);
  const grants = locked
    ? [notice("plain", locked), summary(fields, account)]
    : await editForm(kind, account, fields, go);
  return h(
    "div.page",
    heading(
      [h("a", { href: `#/${kind.section}` }, kind.title), " / ", name],
      !locked && h("div.row", kind.actions(account, caller, go)),
    ),
    card(
      "Overview",
      facts({
        ...kind.facts(account),
        ...Object.fromEntries(SPEND.map(([label, cell]) => [label, cell(account)])),
        Created: account.created_at && moment(account.created_at),
      }),
    ),
    card("Grants and limits", grants),
    changes,
  );
}

/** Only what was changed is sent, so that someone else's change to another field is not undone. */
async function editForm(kind, account, fields, go) {
  const { element, changes } = await editorFor(fields, account);
  async function send() {
    const body = changes();
    if (!Object.keys(body).length) return announce("Nothing was changed.");
    const page = location.hash;
    await call("PATCH", accountPath(kind.section, account.name), body);
    announce(`Saved ${account.name}.`);
    if (location.hash === page) go(page);
  }
  return sendingForm(send, element, h("button.primary", "Save"));
}

async function editorFor(fields, values) {
  const teams = fields.some(({ name }) => name === "team") && (await get("admin/teams", { limit: 1000 }));
  return editor(fields, values, { team: teams.data?.map(({ name }) => name) });
}

function whyLocked(account, caller) {
  if (account.source === "config")
    return `This ${account.object} is in the config file. Change it there, and reload the config.`;
  if (account.state === "revoked") return "A revoked key can't be changed. It keeps its name and records.";
  return !caller.manage && whyCallerCannotEdit(caller);
}

const whyCallerCannotEdit = ({ name }) => [
  name ? `Your key, ${name}, can only read. ` : "This gateway has no keys. ",
  "Changes need a key with ",
  h("code", "manage: true"),
  ", which ",
  h("code", "turngate keys create NAME --manage"),
  " makes.",
  !name && " From then on, every request needs a key.",
];

const origin = ({ source }) => source === "config" && badge("outline", "config");

function againstBudget(spent, budget) {
  if (budget === null) return h("div.budget", dollars(spent));
  const share = budget ? Math.min(1, spent / budget) : 1;
  const tone = share === 1 ? "bad" : share >= NEARLY_SPENT ? "warn" : "good";
  return h(
    `div.budget.${tone}`,
    dollars(spent),
    h("span.muted", ` of ${dollars(budget)} `),
    share === 1 && badge("bad", "spent"),
    h("div.gauge", h("div", { style: { width: `${100 * share}%` } })),
  );
}
