// Who changed what lately.

import { get } from "./api.js";
import { h } from "./dom.js";
import { moment, timeZone, words } from "./format.js";
import { shown } from "./grants.js";
import { table } from "./parts.js";

const TITLE = "Recent changes";
const SHOWN = 10;
const COLUMNS = [
  [`Time (${timeZone})`, (record) => moment(record.time), "nowrap"],
  ["Action", (record) => record.action, "nowrap.labelled"],
  ["Name", (record) => record.name ?? "–", "wrap.labelled"],
  ["By", (record) => [record.actor ?? "–", h("span.muted.small", ` via ${record.via}`)], "nowrap.labelled"],
  ["Change", differences, "change.labelled"],
];

/** Every change, or those to one key or team. A key and a team may share a name, so `noun` says which. */
export async function recentChanges({ noun, name } = {}) {
  const { data } = await get("admin/audit", { name, limit: 10 * SHOWN });
  const records = data.filter(({ action }) => !noun || action.startsWith(`${noun}.`)).slice(0, SHOWN);
  return h(
    "section.card.flush",
    { "aria-label": TITLE },
    h("h2", TITLE),
    records.length ? table(COLUMNS, records, "Changes") : h("p.muted", "None is on record."),
  );
}

function differences({ before, after }) {
  if (!after) return "–";
  return Object.keys({ ...before, ...after })
    .filter((name) => JSON.stringify(before?.[name]) !== JSON.stringify(after[name]))
    .map((name) => h("div", `${words(name)}: `, before && `${shown(before[name])} → `, shown(after[name])));
}
