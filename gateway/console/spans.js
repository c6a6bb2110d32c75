// A turn's record as spans of time, each of one kind.

import { sum } from "./format.js";

export const KINDS = {
  model: "Model",
  tool: "Tools",
  failed: "Failed attempts",
  backoff: "Backoff",
  other: "Gateway",
};
const SHORTEST_WAIT = 0.005; // A smaller gap is only the next attempt being prepared.

const end = (span) => span.start + span.seconds;
export const wentWrong = ({ result }) => result !== "ok" && result !== "cancelled";

/** The spans in order of time. A later attempt of a step has `after`: "retry" or "fallback". */
export function spansOf(record) {
  const spans = record.tools.map((call) => ({ ...call, kind: "tool" }));
  record.attempts.forEach((attempt, index) => {
    const span = { ...attempt, kind: wentWrong(attempt) ? "failed" : "model" };
    const earlier = record.attempts.slice(0, index).filter(({ step }) => step === attempt.step);
    const kind = attempt.kind ?? kindAfter(earlier, attempt);
    if (kind !== "first") span.after = kind;
    if (kind === "retry") {
      const start = end(earlier.at(-1) ?? attempt);
      const seconds = attempt.start - start;
      if (seconds >= SHORTEST_WAIT) spans.push({ kind: "backoff", step: span.step, start, seconds });
    }
    spans.push(span);
  });
  return spans.sort((a, b) => a.start - b.start);
}

/** The records of earlier releases don't state an attempt's kind. */
function kindAfter(earlier, { target }) {
  if (!earlier.some(wentWrong)) return "first";
  return earlier.some((attempt) => attempt.target === target) ? "retry" : "fallback";
}

/** [kind, seconds] pairs that add up to the turn. Tools that ran side by side count once. */
export function timeByKind(record) {
  const totals = Object.fromEntries(Object.keys(KINDS).map((kind) => [kind, 0]));
  let reached = 0;
  for (const span of spansOf(record)) {
    totals[span.kind] += Math.max(0, end(span) - Math.max(span.start, reached));
    reached = Math.max(reached, end(span));
  }
  totals.other = Math.max(0, record.seconds - sum(Object.values(totals)));
  return Object.entries(totals).filter(([, seconds]) => seconds > 0);
}

export function mishaps(record) {
  const spans = spansOf(record);
  return {
    retries: spans.filter((span) => span.after === "retry"),
    fallbacks: spans.filter((span) => span.after === "fallback"),
    toolErrors: record.tools.filter(wentWrong),
  };
}
