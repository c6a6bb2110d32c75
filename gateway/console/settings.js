// The playground's choice of model, tools and instructions.

import { get } from "./api.js";
import { h } from "./dom.js";
import { field, notice, select } from "./parts.js";

const SAVED = "turngate.settings";
const EFFORTS = [
  ["", "Model's default"],
  ["none", "Off"],
  ["low", "Low"],
  ["medium", "Medium"],
  ["high", "High"],
];

/** Gives the form, and a function for the request's fields. */
export async function settings(about) {
  const [models, servers] = (await Promise.all([get("v1/models"), get("v1/tools")])).map((list) => list.data);
  const saved = JSON.parse(sessionStorage.getItem(SAVED)) ?? {};
  const chosen = new Set(saved.tools);

  const listed = select({}, [...models.map(({ id }) => [id, id]), ["", "Another…"]], saved.listed);
  const typed = h("input", {
    value: saved.typed,
    placeholder: "provider/model",
    required: true,
    spellcheck: "false",
  });
  const typedField = field("Model name", typed);
  const effort = select({}, EFFORTS, saved.effort);
  const instructions = h("textarea", { rows: 4, placeholder: "Optional system prompt" }, saved.instructions);
  const boxes = servers.map(({ server_label: value }) => {
    const onchange = ({ target }) => (target.checked ? chosen.add(value) : chosen.delete(value));
    return h("input", { type: "checkbox", value, onchange });
  });
  const model = () => listed.value || typed.value.trim();

  function update() {
    typed.disabled = typedField.hidden = Boolean(listed.value);
    const always = new Map(Object.entries(about.alias_tools)).get(model()) ?? [];
    for (const box of boxes) {
      box.disabled = always.includes(box.value);
      box.checked = box.disabled || chosen.has(box.value);
    }
    const values = Object.entries({ listed, typed, effort, instructions }).map(([name, each]) => [
      name,
      each.value,
    ]);
    sessionStorage.setItem(SAVED, JSON.stringify({ ...Object.fromEntries(values), tools: [...chosen] }));
  }

  const form = h(
    "form.card.settings",
    { "aria-label": "Settings", onchange: update, onsubmit: (event) => event.preventDefault() },
    field("Model", listed),
    typedField,
    field("Reasoning", effort),
    h(
      "fieldset",
      h("legend", "Server tools"),
      servers.map((server, index) => serverChoice(server, boxes[index])),
      !servers.length &&
        h("p.muted.small", "None yet. Add some under ", h("code", "tools"), " in turngate.yaml."),
    ),
    field("Instructions", instructions),
  );
  update();

  const fields = () => ({
    model: model(),
    instructions: instructions.value || undefined,
    reasoning: effort.value ? { effort: effort.value } : undefined,
    tools: boxes
      .filter((box) => box.checked && !box.disabled)
      .map((box) => ({ type: "mcp", server_label: box.value })),
  });
  return { form, fields };
}

function serverChoice(server, box) {
  const names = server.tools.map((tool) => tool.name);
  const more = names.length > 6 ? ` and ${names.length - 6} more` : "";
  return h(
    "div.server",
    h("label.row", box, server.server_label, h("span.always.muted.small", "comes with this model")),
    server.error ? notice("warn", server.error) : h("p.muted.small", names.slice(0, 6).join(", "), more),
  );
}
