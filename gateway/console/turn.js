// One turn: a summary first, then its timeline and details.

import { get } from "./api.js";
import { bodies } from "./bodies.js";
import { h } from "./dom.js";
import { failure, hasFailed } from "./failure.js";
import { aboutCost, aboutResult, aboutTime } from "./findings.js";
import { count, dollars, duration, isTurn, moment, outcomeOf, plural, timeZone, words } from "./format.js";
import { card, empty, facts, legend, notice, sessionUrl, toneOf } from "./parts.js";
import { KINDS, timeByKind } from "./spans.js";
import { timeline } from "./timeline.js";
import { searchUrl } from "./turns.js";

const WRITE_DELAY = 700; // Another worker's record reaches the store within this many milliseconds.

export async function turn({ about, id }) {
  const record = await find(id);
  if (!record) return missing(about);
  const { usage } = record;
  const times = timeByKind(record).map(([kind, seconds]) => [kind, KINDS[kind], seconds]);
  const tokens = [
    [
      "fresh",
      usage.cache_read || usage.cache_write ? "Uncached input" : "Input",
      usage.input - usage.cache_read - usage.cache_write,
    ],
    ["cached", "Cache read", usage.cache_read],
    ["written", "Cache write", usage.cache_write],
    ["output", "Output", usage.output],
  ];
  const size = isTurn(record)
    ? [plural(record.steps, "step"), plural(record.tools.length, "tool call")]
    : [words(record.surface)];
  const when = `${moment(record.time)} (${timeZone})`;
  const outcome = outcomeOf(record);
  const cost = (usage.estimated && usage.cost ? "≈ " : "") + dollars(record.attempts.length ? usage.cost : 0);
  return h(
    "div.page",
    h(
      "div.heading",
      h("h1", h("a", { href: "#/turns" }, "Turns"), h("span.muted", " / "), h("code", record.request_id)),
      h("span.muted", [record.model, ...size, when].filter(Boolean).join(" · ")),
    ),
    hasFailed(record) && failure(record, about),
    h(
      "div.verdicts",
      card(
        "Time",
        h("p.big", duration(record.seconds)),
        split(times, duration),
        sentences(aboutTime(record)),
      ),
      card("Cost", h("p.big", cost), split(tokens, count), sentences(aboutCost(record, about))),
      card(
        "Outcome",
        h(`p.big.${toneOf(outcome)}`, words(outcome)),
        sentences(aboutResult(record)),
        record.warnings.map((warning) => notice("warn", warning)),
      ),
    ),
    card("Timeline", timeline(record)),
    !hasFailed(record) && failure(record, about),
    card("Details", details(record)),
    isTurn(record) && record.outcome !== "refused" && card("Request and reply", bodies(record, about)),
  );
}

async function find(id, again = true) {
  try {
    return await get(`admin/turns/${id}`);
  } catch (error) {
    if (error.status !== 404) throw error;
    if (!again) return null;
    await new Promise((resolve) => setTimeout(resolve, WRITE_DELAY));
    return find(id, false);
  }
}

const sentences = (list) =>
  h(
    "ul.findings",
    list.map((sentence) => h("li", sentence)),
  );

/** `parts` are [colour, name, amount]. */
function split(parts, format) {
  const shown = parts.filter(([, , amount]) => amount > 0);
  const piece = ([colour, , amount]) => h(`i.${colour}`, { style: { flexGrow: amount * 1e6 } });
  return (
    shown.length > 0 && [
      h("div.split", shown.map(piece)),
      legend(shown.map(([colour, name, amount]) => [colour, name, h("b", format(amount))])),
    ]
  );
}

function details(record) {
  const others = (name, value) => value && h("a", { href: searchUrl({ [name]: value }) }, value);
  const { tags = [] } = record;
  return facts({
    "Last target": others("target", record.target),
    Key: others("key", record.key),
    Team: others("team", record.team),
    "End user": others("user", record.user),
    Tags:
      tags.length > 0 &&
      h(
        "span.row",
        tags.map((tag) => others("tag", tag)),
      ),
    Session: sessionLink(record),
    Conversation: record.conversation,
    Surface: `${record.surface}${record.stream ? ", streamed" : ""}`,
    "Ended by": record.ended_by,
    "Raw stop reason": record.raw_stop_reason,
    "Output limit": record.output_limit && `${count(record.output_limit)} (${record.output_limit_source})`,
    "Gateway overhead": duration(record.overhead_seconds),
    "Reply id": record.reply_id,
  });
}

function sessionLink({ session, conversation, chain, key, surface }) {
  const id = session || conversation || chain;
  if (!id || surface === "token_count") return id; // A token count is not one of a session's turns.
  return h("a", { href: sessionUrl({ id, key }) }, id);
}

function missing({ retention_days: days }) {
  return empty(
    "No such turn",
    h("p", "A turn is recorded when it ends. Unknown keys and floods of refusals are only counted."),
    days && h("p", `Records are kept for ${plural(days, "day")}.`),
    h("a.button", { href: "#/turns" }, "All turns"),
  );
}
