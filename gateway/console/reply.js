// One exchange in the playground. Streamed and stored replies are drawn by the same code.

import { fill, h } from "./dom.js";
import { count, dollars, outcomeOf, plural, words } from "./format.js";
import { badge, code, notice, outcomeBadge, turnUrl } from "./parts.js";
import { settingsUsed } from "./settings.js";

const ABANDONED = "This reply was never stored, so the model will not know of any tools that ran in it.";
const VERDICT_TONES = { "needs approval": "warn", approved: "good", denied: "plain", withdrawn: "plain" };

export class ReplyView {
  #items = h("div.items");
  #ending = h("div.ending");
  #drawn = [];
  #endingShows = [];
  #exchange;
  #thread;
  #actions;

  /** `actions` are the page's `answer`, `retry` and `reconnect`. */
  constructor(exchange, thread, actions) {
    this.#exchange = exchange;
    this.#thread = thread;
    this.#actions = actions;
    const before = thread.exchanges[thread.exchanges.indexOf(exchange) - 1];
    this.element = h(
      "article.exchange",
      h("p.prompt", exchange.prompt),
      settingsUsed(exchange.settings, before?.settings),
      this.#items,
      this.#ending,
    );
  }

  /** Only what has changed is drawn again, so that focus and selection stay where they are. */
  draw() {
    const exchange = this.#exchange;
    const { response, running, stopping, error } = exchange;
    const verdict = exchange.requests.length > 0 && this.#thread.verdict(exchange);
    exchange.output.forEach((item, index) => this.#drawItem(item, index, verdict));
    for (const { element } of this.#drawn.splice(exchange.output.length)) element.remove();

    const isLast = exchange === this.#thread.exchanges.at(-1);
    const asking = isLast && !running && this.#thread.asking;
    const shows = [response, running, stopping, error, isLast, asking];
    if (shows.every((value, index) => value === this.#endingShows[index])) return;
    this.#endingShows = shows;
    if (running) fill(this.#ending, h("p.working", stopping ? "Stopping" : "Working"));
    else fill(this.#ending, notices(exchange), isLast && this.#nextSteps(asking), footer(exchange, asking));
  }

  #drawItem(item, index, verdict) {
    const old = this.#drawn[index];
    const { running } = this.#exchange;
    const state = item.type === "mcp_approval_request" ? verdict : running && item.status === "in_progress";
    if (old?.item === item && old.state === state) return;
    const element = drawItem(item, running, verdict) ?? h("div", { hidden: true });
    if (old?.element.open === false) element.open = false;
    if (old) old.element.replaceWith(element);
    else this.#items.append(element);
    this.#drawn[index] = { item, state, element };
  }

  #nextSteps(asking) {
    const { answer, retry, reconnect } = this.#actions;
    const { error, unfinished, retriable } = this.#exchange;
    const button = (spec, label, onclick) => h(spec, { onclick }, label);
    if (error?.wantsKey) return h("div.row", button("button", "Sign in again", () => location.reload()));
    if (unfinished) return h("div.row", button("button", "Reconnect", reconnect));
    if (!asking) return retriable && h("div.row", button("button", "Try again", retry));
    return h(
      "div.row",
      button("button.primary", `Approve ${plural(asking.requests.length, "call")}`, () => answer(true)),
      button("button", "Deny", () => answer(false)),
    );
  }
}

function drawItem(item, running, verdict) {
  const text =
    item.streamed ?? (item.summary ?? item.content)?.map((part) => part.text ?? part.refusal).join("");
  switch (item.type) {
    case "message":
      return h("p.text", text);
    case "reasoning":
      return text ? h("details.reasoning", { open: true }, h("summary", "Reasoning"), h("p", text)) : null;
    case "mcp_call":
      return toolCall(item, callBadge(item, running));
    case "mcp_approval_request":
      return toolCall(item, badge(VERDICT_TONES[verdict], verdict));
    case "mcp_list_tools":
      return null;
    default:
      return h("details.call", h("summary", words(item.type)), h("div.io", code(JSON.stringify(item))));
  }
}

function callBadge({ status }, running) {
  if (status === "completed") return badge("good", "ok");
  if (status === "failed") return badge("bad", "failed");
  return badge("plain", running ? "running" : "stopped");
}

function toolCall(item, state) {
  const result = item.error?.content ?? item.output;
  return h(
    "details.call",
    { open: true },
    h("summary", h("code", item.name), h("span.muted", item.server_label), state),
    h(
      "div.io",
      h("div.arguments", h("h3", "Arguments"), code(item.arguments)),
      result != null && h("div.result", h("h3", item.error ? "Error" : "Result"), code(result)),
    ),
  );
}

function notices({ response, error, inHistory, unfinished, abandoned }) {
  return [
    error && notice("bad", error.message, error.code && [" ", h("code", error.code)]),
    abandoned && notice("warn", ABANDONED),
    response?.turn?.warnings.map((warning) => notice("warn", warning)),
    !inHistory && !unfinished && h("p.muted.small", "This is left out of the conversation that follows."),
  ];
}

function footer(exchange, asking) {
  const { response, id, unfinished } = exchange;
  const { turn, usage } = response ?? {};
  const facts = turn && [
    turn.provider && `${turn.provider}/${turn.model}`,
    plural(turn.steps, "step"),
    `${count(usage.input_tokens)} in, ${count(usage.output_tokens)} out`,
    usage.cost == null ? "cost unknown" : dollars(usage.cost),
  ];
  const outcome = turn?.outcome ?? (unfinished ? "disconnected" : "failed");
  return h(
    "footer.row.small",
    outcomeBadge(outcomeOf({ outcome, awaits_approval: asking === exchange })),
    facts && h("span.muted", facts.filter(Boolean).join(" · ")),
    id && h("a", { href: turnUrl(id) }, "Open this turn"),
  );
}
