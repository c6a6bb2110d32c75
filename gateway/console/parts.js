// Pieces that several pages share.

import { queryString } from "./api.js";
import { h } from "./dom.js";
import { words } from "./format.js";
import { indented } from "./json.js";

const TONES = { completed: "good", failed: "bad", time_limit: "bad", stalled: "bad", cancelled: "plain" };

export const toneOf = (outcome) => TONES[outcome] ?? "warn";
export const badge = (tone, text) => h(`span.badge.${tone}`, text);
export const outcomeBadge = (outcome) => badge(toneOf(outcome), words(outcome));
export const turnUrl = (id) => `#/turns/${encodeURIComponent(id)}`;
/** The address names the key too, since two keys can each have a session of the same name. */
export const sessionUrl = ({ id, key }) => `#/sessions/${encodeURIComponent(id)}?${queryString({ key })}`;
export const code = (text) => h("pre", { tabindex: 0 }, indented(text));
export const field = (label, control) => h("label.field", h("span", label), control);
export const notice = (tone, ...content) =>
  h(`p.notice.${tone}`, { role: tone === "bad" && "alert" }, content);
export const empty = (title, ...content) => h("div.empty", h("h2", title), content);
export const heading = (title, ...controls) => h("div.heading", h("h1", title), controls);
export const card = (title, ...content) =>
  h("section.card", { "aria-label": title }, h("h2", title), content);
export const toPlayground = () => h("a.button.primary", { href: "#/playground" }, "Open the playground");
export const legend = (entries) =>
  h(
    "ul.legend",
    entries.map(([colour, ...text]) => h("li", h(`i.${colour}`), text)),
  );

/** `options` are [value, label] pairs. */
export const select = (attributes, options, chosen) =>
  h(
    "select",
    attributes,
    options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );

/** `columns` are [heading, row => cell, classes]. A table that is too wide scrolls, by the arrow keys too. */
export function table(columns, rows, label = "Table") {
  const head = columns.map(([name, , classes = ""]) => h(`th.${classes}`, { scope: "col" }, name));
  const line = (row) =>
    h(
      "tr",
      columns.map(([name, cell, classes = ""]) => h(`td.${classes}`, { "data-label": name }, cell(row))),
    );
  return h(
    "div.scroll",
    { role: "group", "aria-label": label, tabindex: 0 },
    h("table", h("thead", h("tr", head)), h("tbody", rows.map(line))),
  );
}

/** Names and values, without those that are missing. */
export function facts(values) {
  const known = Object.entries(values).filter(([, value]) => value);
  return h(
    "dl.facts",
    known.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}
