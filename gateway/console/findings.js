// Why a turn was slow, costly or wrong, in a few sentences each.

import { count, dollars, duration, isTurn, outcomeOf, percent, plural, words } from "./format.js";
import { mishaps, spansOf, timeByKind, wentWrong } from "./spans.js";

const largest = (list, size) => list.reduce((best, each) => (size(each) > size(best) ? each : best), list[0]);
const distinct = (list) => [...new Set(list)].join(", ");
const present = (sentences) => sentences.filter(Boolean);

export function aboutTime(record) {
  const times = timeByKind(record);
  if (!times.length) return [];
  const spans = spansOf(record);
  const of = (kind) => spans.filter((span) => span.kind === kind);
  const [kind, seconds] = largest(times, ([, seconds]) => seconds);
  const longest = largest(of(kind), (span) => span.seconds);
  const reasons = distinct(of("failed").map((span) => words(span.result)));
  const cause = {
    model: () =>
      isTurn(record)
        ? `in the model; step ${longest.step} took ${duration(longest.seconds)}`
        : "at the provider",
    tool: () => `in tools; ${longest.name} took ${duration(longest.seconds)}`,
    failed: () => `on attempts that failed (${reasons})`,
    backoff: () => `waiting to retry (${reasons})`,
    other: () => "outside any attempt or tool call",
  }[kind]();
  return present([
    `${percent(seconds, record.seconds)} was spent ${cause}.`,
    record.first_token_seconds != null &&
      `The first token came after ${duration(record.first_token_seconds)}.`,
  ]);
}

export function aboutCost({ usage, attempts, steps, cache }, { demo }) {
  if (cache === "hit") return ["The reply came from the response cache, so it cost nothing."];
  const counted = attempts.filter((attempt) => attempt.usage);
  if (!counted.length) return ["No tokens were counted."];
  const unpriced = counted.filter((attempt) => attempt.usage.cost == null);
  const dearest = largest(counted, (attempt) => attempt.usage.cost);
  const [first, last] = [counted[0].usage.input, counted.at(-1).usage.input];
  return present([
    unpriced.length && `No price is known for ${distinct(unpriced.map((a) => a.target))}.`,
    unpriced.length &&
      (demo ? "Real models are priced step by step." : "Add one under “prices” in turngate.yaml."),
    usage.cost &&
      steps > 1 &&
      `Step ${dearest.step} of ${steps} cost the most: ${dollars(dearest.usage.cost)}.`,
    last > 2 * first && last > 1000 && `The prompt grew from ${count(first)} to ${count(last)} tokens.`,
    usage.cache_read && `${percent(usage.cache_read, usage.input)} of the input was read from the cache.`,
    !usage.cache_read && usage.input > 4000 && "None of the input was read from the cache.",
    usage.reasoning > usage.output / 2 &&
      `${percent(usage.reasoning, usage.output)} of the output was reasoning.`,
    usage.estimated && "Some counts are estimates, as the provider did not report them.",
  ]);
}

export function aboutResult(record) {
  const { retries, fallbacks, toolErrors } = mishaps(record);
  const failures = record.attempts.filter(wentWrong);
  const calls = distinct(toolErrors.map((call) => `${call.name} (${call.result})`));
  return present([
    ending(record),
    record.cache === "hit" && "No model was called: an earlier reply to the same request was replayed.",
    record.awaits_approval && "The client's answer begins another turn.",
    failures.length &&
      `${plural(failures.length, "attempt")} failed: ${distinct(failures.map((a) => words(a.result)))}.`,
    fallbacks.length && `It fell back to ${distinct(fallbacks.map((span) => span.target))}.`,
    retries.length && `It tried ${distinct(retries.map((span) => span.target))} again.`,
    toolErrors.length && `${plural(toolErrors.length, "tool call")} failed: ${calls}.`,
    record.compactions && `Its history was summarised ${plural(record.compactions, "time")}.`,
  ]);
}

function ending(record) {
  const { ended_by: who, error, steps, output_limit: limit, output_limit_source: source } = record;
  const setter = source === "request" ? "the request" : "the model's profile";
  switch (outcomeOf(record)) {
    case "awaits_approval":
      return "A tool call needs approval, and has not run.";
    case "completed":
      return isTurn(record) ? "The model finished its reply." : "The request was answered.";
    case "length":
      return limit
        ? `The reply was cut off. Its limit of ${count(limit)} output tokens came from ${setter}.`
        : "The reply was cut off at the provider's own limit.";
    case "content_filter":
      return "The provider's content filter stopped the reply.";
    case "step_cap":
      return `It reached its cap after ${plural(steps, "step")} (turn.max_steps).`;
    case "context_full":
      return "The conversation outgrew the model's context window.";
    case "steered":
      return "The client sent a new instruction, which the next response took up.";
    case "interrupted":
      return "The client interrupted it.";
    case "cancelled":
      return who === "client" ? "The client left or cancelled it." : "The gateway was shutting down.";
    default:
      return `The ${who} ended it with ${error?.code} (${error?.status}).`;
  }
}
