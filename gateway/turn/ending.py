"""The one place where "returned, raised or cancelled" becomes one outcome, and is settled."""

import asyncio
import logging

from gateway.providers.caller import Sink
from gateway.turn.loop import Loop
from gateway.turn.plan import Plan
from gateway.turn.services import Services
from translators.errors import Failure, ProviderFailure
from translators.events import Ending, Outcome

log = logging.getLogger("turngate")
_PROVIDER_OUTCOMES = {"timeout": Outcome.TIME_LIMIT, "stalled": Outcome.STALLED}


class Turn:
    def __init__(self, plan: Plan, services: Services, sink: Sink) -> None:
        self.plan = plan
        self.loop = Loop(plan, services, sink)
        self._services = services
        self._clock = asyncio.get_running_loop().time
        self._started = self._clock()
        self._scope: asyncio.Timeout | None = None
        self._stopped: Failure | None = None

    def stop(self, why: Failure) -> None:
        """Cancel the upstream call and any running tools. `play` then returns a cancelled ending."""
        self._stopped = self._stopped or why
        if self._scope and not self._scope.expired():
            self._scope.reschedule(self._clock())

    async def play(self) -> Ending:
        """Returns whatever happens, short of this task being cancelled. It settles even then."""
        self._services.metrics.in_flight.inc()
        outcome, error = Outcome.CANCELLED, Failure(503, "cancelled", "The gateway stopped.")
        try:
            outcome, error = await self._run()  # type: ignore[assignment]
        finally:
            ending = self._ending(outcome, error)
            self._settle(ending)
        return ending

    async def _run(self) -> tuple[Outcome, Failure | None]:
        lifetime = self.plan.limits.lifetime
        scope = asyncio.timeout(0 if self._stopped else lifetime)
        try:
            async with scope as self._scope:
                outcome = await self.loop.run()
        except Failure as failure:
            reason = failure.reason if isinstance(failure, ProviderFailure) else ""
            return _PROVIDER_OUTCOMES.get(reason, Outcome.FAILED), failure
        except Exception:
            if not scope.expired():
                log.exception("a turn failed")
                return Outcome.FAILED, Failure(500, "internal_error", "The gateway failed. Its log says why.")
            if not self._stopped:
                return Outcome.TIME_LIMIT, Failure(504, "time_limit", f"The turn took over {lifetime:g} s.")
        finally:
            self._scope = None
        return (Outcome.CANCELLED, self._stopped) if self._stopped else (outcome, None)

    def _ending(self, outcome: Outcome, error: Failure | None) -> Ending:
        loop, caller = self.loop, self.loop.caller
        loop.keep_partial()
        target = caller.route and caller.route.target
        return Ending(
            outcome,
            caller.usage,
            error,
            answered=loop.answered and error is None,
            raw_stop_reason=caller.step.raw_stop if caller.step else None,
            provider=target.provider if target else None,
            model=target.model if target else None,
            steps=loop.steps,
            attempts=len(caller.attempts),
            warnings=list(self.plan.ask.warnings.said),
        )

    def _settle(self, ending: Ending) -> None:
        metrics, model, attempts = self._services.metrics, self.plan.model, self.loop.caller.attempts
        first = next((each.first_output for each in attempts if each.first_output), None)
        label = metrics.model_label(model.name, model.configured, first is not None or ending.error is None)
        metrics.in_flight.dec()
        metrics.turns(self.plan.ask.surface, label, ending.outcome.value).inc()
        metrics.duration(self.plan.ask.surface, label).observe(self._clock() - self._started)
        metrics.count_tokens(label, ending.usage)
        if first is not None:
            metrics.first_token(label).observe(first - self._started)
