// Settings to copy into a client, for this gateway's address and one of its models.

import { get } from "./api.js";
import { copyable } from "./copy.js";
import { fill, h } from "./dom.js";
import { card, field, heading, notice, select } from "./parts.js";
import { claudeCode, codex, curl, node, python } from "./snippets.js";

const PLACEHOLDER = { id: "provider/model" };
const WINDOW = "A token limit follows the model's first target. Lower it if a fallback holds less.";
const CLIENTS = [
  ["Python", python, "With OpenAI's SDK: pip install openai."],
  ["Node", node, "With OpenAI's SDK, in an .mjs file: npm install openai."],
  ["Codex", codex, `At the top of ~/.codex/config.toml. ${WINDOW}`],
  ["Claude Code", claudeCode, `The defaults keep subagents and background work on this model. ${WINDOW}`],
  ["curl", curl, "Chat Completions is at /v1/chat/completions, and Messages at /v1/messages."],
];

export async function connect({ about }) {
  const { data } = await get("v1/models");
  const models = data.length ? data : [PLACEHOLDER];
  const clients = h("div.clients");
  const options = models.map(({ id }) => [id, id]);
  const choice = select({ onchange: draw }, options);
  function draw() {
    const model = models[choice.selectedIndex];
    const client = ([name, snippet, hint]) =>
      card(name, h("p.muted.small", hint), copyable(`the settings for ${name}`, snippet(model)));
    fill(clients, CLIENTS.map(client));
  }
  draw();
  return h(
    "div.page",
    heading("Connect"),
    h(
      "div.clients",
      keyCard(about),
      h(
        "section.card",
        field("Model", choice),
        data.length
          ? h("p.muted.small", "These are the models that you may use. Another key may be allowed others.")
          : notice("warn", `No model is listed for you, so replace ${PLACEHOLDER.id} with a model's name.`),
      ),
    ),
    clients,
  );
}

/** The admin's own key is never written into a snippet, which may be pasted anywhere. */
function keyCard({ key }) {
  const advice = key
    ? ["The clients below read it from the environment. ", h("a", { href: "#/keys" }, "Make a key"), "."]
    : "This gateway has no keys, so any text will do.";
  const command = `export TURNGATE_KEY=${key ? "your-key" : "unused"}`;
  return card("Key", h("p.muted.small", advice), copyable("the key's variable", command));
}
