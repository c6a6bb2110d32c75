// Read a stored request or reply of any surface as messages, each {role, parts}.
//
// A part is {kind, text, name, id, failed}. Bodies are other people's JSON, and a cut leaves a string where
// an object was, so every field is made a string here, and what is not understood is kept as JSON.

/** What the gateway leaves in the place of what it cut. */
export const CUT = /(\[… \d+ (?:characters|items) cut …\])/;

const isObject = (value) => value?.constructor === Object;
const listOf = (value) => (value == null || value === "" ? [] : [value].flat());
const textOf = (value) => (typeof value === "string" ? value : value == null ? "" : JSON.stringify(value));
const part = (kind, text, { name, id, failed } = {}) => ({
  kind,
  text: textOf(text),
  name: textOf(name),
  id: textOf(id),
  failed: Boolean(failed),
});
const message = (role, parts) => ({ role: textOf(role), parts });

/** The body as an object, or null if its JSON breaks off. Long numbers keep their digits. */
export function parse(text) {
  const exact = (_, value, context) =>
    typeof value === "number" && context ? JSON.rawJSON(context.source) : value;
  try {
    return JSON.parse(text, exact);
  } catch {
    return null;
  }
}

export function requestMessages(body) {
  const instructions = message("system", blocks(body.system ?? body.instructions));
  const history =
    typeof body.input === "string"
      ? [message("user", blocks(body.input))]
      : listOf(body.messages ?? body.input).map(readItem);
  return joined([instructions, ...history]);
}

export function replyMessages(body) {
  const items = body.choices?.map((choice) => choice.message) ?? body.output ?? (body.content ? [body] : []);
  const parts = items.flatMap((item) => readItem(item).parts);
  const error = body.error ? [part("error", body.error.message ?? body.error)] : [];
  return joined([message("assistant", [...withToolEvents(parts, listOf(body.tool_events)), ...error])]);
}

/** Responses has an item for each part, so neighbours of one role become one message. */
function joined(messages) {
  const all = [];
  for (const { role, parts } of messages.filter((each) => each.parts.length > 0)) {
    if (all.at(-1)?.role === role && role !== "user") all.at(-1).parts.push(...parts);
    else all.push(message(role, parts));
  }
  return all;
}

/** A message of any surface, or another item of Responses. */
function readItem(item) {
  if (!isObject(item)) return message("", blocks(item));
  if (item.role === "tool" || item.role === "function")
    return message("tool", [result(item.content, { name: item.name, id: item.tool_call_id })]);
  const parts = item.role ? messageParts(item) : readBlock(item);
  if (parts.length > 0 && parts.every(({ kind }) => kind === "result")) return message("tool", parts);
  return message(item.role ?? (item.type === "mcp_approval_response" ? "user" : "assistant"), parts);
}

const messageParts = (item) => [
  ...listOf(item.reasoning_content ?? item.reasoning).map((text) => part("reasoning", text)),
  ...blocks(item.content),
  ...blocks(item.refusal),
  ...listOf(item.tool_calls ?? item.function_call).map(chatCall),
];

function chatCall(call) {
  if (!isObject(call)) return part("text", call);
  const { name, arguments: given, input } = call.function ?? call.custom ?? call;
  return part("call", given ?? input, { name, id: call.id });
}

const blocks = (content) => listOf(content).flatMap(readBlock);

function readBlock(block) {
  if (!isObject(block)) return [part("text", block)];
  const type = textOf(block.type);
  const about = { name: block.name, id: block.call_id ?? block.tool_use_id ?? block.id };
  switch (type) {
    case "text":
    case "input_text":
    case "output_text":
    case "summary_text":
    case "reasoning_text":
    case "refusal":
      return [part("text", block.text ?? block.refusal)];
    case "thinking":
    case "redacted_thinking":
      return [part("reasoning", block.thinking)];
    case "reasoning":
      return [part("reasoning", flattened([...listOf(block.summary), ...listOf(block.content)]))];
    case "tool_use":
    case "server_tool_use":
    case "mcp_tool_use":
    case "function_call":
    case "custom_tool_call":
      return [part("call", block.arguments ?? block.input, about)];
    case "tool_result":
    case "mcp_tool_result":
    case "function_call_output":
    case "custom_tool_call_output":
      return [result(block.output ?? block.content, { ...about, failed: block.is_error })];
    case "mcp_call": {
      const answer = listOf(block.error?.content ?? block.error ?? block.output);
      const answered = answer.length > 0 ? [result(answer, { ...about, failed: block.error })] : [];
      return [part("call", block.arguments, about), ...answered];
    }
    case "mcp_approval_request":
      return [part("approval", block.arguments, about)];
    case "mcp_approval_response":
      return [part("text", `${block.approve ? "Approved" : "Denied"} ${textOf(block.approval_request_id)}`)];
    default:
      // A built-in tool has item types of its own, such as shell_call and shell_call_output.
      if (type.endsWith("_call"))
        return [
          part("call", block.action ?? block.operation ?? block, { ...about, name: type.slice(0, -5) }),
        ];
      if (/_(call_output|tool_result)$/.test(type))
        return [part("result", block.output ?? block.content ?? block, about)];
      return [part("other", block, { name: type || "item" })];
  }
}

const flattened = (content) =>
  blocks(content)
    .map(({ text }) => text)
    .join("\n\n");

const result = (content, about) => part("result", flattened(content), about);

/** Chat and Messages list the gateway's own tool calls apart, each with its place in the reply's text. */
function withToolEvents(parts, events) {
  const rest = [...parts];
  const woven = [];
  let reached = 0;
  const takeText = (offset) => {
    while (rest.length > 0 && (reached < offset || rest[0].kind === "reasoning")) {
      const next = rest.shift();
      // Offsets count code points. A text that was cut no longer fits them, so it stays in one piece.
      const characters = next.kind === "text" ? [...next.text] : [];
      const taken = CUT.test(next.text) ? characters : characters.splice(0, offset - reached);
      woven.push(next.kind === "text" ? part("text", taken.join("")) : next);
      if (taken !== characters && characters.length > 0) rest.unshift(part("text", characters.join("")));
      reached += taken.length;
    }
  };
  for (const event of events) {
    const { type, value } = event;
    if (type === "tool_call") {
      takeText(Number(textOf(value.text_offset)));
      woven.push(part("call", value.arguments, value));
    } else if (type === "tool_output") {
      woven.push(part("result", value.output, { ...value, failed: value.error }));
    } else if (type !== "text" || parts.length === 0) {
      woven.push(part("text", value ?? event)); // A failed reply has its text only in these events.
    }
  }
  return [...woven, ...rest];
}
