// The fields of a key or a team. They come from the OpenAPI document, so a new grant needs no change here.

import { get } from "./api.js";
import { h } from "./dom.js";
import { words } from "./format.js";
import { facts, select } from "./parts.js";

const ORDER = ["string", "integer", "number", "array", "boolean"];
const CONTROLS = { string: text, integer: number, number, array: names, boolean: checkbox };

/** The fields of one of the document's schemas: the required ones first, then those of a type together. */
export async function fieldsOf(schemaName) {
  const { properties, required = [] } = (await get("admin/openapi.json")).components.schemas[schemaName];
  const fields = Object.entries(properties).map(([name, schema]) => {
    const choices = schema.anyOf ?? [schema];
    const types = choices.flatMap((choice) => choice.type);
    return {
      name,
      label: words(name).replace(/^./, (first) => first.toUpperCase()),
      description: schema.description,
      type: types.includes("array") ? "array" : types[0],
      nullable: types.includes("null"),
      required: required.includes(name),
    };
  });
  return fields.sort((a, b) => b.required - a.required || ORDER.indexOf(a.type) - ORDER.indexOf(b.type));
}

/** Gives the controls, and a function for the values that differ from `values`. */
export function editor(fields, values, suggestions) {
  const controls = fields.map((field) => {
    const id = `grant-${field.name}`;
    const attributes = { id, name: field.name, required: field.required, "aria-describedby": `${id}-hint` };
    const { element, read } = CONTROLS[field.type](attributes, values[field.name], field, suggestions);
    const hint = h("p.muted.small", { id: `${id}-hint` }, withCode(field.description));
    const view = h(`div.grant.${field.type}`, h("label", { for: id }, field.label), element, hint);
    return { field, view, read, initial: JSON.stringify(read()) };
  });
  const groups = Object.groupBy(controls, ({ field }) => (field.type === "integer" ? "number" : field.type));
  const viewOf = ({ view }) => view;
  const changed = () => controls.filter(({ read, initial }) => JSON.stringify(read()) !== initial);
  return {
    element: Object.values(groups).map((group) => h("div.grants", group.map(viewOf))),
    changes: () => Object.fromEntries(changed().map(({ field, read }) => [field.name, read()])),
  };
}

/** The grants that are set, for someone who can't change them. */
export function summary(fields, values) {
  const isSet = ({ name, type, nullable }) =>
    type === "array" && !nullable ? values[name].length : values[name] !== null && values[name] !== false;
  const entries = fields.filter(isSet).map(({ name, label }) => [label, shown(values[name])]);
  return entries.length ? facts(Object.fromEntries(entries)) : h("p.muted", "No limits of its own.");
}

export function shown(value) {
  if (Array.isArray(value)) return value.join(", ") || "none";
  if (typeof value === "boolean") return value ? "yes" : "no";
  return String(value ?? "not set");
}

const withCode = (description) =>
  description.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

function text(attributes, value, { name }, suggestions) {
  const list = `${attributes.id}-choices`;
  const input = h("input", { ...attributes, value, list, autocomplete: "off", spellcheck: "false" });
  const choices = suggestions[name]?.map((choice) => h("option", { value: choice }));
  const element = [input, choices && h("datalist", { id: list }, choices)];
  return { element, read: () => input.value.trim() || null };
}

function number(attributes, value, { type }) {
  const step = type === "integer" ? 1 : "any";
  const element = h("input", { ...attributes, type: "number", step, value, placeholder: "No limit" });
  return { element, read: () => (element.value === "" ? null : element.valueAsNumber) };
}

function checkbox(attributes, value) {
  const element = h("input", { ...attributes, type: "checkbox", checked: value });
  return { element, read: () => element.checked };
}

/** Where null allows all, an empty list allows none, so emptying the box must not be taken for null. */
function names(attributes, value, { label, nullable }) {
  const options = { rows: 2, placeholder: "One on each line", spellcheck: "false" };
  const box = h("textarea", { ...attributes, ...options }, value?.join("\n"));
  const lines = () => box.value.split("\n").flatMap((line) => line.trim() || []);
  if (!nullable) return { element: box, read: lines };
  const onchange = () => (box.hidden = scope.value === "all");
  const scopes = [
    ["all", "All"],
    ["listed", "Only those listed"],
  ];
  const scope = select({ "aria-label": `${label} allowed`, onchange }, scopes, value ? "listed" : "all");
  onchange();
  return { element: [scope, box], read: () => (box.hidden ? null : lines()) };
}
