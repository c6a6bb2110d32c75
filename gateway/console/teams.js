// List, make, change and delete teams.

import { accountPages, accountPath } from "./accounts.js";
import { call, queryString } from "./api.js";
import { h } from "./dom.js";
import { announce, confirmFirst } from "./forms.js";
import { empty } from "./parts.js";

const members = ({ name }) => h("a", { href: `#/keys?${queryString({ team: name })}` }, "Its keys");

const TEAM = {
  noun: "team",
  section: "teams",
  title: "Teams",
  schemas: { create: "NewTeam", edit: "TeamGrants" },
  columns: [["Keys", members, "nowrap.labelled"]],
  none: () => empty("No teams yet", h("p", "The keys of a team share its models, limits and budgets.")),
  facts: (team) => ({ Keys: members(team) }),
  actions: (team, _caller, go) => h("button", { onclick: () => remove(team, go) }, "Delete…"),
  created: ({ name }) => announce(`Created ${name}.`),
};

export const teams = (context) => accountPages(TEAM, context);

function remove({ name }, go) {
  confirmFirst({
    title: `Delete ${name}?`,
    content: h("p", "Only a team with no active keys can be deleted. What it spent stays on record."),
    verb: "Delete",
    async send() {
      await call("DELETE", accountPath("teams", name));
      announce(`Deleted ${name}.`);
      go("#/teams");
    },
  });
}
