"""Tell the operator about a turn that has ended: metrics, a span, a log line and a stored record."""

import time

import orjson

from gateway.providers.attempt import Attempt
from gateway.store.rows import expiry
from gateway.telemetry.tracing import Span
from gateway.turn.loop import Loop
from gateway.turn.plan import Plan
from gateway.turn.services import Services
from translators.errors import ProviderFailure
from translators.events import Ending, Outcome
from translators.items import Json
from translators.surfaces.reply import Reply
from translators.surfaces.responses.tools import echo_tools

_MAX_ATTEMPTS = 1000
_MAX_BODY = 256 * 1024


def report(plan: Plan, services: Services, loop: Loop, reply: Reply, ending: Ending, now: float) -> str:
    """Returns the model's name as it may be shown in a label or a ledger."""
    metrics, attempts, started = services.metrics, loop.caller.attempts, plan.received
    first = next((each.first_output for each in attempts if each.first_output), None)
    answered = first is not None or ending.error is None
    label = metrics.model_label(plan.model.name, plan.model.configured, answered)
    overhead = max(0.0, now - started - loop.caller.waited - _busy(loop))
    metrics.turns(plan.ask.surface, label, ending.outcome.value).inc()
    metrics.duration(plan.ask.surface, label).observe(now - started)
    metrics.steps(label).observe(ending.steps)
    metrics.overhead.observe(overhead)
    metrics.count_usage(label, ending.usage, plan.meter.dollars)
    if first is not None:
        metrics.first_token(label).observe(first - started)

    usage, error, owner = ending.usage, ending.error, plan.owner
    limit, source = _output_limit(plan, loop)
    record: Json = {
        "time": time.time() - (now - started),
        "request_id": plan.request_id,
        "reply_id": reply.id,
        "key": plan.access.name,
        "user": plan.ask.user,
        "conversation": plan.conversation_id,
        "surface": plan.ask.surface,
        "stream": plan.ask.stream,
        "model": plan.model.name,
        "target": ending.provider and f"{ending.provider}/{ending.model}",
        "outcome": ending.outcome.value,
        "ended_by": _ended_by(ending),
        "error": error and {"status": error.status, "code": error.code},  # a message can quote the prompt
        "raw_stop_reason": ending.raw_stop_reason,
        "output_limit": limit,
        "output_limit_source": source,
        "seconds": _brief(now - started),
        "first_token_seconds": first and _brief(first - started),
        "overhead_seconds": _brief(overhead),
        "steps": ending.steps,
        "usage": usage,
        "attempts": [_attempt(each, started) for each in attempts[:_MAX_ATTEMPTS]],
        "tools": [
            {
                "step": t.step,
                "server": t.server,
                "name": t.name,
                "result": t.result,
                **_when(t.started, t.seconds, started),
            }
            for t in loop.timeline.tools
        ],
        "warnings": ending.warnings,
    }
    line = orjson.dumps(record)
    config = services.config
    if config.telemetry.log_turns:
        services.log.write(line)
    if config.telemetry.bodies and plan.ask.store is not False:
        line = orjson.dumps(record | {"bodies": _bodies(plan, reply, ending)})
    services.accounts.books.record(
        {
            "id": plan.request_id,
            "owner": owner.key,
            "end_user": owner.user,
            "created_at": record["time"],
            "expires_at": expiry(config.retention.turns),
            "reply_id": reply.id,
            "outcome": record["outcome"],
            "record": line,
        }
    )
    return plan.model.name if answered or plan.model.configured else label


def describe(span: Span, plan: Plan, loop: Loop, reply: Reply, ending: Ending) -> None:
    route = loop.caller.route
    span.set(
        {
            "gen_ai.request.model": plan.model.name,
            "gen_ai.response.model": ending.model,
            "gen_ai.provider.name": route and route.vendor,
            "gen_ai.response.id": reply.id,
            "gen_ai.conversation.id": plan.conversation_id,
            "gen_ai.usage.input_tokens": ending.usage.input,
            "gen_ai.usage.output_tokens": ending.usage.output,
            "turngate.request_id": plan.request_id,
            "turngate.outcome": ending.outcome.value,
            "turngate.steps": ending.steps,
            "turngate.attempts": ending.attempts,
        }
    )
    if ending.error:
        span.fail(ending.error.code)


def _attempt(attempt: Attempt, origin: float) -> Json:
    return {
        "step": attempt.step,
        "target": attempt.target,
        "result": attempt.result,
        "status": attempt.status,
        "provider_request_id": attempt.request_id,
        **_when(attempt.started, attempt.seconds, origin),
        "first_token_seconds": attempt.first_output and _brief(attempt.first_output - attempt.started),
        "usage": attempt.usage,
    }


def _when(started: float, seconds: float, origin: float) -> Json:
    return {"start": _brief(started - origin), "seconds": _brief(seconds)}


def _brief(seconds: float) -> float:
    return int(seconds * 1e5) / 1e5  # `round` goes through decimal digits, which shows in a profile


def _busy(loop: Loop) -> float:
    """The time for which a provider or a tool was at work."""
    total = reached = 0.0
    spans = [(each.started, each.seconds) for each in loop.caller.attempts]
    for start, seconds in sorted(spans + [(each.started, each.seconds) for each in loop.timeline.tools]):
        total += max(0.0, start + seconds - max(start, reached))
        reached = max(reached, start + seconds)
    return total


def _ended_by(ending: Ending) -> str:
    error = ending.error
    if error is None:
        return "gateway" if ending.outcome in (Outcome.STEP_CAP, Outcome.CONTEXT_FULL) else "model"
    if ending.outcome is Outcome.CANCELLED:
        return "client" if error.status == 499 else "shutdown"
    return "provider" if isinstance(error, ProviderFailure) else "gateway"


def _output_limit(plan: Plan, loop: Loop) -> tuple[int | None, str]:
    asked, step, route = plan.ask.request.max_tokens, loop.caller.step, loop.caller.route
    sent = step.prompt.max_tokens if step else None
    if asked:
        cut = step and sent and sent == step.prompt.target.profile.max_output and sent < asked
        return (sent, "profile") if cut else (asked, "request")
    return (route.default_limit, "profile") if route and route.default_limit else (None, "provider")


def _bodies(plan: Plan, reply: Reply, ending: Ending) -> Json:
    body = plan.ask.body
    servers = [tool for tool in body.get("tools") or () if tool.get("type") == "mcp"]
    if servers:  # which can hold credentials
        others = [tool for tool in body["tools"] if tool.get("type") != "mcp"]
        body = {**body, "tools": others + echo_tools({"tools": servers})}
    kept = {
        "request": orjson.dumps(body),
        "reply": orjson.dumps(reply.error_body(ending) if ending.error else reply.body(ending)),
    }
    return {name: text[:_MAX_BODY].decode(errors="ignore") for name, text in kept.items()}
