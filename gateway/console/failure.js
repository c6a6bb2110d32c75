// Why a request failed, and what each provider said on the way.

import { h } from "./dom.js";
import { words } from "./format.js";
import { badge, card, facts } from "./parts.js";
import { wentWrong } from "./spans.js";

const ENDERS = { provider: "The provider", gateway: "The gateway" };

export const hasFailed = ({ error, outcome }) => Boolean(error) && outcome !== "cancelled";

/** A card, or nothing if neither the request nor any of its attempts failed. */
export function failure(record, about) {
  const { error, outcome, bodies } = record;
  const failed = hasFailed(record);
  const attempts = record.attempts
    .map((attempt, index) => ({ ...attempt, message: bodies?.attempt_messages?.[index] ?? attempt.message }))
    .filter(wentWrong);
  if (!failed && !attempts.length) return null;
  const message = failed && (bodies?.error_message ?? record.error_message);
  const withheld = (failed && !message) || attempts.some((attempt) => !attempt.message);
  return card(
    !failed ? "Failed attempts" : outcome === "refused" ? "Why it was refused" : "Why it failed",
    failed && [
      h("p.explanation", record.explanation ?? `It ended with the error “${words(error.code)}”.`),
      message && quote(message),
      facts({
        Code: h("code", error.code),
        Status: error.status,
        Field: record.error_param && h("code", record.error_param),
        "Ended by": ENDERS[record.ended_by],
      }),
    ],
    attempts.length > 0 &&
      h(
        "ul.failures",
        attempts.map((attempt) => failedAttempt(attempt, message)),
      ),
    withheld && h("p.muted.small", whyWithheld(record, about)),
  );
}

const quote = (message) => h("blockquote", message);

function failedAttempt({ step, target, status, result, message, provider_request_id: id }, shown) {
  return h(
    "li",
    h(
      "div.row",
      h("span.muted", `Step ${step}`),
      h("span", target),
      badge("bad", (status >= 400 ? `${status} ` : "") + words(result)),
      id && h("span.muted.small", "Provider's request id ", h("code", id)),
    ),
    message && message !== shown && quote(message),
  );
}

function whyWithheld({ outcome }, about) {
  const rule = "A message that could quote the prompt is not kept";
  if (outcome === "refused") return `${rule} for a refusal. The client got it in full.`;
  return about.bodies
    ? [`${rule} if the request had `, h("code", "store: false"), ", or came before bodies were switched on."]
    : [`${rule}, unless turngate.yaml has `, h("code", "telemetry: {bodies: true}"), "."];
}
