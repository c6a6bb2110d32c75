// One exchange in the playground. Streamed and stored replies are drawn by the same code.

import { fill, h } from "./dom.js";
import { count, dollars, plural, words } from "./format.js";
import { badge, code, notice, outcomeBadge, turnUrl } from "./parts.js";

export class ReplyView {
  #items = h("div.items");
  #ending = h("div.ending", h("p.working", "Working"));
  #drawn = [];

  /** `answer` is called with the requests for approval and a yes or no. */
  constructor(exchange, answer) {
    this.exchange = exchange;
    this.answer = answer;
    this.element = h("article.exchange", h("p.prompt", exchange.prompt), this.#items, this.#ending);
  }

  draw(isLast) {
    const { response, running } = this.exchange;
    const output = response?.output ?? [];
    output.forEach((item, index) => {
      const old = this.#drawn[index];
      if (old?.item === item && (running || item.status !== "in_progress")) return;
      const element = drawItem(item, running) ?? h("div", { hidden: true });
      if (old?.element.open === false) element.open = false;
      if (old) old.element.replaceWith(element);
      else this.#items.append(element);
      this.#drawn[index] = { item, element };
    });
    const asked = isLast ? output.filter((item) => item.type === "mcp_approval_request") : [];
    if (!running) fill(this.#ending, asked.length > 0 && this.#approval(asked), ending(this.exchange));
  }

  #approval(asked) {
    return h(
      "div.row",
      h(
        "button.primary",
        { onclick: () => this.answer(asked, true) },
        `Approve ${plural(asked.length, "call")}`,
      ),
      h("button", { onclick: () => this.answer(asked, false) }, "Deny"),
    );
  }
}

function drawItem(item, running) {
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
      return toolCall(item, badge("warn", "needs approval"));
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

function ending({ response, error, stopped, turnId }) {
  const { turn, usage } = response ?? {};
  const outcome = turn?.outcome ?? (stopped ? "cancelled" : "failed");
  const facts = turn && [
    turn.provider && `${turn.provider}/${turn.model}`,
    plural(turn.steps, "step"),
    `${count(usage.input_tokens)} in, ${count(usage.output_tokens)} out`,
    usage.cost == null ? "cost unknown" : dollars(usage.cost),
  ];
  return [
    error && notice("bad", error.message, error.code && [" ", h("code", error.code)]),
    turn?.warnings.map((warning) => notice("warn", warning)),
    h(
      "footer.row.small",
      outcomeBadge(outcome),
      facts && h("span.muted", facts.filter(Boolean).join(" · ")),
      turnId && h("a", { href: turnUrl(turnId) }, "Open this turn"),
    ),
  ];
}
