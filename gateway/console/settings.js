// The playground's choice of model, tools and instructions.

import { get } from "./api.js";
import { h } from "./dom.js";
import { badge, field, notice, select } from "./parts.js";
import { load, save } from "./saved.js";

const SAVED = "turngate.settings";
const EFFORTS = [
  ["", "Model's default"],
  ["none", "Off"],
  ["low", "Low"],
  ["medium", "Medium"],
  ["high", "High"],
];

/** Gives the form, and a function for what is chosen in it. */
export async function settings(about) {
  const [models, servers] = (await Promise.all([get("v1/models"), get("v1/tools")])).map((list) => list.data);
  const saved = load(SAVED) ?? {};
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
    const oninput = ({ target }) => (target.checked ? chosen.add(value) : chosen.delete(value));
    return h("input", { type: "checkbox", value, oninput });
  });
  const model = () => listed.value || typed.value.trim();
  const aliasTools = new Map(Object.entries(about.alias_tools));

  /** Only the gateway knows which wildcard alias serves a name. If it is down, sending will say so. */
  async function lookUp(name) {
    const found = await get("console/api/about", { model: name }).catch(() => null);
    if (!found) return;
    aliasTools.set(name, new Map(Object.entries(found.alias_tools)).get(name) ?? []);
    update();
  }

  function update() {
    typed.disabled = typedField.hidden = Boolean(listed.value);
    if (model() && !aliasTools.has(model())) lookUp(model());
    const always = aliasTools.get(model()) ?? [];
    for (const box of boxes) {
      box.disabled = always.includes(box.value);
      box.checked = box.disabled || chosen.has(box.value);
    }
    const values = Object.entries({ listed, typed, effort, instructions }).map(([name, each]) => [
      name,
      each.value,
    ]);
    save(SAVED, { ...Object.fromEntries(values), tools: [...chosen] });
  }

  const form = h(
    "form.card.settings",
    { "aria-label": "Settings", oninput: update, onsubmit: (event) => event.preventDefault() },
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

  const current = () => ({
    model: model(),
    effort: effort.value,
    instructions: instructions.value,
    tools: boxes.filter((box) => box.checked && !box.disabled).map((box) => box.value),
    modelTools: boxes.filter((box) => box.disabled).map((box) => box.value),
  });
  return { form, current };
}

export const requestFields = ({ model, effort, instructions, tools }) => ({
  model,
  instructions: instructions || undefined,
  reasoning: effort ? { effort } : undefined,
  tools: tools.map((label) => ({ type: "mcp", server_label: label })),
});

/** The settings that a reply used. `before` are those of the reply before it, if there is one. */
export function settingsUsed(used, before = used) {
  const { model, effort, instructions, tools, modelTools } = used;
  const servers = [...modelTools, ...tools].join(", ");
  const summary = [model, effort && `reasoning ${effort}`, servers ? `tools: ${servers}` : "no server tools"];
  return h(
    "details.used.small",
    h(
      "summary",
      [...summary, instructions ? "instructions" : "no instructions"].filter(Boolean).join(" · "),
      JSON.stringify(used) !== JSON.stringify(before) && badge("plain", "changed"),
    ),
    instructions ? h("pre", { tabindex: 0 }, instructions) : h("p", "No system prompt was sent."),
  );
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
