// List, make, change, rotate and revoke keys.

import { accountPages, accountPath, accountUrl } from "./accounts.js";
import { call, queryString } from "./api.js";
import { copyable } from "./copy.js";
import { h } from "./dom.js";
import { moment } from "./format.js";
import { announce, confirmFirst, openDialog } from "./forms.js";
import { badge, empty, field, notice, select } from "./parts.js";

const TONES = { active: "good", expired: "warn", revoked: "plain", unreadable: "bad" };
const GRACES = [
  [3600, "For an hour"],
  [86400, "For a day"],
  [7 * 86400, "For a week"],
  [0, "No longer: stop it now"],
];

const state = (key) => badge(TONES[key.state], key.state);
const team = (key) => key.team && h("a", { href: accountUrl("teams", key.team) }, key.team);
const role = (key) => (key.manage ? "manage" : key.admin && "admin");

const KEY = {
  noun: "key",
  section: "keys",
  title: "Keys",
  schemas: { create: "NewKey", edit: "Grants" },
  columns: [
    ["State", (key) => [state(key), role(key) && [" ", badge("outline", role(key))]], "nowrap.labelled"],
    ["Team", (key) => team(key) ?? "–", "wrap.labelled"],
  ],
  filters,
  none: (wanted) =>
    Object.keys(wanted).length
      ? empty("No keys match")
      : empty("No keys yet", h("p", "A key gives one program or person its own models, limits and budget.")),
  facts: (key) => ({
    State: state(key),
    Team: team(key),
    Revoked: key.revoked_at && moment(key.revoked_at),
    "The old secret works until": key.state === "active" && key.grace_until && moment(key.grace_until),
    Records: h("a", { href: `#/turns?${queryString({ key: key.name })}` }, "Its turns"),
  }),
  actions: (key, caller, go) => [
    h("button", { id: "rotate", onclick: () => rotate(key, caller, go) }, "Rotate…"),
    h("button", { onclick: () => revoke(key, caller, go) }, "Revoke…"),
  ],
  created: showSecret,
};

export const keys = (context) => accountPages(KEY, context);

function filters(wanted, go) {
  const team = h("input", { id: "team", value: wanted.team, spellcheck: "false" });
  const states = [["", "Any"], ...Object.keys(TONES).map((name) => [name, name])];
  const state = select({ id: "state" }, states, wanted.state);
  const onsubmit = (event) => {
    event.preventDefault();
    go(`#/keys?${queryString({ team: team.value.trim(), state: state.value })}`);
  };
  return h(
    "form.filters.few",
    { role: "search", onsubmit },
    field("Team", team),
    field("State", state),
    h("button", { id: "filter" }, "Filter"),
  );
}

function rotate(key, caller, go) {
  const grace = select({}, GRACES);
  confirmFirst({
    title: `Rotate ${key.name}`,
    content: [
      h("p", "It gets a new secret, and keeps its grants, spend and stored conversations."),
      field("The old secret still works", grace),
      key.grace_until && notice("warn", "The secret from before the last rotation will stop working now."),
      key.name === caller.name &&
        notice("warn", "You are signed in with this key, and will have to sign in with the new secret."),
    ],
    verb: "Rotate",
    async send() {
      const body = { grace: Number(grace.value) };
      const rotated = await call("POST", `${accountPath("keys", key.name)}/rotate`, body);
      showSecret(rotated).then(() => go(accountUrl("keys", key.name)));
    },
  });
}

function revoke(key, caller, go) {
  confirmFirst({
    title: `Revoke ${key.name}?`,
    content: [
      h("p", "Its requests will be refused. This can't be undone, and its name can't be used again."),
      key.name === caller.name && notice("warn", "You are signed in with this key, and will be locked out."),
    ],
    verb: "Revoke",
    async send() {
      await call("DELETE", accountPath("keys", key.name));
      announce(`Revoked ${key.name}.`);
      go(accountUrl("keys", key.name));
    },
  });
}

/** The secret is only ever in this dialog. The promise is kept when the dialog closes. */
function showSecret({ name, secret }) {
  const dialog = openDialog(`The secret of ${name}`, [
    notice("warn", "Copy it now. The gateway keeps only its hash, so it can't be shown again."),
    copyable("the secret", secret),
    h("div.row.end", h("button.primary", { onclick: () => dialog.close() }, "Done")),
  ]);
  dialog.setAttribute("closedby", "none"); // A stray Escape would lose the secret.
  return new Promise((resolve) => dialog.addEventListener("close", resolve));
}
