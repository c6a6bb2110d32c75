"""Admit a billable request, run it so that it can be stopped, and settle it once however it ended."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from gateway.accounts.rates import Occupied
from gateway.admission.failover import Failover
from gateway.admission.plan import Plan
from gateway.admission.record import TurnDetails, report
from gateway.admission.refusal import Refusal, is_refusal
from gateway.runtime.process import shutting_down
from translators.errors import Failure, ProviderFailure
from translators.events import Ending, Outcome

log = logging.getLogger("turngate")
T = TypeVar("T")
TOKEN_COUNT = "token_count"
_PROVIDER_OUTCOMES = {"timeout": Outcome.TIME_LIMIT, "stalled": Outcome.STALLED}


def internal_error() -> Failure:
    return Failure(500, "internal_error", "The gateway failed. Its log says why.")


def _is_occupied(failure: Failure) -> bool:
    return isinstance(failure, Occupied)


class Admission:
    """Call `enter`. If that returns, call `run`, and then `settle` whatever happened."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.failover = Failover(plan)
        self._outcome: Outcome | None = None
        self._error: Failure | None = None
        self._scope: asyncio.Timeout | None = None
        self._stopped: Failure | None = None
        self._settled: asyncio.Future[None] | None = None  # Other requests wait for this after a stop.

    def enter(self, prepare: Callable[[], Awaitable[None]] | None = None) -> Awaitable[dict[str, str]]:
        """Admit the request, or refuse it with nothing held, also if `prepare` fails. Returns headers.

        The transport reports such a refusal, as it does those that come before there is a plan.
        """
        return self.plan.process.grace.retry(
            self.plan.access.name or "", partial(self._try_to_enter, prepare), _is_occupied
        )

    async def _try_to_enter(self, prepare: Callable[[], Awaitable[None]] | None) -> dict[str, str]:
        plan, process = self.plan, self.plan.process
        try:
            if process.closing or len(process.running) >= plan.snapshot.config.max_turns:
                overloaded = Failure(503, "gateway_overloaded", "The gateway has too many turns in flight.")
                failure = shutting_down() if process.closing else overloaded
                failure.headers["retry-after"] = "1"
                raise failure
            process.running.add(self.stop)
            headers = await plan.meter.enter()
            if prepare:
                await prepare()
        except BaseException:
            process.running.discard(self.stop)
            await plan.meter.release()
            raise
        return headers

    def stop(self, why: Failure) -> None:
        """Cancel the upstream call and any running tools. The ending is then a cancelled one."""
        self._stopped = self._stopped or why
        if self._scope and not self._scope.expired():
            self._settled = self._settled or self.plan.process.grace.expect(self.plan.access.name or "")
            self._scope.reschedule(0)

    async def run(self, work: Callable[[], Awaitable[T]]) -> T | None:
        """Returns None if the work failed, ran out of time or was stopped. `ending` then says which."""
        lifetime = self.plan.limits.lifetime
        scope = asyncio.timeout(0 if self._stopped else lifetime)
        try:
            async with scope as self._scope:
                result = await work()
            if not self._stopped:
                self._outcome, self._error = Outcome.COMPLETED, None
                return result
        except Failure as failure:
            reason = failure.reason if isinstance(failure, ProviderFailure) else ""
            self.fail(failure.detached(), _PROVIDER_OUTCOMES.get(reason, Outcome.FAILED))
            return None
        except Exception:
            if not scope.expired():
                log.exception("request %s failed", self.plan.request_id)
                self.fail(internal_error())
                return None
        finally:
            self._scope = None
        if self._stopped:
            self.fail(self._stopped, Outcome.CANCELLED)
        else:
            self.fail(Failure(504, "time_limit", f"The turn took over {lifetime:g} s."), Outcome.TIME_LIMIT)
        return None

    def fail(self, error: Failure, outcome: Outcome = Outcome.FAILED) -> None:
        self._outcome, self._error = outcome, error

    def ending(self) -> Ending:
        if self._outcome is None:  # The task itself was cancelled, which only a shutdown does.
            self._outcome, self._error = Outcome.CANCELLED, shutting_down()
        last = self.failover.last
        return Ending(
            self._outcome,
            self.failover.usage,
            self._error,
            raw_stop_reason=last.raw_stop if last else None,
            provider=last.route.target.provider if last else None,
            model=last.route.target.model if last else None,
            attempts=len(self.failover.attempts),
            warnings=list(self.plan.request.warnings.messages),
            ended_at=int(time.time()),
        )

    async def _refuse(self, failure: Failure, kind: str, turn: TurnDetails | None) -> None:
        """Some faults show only after admission, such as a tool server that the key has no grant for."""
        plan = self.plan
        Refusal(
            failure=failure,
            access=plan.access,
            request=plan.request,
            kind=kind,
            request_id=plan.request_id,
            received=plan.received,
            reply_id=turn.reply.id if turn else "",
        ).report(plan.process, plan.snapshot)
        await plan.meter.release()

    async def settle(self, ending: Ending, kind: str, turn: TurnDetails | None = None) -> None:
        """`kind` is the `surface` of the request's record."""
        try:
            await self._settle(ending, kind, turn)
        finally:
            if self._settled:
                self._settled.cancel()

    async def _settle(self, ending: Ending, kind: str, turn: TurnDetails | None) -> None:
        plan, model = self.plan, self.plan.model.name
        plan.process.running.discard(self.stop)
        did_work = self.failover.attempts or (turn and turn.tools)
        if ending.error and is_refusal(ending.error) and not did_work:
            await self._refuse(ending.error, kind, turn)
            return
        try:
            model = report(plan, self.failover, ending, kind, turn)
        except Exception:  # A failed report must not cost the client its reply, or the ledger its usage.
            log.exception("request %s could not be reported", plan.request_id)
        if kind == TOKEN_COUNT:  # It costs nothing, and must not count among the ledger's turns.
            await plan.meter.release()
        else:
            await plan.meter.leave(model, ending.usage, failed=ending.error is not None)
