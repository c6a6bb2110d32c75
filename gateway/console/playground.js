// Talk to a model through /v1/responses, as any client would.

import { fill, h } from "./dom.js";
import { empty, notice } from "./parts.js";
import { ReplyView } from "./reply.js";
import { load, save } from "./saved.js";
import { settings } from "./settings.js";
import { Thread } from "./thread.js";

const DRAFT = "turngate.draft";
const FULL = "This tab's storage is full, so a reload would lose the latest messages.";
const pages = new Map(); // Each key's page is kept, so that a reply goes on streaming while another is open.

export async function playground({ about }) {
  if (!pages.has(about.key)) {
    const thread = new Thread(about.key);
    const [choices] = await Promise.all([settings(about), thread.restore()]);
    if (!pages.has(about.key)) pages.set(about.key, build(about, thread, choices));
  }
  return pages.get(about.key);
}

function build(about, thread, choices) {
  const views = new Map();
  const log = h("div.log", { role: "log", "aria-label": "Conversation", tabindex: 0 });
  const attributes = { rows: 2, "aria-label": "Message", placeholder: "Send a message", "data-focus": true };
  const message = h("textarea", { ...attributes, onkeydown, oninput: saveDraft }, load(DRAFT));
  // No button ever takes another's place, where the second half of a double click would land on it.
  const sendButton = h("button.primary", "Send");
  const stopButton = h("button", { type: "button", onclick: stop }, "Stop");
  const clearButton = h("button.quiet", { type: "button", onclick: clear }, "New conversation");
  const fullNotice = notice("warn", FULL);
  const toEnd = () => log.scrollTo(0, log.scrollHeight);
  const actions = {
    answer: (approve) => begin((chosen) => thread.answer(approve, chosen)),
    retry: () => begin((chosen) => thread.retry(chosen)),
    reconnect() {
      thread.reconnect();
      message.focus();
    },
  };
  const ask = (prompt) => begin((chosen) => thread.send(prompt, chosen));
  let frame;

  function draw() {
    frame = undefined;
    const following = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
    const { exchanges, busy } = thread;
    for (const [exchange, view] of views) {
      if (exchanges.includes(exchange)) continue;
      view.element.remove();
      views.delete(exchange);
    }
    if (!views.size) fill(log, !exchanges.length && welcome(about, ask));
    for (const exchange of exchanges) {
      if (!views.has(exchange)) {
        views.set(exchange, new ReplyView(exchange, thread, actions));
        log.append(views.get(exchange).element);
      }
      views.get(exchange).draw();
    }
    log.ariaBusy = String(busy);
    sendButton.disabled = busy;
    stopButton.disabled = !busy;
    clearButton.hidden = !exchanges.length;
    fullNotice.hidden = thread.saved;
    if (following) toEnd();
  }

  /** Call `start` with the chosen settings, if a turn can begin. Returns whether it could. */
  function begin(start) {
    if (thread.busy || !choices.form.reportValidity()) return false;
    start(choices.current());
    draw();
    toEnd();
    message.focus();
    return true;
  }

  function stop() {
    thread.stop();
    draw();
    message.focus();
  }

  function clear() {
    thread.clear();
    draw();
    message.focus();
  }

  function saveDraft() {
    save(DRAFT, message.value);
  }

  function onsubmit(event) {
    event.preventDefault();
    if (message.value.trim() && ask(message.value)) message.value = "";
    saveDraft();
  }

  function onkeydown(event) {
    if (event.key === "Escape") stop();
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) onsubmit(event);
  }

  thread.resume(() => (frame ??= requestAnimationFrame(draw)));
  draw();
  const hint = h("span.muted.small.hint", "Enter sends, Shift+Enter adds a line, Esc stops");
  const composer = h(
    "form.composer",
    { onsubmit },
    fullNotice,
    message,
    h("div.row", hint, clearButton, stopButton, sendButton),
  );
  return h("div.playground", { onshown: toEnd }, choices.form, h("section.card.chat", log, composer));
}

function welcome(about, ask) {
  const example = about.demo ? "What time is it?" : "What can you do, and which tools do you have?";
  return empty(
    "Try a turn",
    h("p", "Reasoning, tool calls and text stream in here. Each reply links to its timeline and cost."),
    h("button", { onclick: () => ask(example) }, example),
    about.demo &&
      h(
        "p.small",
        "These models are simulated. For real ones, set a provider's API key and restart the gateway.",
      ),
  );
}
