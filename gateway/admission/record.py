"""Tell the operator about a billable request that has ended: metrics, a log line and a stored record."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass

import orjson

from gateway.admission.bodies import fit_body
from gateway.admission.explanations import MAX_MESSAGE, explain, safe_message, safe_provider_message
from gateway.admission.failover import Failover
from gateway.admission.plan import Plan
from gateway.providers.attempt import Attempt
from gateway.store.rows import expiry
from gateway.telemetry.timeline import ToolRun
from translators.errors import Failure, ProviderFailure
from translators.events import Ending, Outcome, Usage
from translators.items import Json
from translators.surfaces.reply import Reply

_MAX_ATTEMPTS = 1000
_MAX_PARAM = 100
_BY_CLIENT = (Outcome.STEERED, Outcome.INTERRUPTED)
_AT_A_LIMIT = (Outcome.STEP_CAP, Outcome.CONTEXT_FULL)
_NO_FAILURE: Json = dict.fromkeys(("error", "explanation", "error_message", "error_param"))


@dataclass(slots=True)
class TurnDetails:
    """What a turn has, and embeddings and token counts lack."""

    reply: Reply
    conversation_id: str | None
    tools: Sequence[ToolRun]
    compactions: int
    awaits_approval: bool
    chain: str | None = None  # The first of the responses that the turn continues.
    cache: str | None = None  # This is "hit", "miss" or "bypass" if the alias has a response cache.


def report(plan: Plan, failover: Failover, ending: Ending, kind: str, turn: TurnDetails | None) -> str:
    """Returns the model's name as it may be shown in a label or the ledger."""
    process, config, request, metrics = plan.process, plan.snapshot.config, plan.request, plan.process.metrics
    attempts, tools = failover.attempts, turn.tools if turn else ()
    started, outcome = plan.received, str(ending.outcome)
    seconds = asyncio.get_running_loop().time() - started
    first, answered = None, turn.cache == "hit" if turn else _has_count(ending.usage)
    for attempt in attempts:
        first = first or attempt.first_output
        answered = answered or bool(first) or attempt.result == "ok"
    first_token = first - started if first and not plan.from_batch else None
    label = metrics.model_label(plan.model.name, plan.model.configured, answered)
    overhead = max(0.0, seconds - failover.waited - _busy([*attempts, *tools]))
    metrics.count_usage(label, ending.usage, plan.meter.dollars)
    if turn:
        metrics.turns(request.surface, label, outcome).inc()
        if not plan.from_batch:
            metrics.duration(request.surface, label).observe(seconds)
        metrics.steps(label).observe(ending.steps)
        metrics.overhead.observe(overhead)
        if turn.cache:
            metrics.cache(label, turn.cache).inc()
    if first_token is not None:
        metrics.first_token(label).observe(first_token)

    error = ending.error
    limit, source = _output_limit(request.for_model.max_tokens, failover.last) if turn else (None, None)
    record: Json = {
        "time": time.time() - seconds,
        "request_id": plan.request_id,
        "reply_id": turn.reply.id if turn else "",
        "key": plan.access.name,
        "team": plan.access.team and plan.access.team.name,
        "user": request.user,
        "session": request.session,
        "tags": request.tags,
        "conversation": turn and turn.conversation_id,
        "chain": turn and turn.chain,
        "surface": kind,
        "stream": request.stream,
        "model": plan.model.name,
        "target": ending.provider and f"{ending.provider}/{ending.model}",
        "outcome": outcome,
        "ended_by": _ended_by(ending),
        **(failure_fields(error) if error else _NO_FAILURE),
        "awaits_approval": bool(turn and turn.awaits_approval and not error),
        "raw_stop_reason": ending.raw_stop_reason,
        "output_limit": limit,
        "output_limit_source": source,
        "seconds": _rounded(seconds),
        "first_token_seconds": first_token and _rounded(first_token),
        "overhead_seconds": _rounded(overhead),
        "steps": ending.steps,
        "compactions": turn.compactions if turn else 0,
        "cache": turn and turn.cache,
        "usage": ending.usage,
        "attempts": [_attempt(each, started) for each in attempts[:_MAX_ATTEMPTS]],
        "tools": [_tool_run(each, started) for each in tools],
        "warnings": ending.warnings,
    }
    if plan.from_batch:
        for entry in record["attempts"]:
            entry |= {"batch": True, "first_token_seconds": None}
    line = orjson.dumps(record)
    if config.telemetry.log_turns:
        process.log.write(line)
    if config.telemetry.bodies and request.store is not False:
        bodies = (_bodies(request.body, turn.reply, ending) if turn else {}) | _messages(error, attempts)
        line = orjson.dumps(record | {"bodies": bodies}) if bodies else line
    process.ledger.add_record(record, line, expiry(config.retention.turns))
    return plan.model.name if answered or plan.model.configured else label


def _has_count(usage: Usage) -> bool:
    """A provider has counted some of the request, even if a later batch of its embeddings failed."""
    return usage.input > 0 and not usage.estimated


def failure_fields(failure: Failure) -> Json:
    return {
        "error": {"status": failure.status, "code": failure.code},
        "explanation": explain(failure),
        "error_message": safe_message(failure),
        # A provider's `param` is free text, so it could quote the prompt.
        "error_param": None
        if isinstance(failure, ProviderFailure) or not failure.param
        else failure.param[:_MAX_PARAM],
    }


def caller_attributes(plan: Plan, ending: Ending) -> Json:
    """What a tracing backend can group a turn's span by."""
    access, request = plan.access, plan.request
    return {
        "turngate.key": access.name,
        "turngate.team": access.team and access.team.name,
        "user.id": request.user,
        "session.id": request.session,
        "turngate.tags": request.tags or None,
        "turngate.cost_usd": ending.usage.cost,
    }


def _attempt(attempt: Attempt, origin: float) -> Json:
    return {
        "step": attempt.step,
        "target": attempt.route.name,
        "kind": attempt.kind,
        "result": attempt.result,
        "targets_fault": attempt.targets_fault,
        "message": attempt.message and safe_provider_message(attempt.result, attempt.message),
        "status": attempt.status,
        "provider_request_id": attempt.request_id,
        "start": _rounded(attempt.started - origin),
        "seconds": _rounded(attempt.seconds),
        "first_token_seconds": attempt.first_output and _rounded(attempt.first_output - attempt.started),
        "usage": attempt.usage,
    }


def _tool_run(run: ToolRun, origin: float) -> Json:
    named = {"step": run.step, "server": run.server, "name": run.name, "result": run.result}
    return named | {"start": _rounded(run.started - origin), "seconds": _rounded(run.seconds)}


def _rounded(seconds: float) -> float:
    return int(seconds * 1e5) / 1e5  # `round` goes through decimal digits, and is measurably slower.


def _busy(spans: list[Attempt | ToolRun]) -> float:
    """The time for which at least one provider or tool was at work."""
    if len(spans) == 1:
        return spans[0].seconds
    total = reached = 0.0
    for start, seconds in sorted([(each.started, each.seconds) for each in spans]):
        total += max(0.0, start + seconds - max(start, reached))
        reached = max(reached, start + seconds)
    return total


def _ended_by(ending: Ending) -> str:
    error = ending.error
    if ending.outcome in _BY_CLIENT:
        return "client"
    if error is None:
        return "gateway" if ending.outcome in _AT_A_LIMIT else "model"
    if ending.outcome is Outcome.CANCELLED:
        return "client" if error.status == 499 else "shutdown"
    return "provider" if isinstance(error, ProviderFailure) else "gateway"


def _output_limit(asked: int | None, last: Attempt | None) -> tuple[int | None, str]:
    """The limit on the last step's output, and who set it."""
    if not asked:
        default = last.route.default_limit if last else None
        return default, "profile" if default else "provider"
    if last and last.max_tokens and asked > last.max_tokens == last.route.target.profile.max_output:
        return last.max_tokens, "profile"
    return asked, "request"


def _bodies(request: Json, reply: Reply, ending: Ending) -> Json:
    answer = reply.error_body(ending, ending.error) if ending.error else reply.body(ending)
    fitted = {"request": fit_body(request), "reply": fit_body(answer)}
    cut = [name for name, (_, was_cut) in fitted.items() if was_cut]
    return {name: text for name, (text, _) in fitted.items()} | {"cut": cut}


def _messages(error: Failure | None, attempts: list[Attempt]) -> Json:
    """Any message can quote the prompt, so these are kept with the bodies, and hidden with them."""
    messages = [each.message and each.message[:MAX_MESSAGE] for each in attempts[:_MAX_ATTEMPTS]]
    if not (error or any(messages)):
        return {}
    return {"error_message": error and error.message[:MAX_MESSAGE], "attempt_messages": messages}
