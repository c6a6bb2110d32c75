// A turn's request and reply, drawn as a conversation.

import { h } from "./dom.js";
import { words } from "./format.js";
import { indented } from "./json.js";
import { badge, notice } from "./parts.js";
import { CUT, parse, replyMessages, requestMessages } from "./transcript.js";

const SHORT = 100; // The gateway cuts no text of up to this many characters.
const LONG = 1000; // A longer text gets a box that scrolls.

export function bodies(record, about) {
  const { request, reply, cut = [] } = record.bodies ?? {};
  if (request == null) return notKept(about);
  return [
    body("Request", request, cut.includes("request"), requestMessages),
    body("Reply", reply, cut.includes("reply"), replyMessages),
  ];
}

const notKept = (about) =>
  h(
    "p.muted",
    about.bodies
      ? ["Not kept: the request had ", h("code", "store: false"), ", or came before bodies were switched on."]
      : ["Not kept. To keep them, set ", h("code", "telemetry: {bodies: true}"), " in turngate.yaml."],
  );

function body(title, json, wasCut, messagesOf) {
  const parsed = parse(json);
  // In a body that is whole, words that look like a cut are the writer's own.
  const show = wasCut ? withCutsMarked : (text) => text;
  const earlier = parsed && title === "Request" && (parsed.previous_response_id || parsed.conversation);
  return h(
    "div.body",
    { role: "group", "aria-label": title },
    h("h3", title),
    !parsed && notice("warn", "This was too large to keep whole. It breaks off, so it is shown as JSON."),
    parsed && wasCut && notice("warn", "This was too large to keep whole. Each cut is marked."),
    Boolean(earlier) && h("p.muted.small", "It continues a stored history, which is not shown here."),
    parsed && conversation(messagesOf(parsed), show, wasCut),
    h("details", { open: !parsed }, h("summary.muted.small", `${title} as JSON`), block(json, show)),
  );
}

const withCutsMarked = (text) =>
  text.split(CUT).map((piece, index) => (index % 2 ? h("mark", piece) : piece));
const block = (text, show) => h("pre", { tabindex: 0 }, show(indented(text)));

function conversation(messages, show, wasCut) {
  if (!messages.length) return h("p.muted", "It has no messages.");
  const calls = messages.flatMap(({ parts }) => parts).filter(({ kind, id }) => kind === "call" && id);
  const names = new Map(calls.map(({ id, name }) => [id, name]));
  const draw = (part) => [
    // The mark itself may be folded away, or far down in a box that scrolls.
    wasCut && part.text.length > SHORT && CUT.test(part.text) && h("div", badge("warn", "cut in the middle")),
    drawPart({ ...part, name: part.name || (names.get(part.id) ?? "") }, show),
  ];
  return h(
    "ol.messages",
    messages.map(({ role, parts }) => h("li", h("span.role", role), h("div.parts", parts.map(draw)))),
  );
}

function drawPart({ kind, text, name, id, failed }, show) {
  const tool = (label, flag) =>
    h(
      "div.tool-part",
      h("div.row.small", h("span.muted", label), h("code", name), flag, h("code.muted", id)),
      block(text, show),
    );
  const folded = (label, content) => h("details", h("summary.muted.small", label), content);
  const prose = () => h("p.prose", { tabindex: text.length > LONG && 0 }, show(text));
  switch (kind) {
    case "text":
      return prose();
    case "reasoning":
      return text ? folded("Reasoning", prose()) : h("p.muted.small", "Reasoning, with no text to read");
    case "call":
      return tool("Call to");
    case "approval":
      return tool("Call to", badge("warn", "needs approval"));
    case "result":
      return tool(name ? "Result of" : "Result", failed && badge("bad", "error"));
    case "error":
      return h("p.notice.bad", show(text));
    default:
      return folded(words(name), block(text, show));
  }
}
