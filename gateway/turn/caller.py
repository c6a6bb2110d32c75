"""Call the model for one step of a turn. The request is translated afresh for each target."""

from dataclasses import dataclass, replace
from functools import partial

from gateway.accounts.meter import estimate_step, estimated_input
from gateway.admission.failover import Failover
from gateway.admission.plan import Plan
from gateway.providers import chaining
from gateway.providers.attempt import Attempt, run_attempt
from gateway.providers.catalog import Route
from gateway.providers.routing import signer
from gateway.state.policy import Rounds, StatePolicy
from gateway.telemetry.tracing import Span
from gateway.turn.output import TurnOutput
from translators.errors import Failure, ProviderFailure, Warnings
from translators.events import Usage
from translators.fit.prompt import Prompt
from translators.items import Media, Reclaim, Request, is_signed
from translators.transcript.rounds import size
from translators.wires.step import Step

_REFUSED = "history: the provider refused earlier reasoning; it was left out"


@dataclass(slots=True)
class StepResult:
    """A finished step with the route that served it, or the failure that no retry could mend."""

    reply: Step | Failure
    route: Route
    usage: Usage  # This is the turn's total so far.


class Caller:
    def __init__(self, plan: Plan, policy: StatePolicy, failover: Failover) -> None:
        self._plan = plan
        self._policy = policy
        self._failover = failover
        self._fetched: dict[str, Media] = {}
        self._step: Step | None = None  # This is what the latest attempt said, finished or not.
        self._may_chain = True  # This holds until a provider refuses its own id in the current step.
        self._signatures_refused = False
        self._output_room: dict[str, int] = {}  # By target, once it has refused the current step's limit.

    async def call(self, request: Request, number: int, output: TurnOutput | None) -> StepResult:
        """Events go to `output` as they come. Without one, and at the step's end, they stay in the step."""
        meter = self._plan.meter
        await meter.begin_step(self._failover.routes, partial(estimate_step, request))
        try:
            return await self._call(request, number, output)
        finally:
            await meter.end_step()

    async def _call(self, request: Request, number: int, output: TurnOutput | None) -> StepResult:
        failover = self._failover
        if len(failover.routes) > 1 and not failover.attempts:
            failover.prefer(signer(request.items, failover.routes))
        self._may_chain, self._output_room, before = True, {}, len(failover.attempts)
        refused_before = self._signatures_refused
        send, repair = partial(self._try, request, output), partial(self._repair, request)
        with self._plan.process.tracer.span("chat", failover.routes[0].target.model, "CLIENT") as span:
            try:
                reply = await failover.run(number, send, repair)
                return StepResult(reply, failover.routes[0], failover.usage)
            except Failure as failure:
                last, step = failover.last, self._step
                # Output that came in the same bytes as the fault was paid for too.
                if last and step and (last.first_output or step.events or step.items):
                    self._charge(last, step, request)
                return StepResult(failure.detached(), failover.routes[0], failover.usage)
            finally:
                if self._signatures_refused and not refused_before:
                    self._record_refusal(request)
                if span and failover.last:
                    _describe(span, failover.last, len(failover.attempts) - before)

    async def fit(self, request: Request, route: Route, warnings: Warnings) -> Prompt:
        """The prompt that an attempt at this route sends."""
        if self._signatures_refused:
            request = replace(request, items=[item for item in request.items if not item.unsigned])
        kept = self._plan.process.refused_signatures.without(route.name, request.items)
        if len(kept) < len(request.items):
            warnings.note(_REFUSED)
            request = replace(request, items=kept)
        if route.wire.chains and self._may_keep(route, request):
            account, with_system = route.provider.account, route.target.profile.system_in_input
            previous = chaining.previous_id(request.items, account, with_system) if self._may_chain else ""
            request = replace(request, keep=True, previous=previous)
        fetcher, stream = self._plan.snapshot.fetcher, self._plan.request.provider_stream
        return await fetcher.prepare(request, route.target, stream, warnings, self._fetched)

    async def _try(self, request: Request, output: TurnOutput | None, attempt: Attempt) -> Step:
        route, self._step = attempt.route, None
        if (room := self._output_room.get(route.name)) is not None:
            why = f"{route.target.model} has less room than that after this prompt"
            attempt.warnings.adapted("max_tokens", why, "it may write until its window is full")
            request = replace(request, max_tokens=room)  # Unlike None, 0 also lifts an alias's default.
        prompt = await self.fit(request, route, attempt.warnings)
        step = self._step = Step(prompt)
        forward = (
            partial(output.forward, attempt, step) if output and not prompt.toolset.answer_tool else None
        )
        try:
            with self._failover.sending(attempt):
                await run_attempt(attempt, step, self._plan.limits_at(route), forward)
        except ProviderFailure as failure:
            if forward and step.events:
                await forward()  # The outcome must not depend on how the provider's bytes were split.
            raise route.provider.tag_failure(failure) from None
        finally:
            attempt.raw_stop, attempt.max_tokens = step.raw_stop, prompt.max_tokens
            # A try that failed was paid for if the provider counted its tokens, even if it is then retried.
            counted = step.usage and (step.usage.input or step.usage.output)
            if attempt.sent or attempt.result in ("ok", "cancelled") or counted:
                self._charge(attempt, step, request)
        if prompt.previous:
            route.continuity.worked()
        return step

    def _charge(self, attempt: Attempt, step: Step, request: Request) -> None:
        """Charge for the provider's count, or for an estimate where it did not get to give one."""
        if attempt.usage:
            return
        usage = step.usage
        if not (usage and attempt.result in ("ok", "malformed_call")):
            step.flush()
            usage = usage or Usage(input=estimated_input(request))
            written = (sum(map(size, step.items)) + 3) // 4
            usage = replace(usage, output=max(usage.output, written), estimated=True)
        usage.service_tier = step.service_tier
        route, catalog = attempt.route, self._plan.snapshot.catalog
        # The model that answered comes last, since the ledger counts a turn at its last target.
        for model, used in [*step.side_usage, (step.served_by, usage)]:
            self._failover.charge(attempt, used, catalog.sibling(route, model) if model else route)

    def _may_keep(self, route: Route, request: Request) -> bool:
        # JSON mode puts the system prompt among the items, where a later turn could not replace it.
        json_mode = request.format is not None and request.format.schema is None
        allowed = self._plan.request.store is not False and not json_mode
        return allowed and route.continuity.wanted(self._policy.is_stored)

    def _repair(self, request: Request, attempt: Attempt, failure: Failure) -> str:
        """Mend the id, output limit or signatures that a provider has refused. Returns which, if any."""
        previous = self._step.prompt.previous if self._step else ""
        if previous and chaining.rejects_previous_id(failure, previous):
            attempt.route.continuity.refused()
            self._may_chain = False
            return "chain"
        room = failure.output_room if isinstance(failure, ProviderFailure) else None
        limit = attempt.max_tokens or attempt.route.default_limit or 0
        if room is not None and room < limit and attempt.route.name not in self._output_room:
            self._output_room[attempt.route.name] = room
            return "max_tokens"
        if attempt.result != "signature" or self._signatures_refused:
            return ""
        for item in filter(is_signed, request.items):
            item.unsigned = self._signatures_refused = True
        if self._signatures_refused:
            self._plan.request.warnings.note(_REFUSED)
            # A stored history records the refusal itself, and its other branches may still be valid.
            if self._policy.rounds is not Rounds.HISTORY:
                self._plan.process.refused_signatures.add(attempt.route.name, request.items)
        return "signature" if self._signatures_refused else ""

    def _record_refusal(self, request: Request) -> None:
        """Open the step with what its prompt left out, so that any later turn leaves out the same."""
        # Recall would take the place of a reply that a client keeps in the provider's own words.
        if self._step and not request.source:
            self._step.items.insert(0, Reclaim([], [], signed=True))


def _describe(span: Span, last: Attempt, attempts: int) -> None:
    span.set(
        {
            "gen_ai.provider.name": last.route.vendor,
            "gen_ai.request.model": last.route.target.model,
            "gen_ai.response.finish_reasons": [last.raw_stop] if last.raw_stop else None,
            "gen_ai.usage.input_tokens": last.usage and last.usage.input,
            "gen_ai.usage.output_tokens": last.usage and last.usage.output,
            "turngate.target": last.route.name,
            "turngate.step": last.step,
            "turngate.attempts": attempts,
        }
    )
    if last.result != "ok":
        span.fail(last.result if last.started else "unsupported")
