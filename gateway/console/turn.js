// One turn: a summary first, then its timeline and details.

import { get, queryString } from "./api.js";
import { h } from "./dom.js";
import { aboutCost, aboutResult, aboutTime } from "./findings.js";
import { count, dollars, duration, isTurn, moment, plural, words } from "./format.js";
import { card, code, empty, facts, legend, notice, toneOf } from "./parts.js";
import { KINDS, timeByKind } from "./spans.js";
import { timeline } from "./timeline.js";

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
  const cost = (usage.estimated && usage.cost ? "≈ " : "") + dollars(usage.cost);
  return h(
    "div.page",
    h(
      "div.heading",
      h("h1", h("a", { href: "#/turns" }, "Turns"), h("span.muted", " / "), h("code", record.request_id)),
      h("span.muted", [record.model, ...size, moment(record.time)].join(" · ")),
    ),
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
        h(`p.big.${toneOf(record.outcome)}`, words(record.outcome)),
        sentences(aboutResult(record)),
        record.warnings.map((warning) => notice("warn", warning)),
      ),
    ),
    card("Timeline", timeline(record)),
    card("Details", details(record)),
    isTurn(record) && record.outcome !== "refused" && card("Request and reply", bodies(record, about)),
  );
}

async function find(id, again = true) {
  try {
    return await get(`console/api/turns/${id}`);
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
  const others = (name) =>
    record[name] && h("a", { href: `#/turns?${queryString({ [name]: record[name] })}` }, record[name]);
  return facts({
    "Last target": record.target,
    Key: others("key"),
    "End user": others("user"),
    Surface: `${record.surface}${record.stream ? ", streamed" : ""}`,
    "Ended by": record.ended_by,
    "Raw stop reason": record.raw_stop_reason,
    "Output limit": record.output_limit && `${count(record.output_limit)} (${record.output_limit_source})`,
    "Gateway overhead": duration(record.overhead_seconds),
    "Reply id": record.reply_id,
    Conversation: record.conversation,
    Session: record.session,
  });
}

function bodies({ bodies }, about) {
  if (bodies) {
    return h(
      "div.io",
      h("div", h("h3", "Request"), code(bodies.request)),
      h("div", h("h3", "Reply"), code(bodies.reply)),
    );
  }
  return about.bodies
    ? h(
        "p.muted",
        "Not kept: the request had ",
        h("code", "store: false"),
        ", or came before bodies were switched on.",
      )
    : h(
        "p.muted",
        "Not kept. To keep them, set ",
        h("code", "telemetry: {bodies: true}"),
        " in turngate.yaml.",
      );
}

function missing({ retention_days: days }) {
  return empty(
    "No such turn",
    h("p", "A turn is recorded when it ends. Unknown keys and floods of refusals are only counted."),
    days && h("p", `Records are kept for ${plural(days, "day")}.`),
    h("a.button", { href: "#/turns" }, "All turns"),
  );
}
