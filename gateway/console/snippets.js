// Each client's settings. A model's name may come from a provider, so it is always quoted for the language.

import { baseUrl, rootUrl } from "./api.js";

const COMPACT_AT = 0.8; // This share of the context window leaves Codex room to write its summary.

const shell = (text) => `'${text.replaceAll("'", "'\\''")}'`;
/** A JSON string is one in Python, JavaScript and TOML too, once DEL is escaped for TOML. */
const literal = (text) => JSON.stringify(text).replaceAll("\x7f", "\\u007f");
const lines = (...all) => all.filter((line) => typeof line === "string").join("\n");

export const python = ({ id }) => `import os

from openai import OpenAI

client = OpenAI(
    base_url=${literal(baseUrl)},
    api_key=os.environ["TURNGATE_KEY"],
)
response = client.responses.create(model=${literal(id)}, input="Hi")
print(response.output_text)`;

export const node = ({ id }) => `import OpenAI from "openai";

const client = new OpenAI({
  baseURL: ${literal(baseUrl)},
  apiKey: process.env.TURNGATE_KEY,
});
const response = await client.responses.create({
  model: ${literal(id)},
  input: "Hi",
});
console.log(response.output_text);`;

export const curl = ({ id }) => `curl ${shell(`${baseUrl}/responses`)} \\
  -H "Authorization: Bearer $TURNGATE_KEY" \\
  -H 'Content-Type: application/json' \\
  -d ${shell(JSON.stringify({ model: id, input: "Hi" }))}`;

export const codex = ({ id, context_length: tokens }) =>
  lines(
    `model = ${literal(id)}`,
    'model_provider = "turngate"',
    tokens && `model_auto_compact_token_limit = ${Math.floor(tokens * COMPACT_AT)}`,
    "",
    "[model_providers.turngate]",
    'name = "Turngate"',
    `base_url = ${literal(baseUrl)}`,
    'env_key = "TURNGATE_KEY"',
    'wire_api = "responses"',
  );

export const claudeCode = ({ id, context_length: tokens }) =>
  lines(
    `export ANTHROPIC_BASE_URL=${shell(rootUrl)}`,
    'export ANTHROPIC_AUTH_TOKEN="$TURNGATE_KEY"',
    `export ANTHROPIC_MODEL=${shell(id)}`,
    ...["OPUS", "SONNET", "HAIKU"].map((size) => `export ANTHROPIC_DEFAULT_${size}_MODEL="$ANTHROPIC_MODEL"`),
    tokens && `export CLAUDE_CODE_MAX_CONTEXT_TOKENS=${Math.floor(tokens)}`,
    "claude",
  );
