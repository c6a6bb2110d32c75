"""Try a request's targets until one answers. Model steps, embeddings and token counts all do this."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from gateway.admission.plan import Plan
from gateway.providers.attempt import Attempt
from gateway.providers.catalog import Route
from gateway.providers.retries import RetryQueue
from gateway.providers.routing import is_targets_fault
from translators.errors import Failure, ProviderFailure, Warnings
from translators.events import Usage

T = TypeVar("T")
Send = Callable[[Attempt], Awaitable[T]]
# This mends a request after a failure. If it returns a reason, the same target is tried again at once.
Repair = Callable[[Attempt, Failure], str]
_TIMEOUTS = frozenset(("request_timeout", "idle_timeout", "first_output_timeout"))


class Failover:
    """One request's targets, and the attempts, usage and waiting that it has spent on them."""

    def __init__(self, plan: Plan) -> None:
        self.routes = list(plan.routes)
        self.attempts: list[Attempt] = []
        self.last: Attempt | None = None  # Unlike `attempts`, this counts a try that was never sent.
        self.usage = Usage()
        self.waited = 0.0
        self._plan = plan
        self._overflow = list(plan.overflow_routes)
        self._blamed: set[str] | None = None  # Branches share this, since they are one request.

    def branch(self) -> "Failover":
        """A failover for one of several calls that run at once. `join` must follow."""
        branch = Failover(self._plan)
        branch._blamed = self._blamed = self._blamed if self._blamed is not None else set()
        return branch

    def join(self, branches: list["Failover"]) -> None:
        """Take over what the branches have spent. Their steps are numbered as if they had run in turn."""
        for branch in branches:
            steps = self.attempts[-1].step if self.attempts else 0
            for attempt in branch.attempts:
                attempt.step += steps
            self.attempts += branch.attempts
            self.usage.add(branch.usage)
            self.waited = max(self.waited, branch.waited)
        # If one of them failed, the ending must name its target.
        lasts = [branch.last for branch in branches if branch.last]
        self.last = min(lasts, key=lambda last: last.result in ("ok", "cancelled"), default=None)

    def prefer(self, name: str) -> None:
        if self.routes[0].name != name:
            self.routes.sort(key=lambda route: route.name != name)

    async def run(self, step: int, send: Send[T], repair: Repair | None = None, may_probe: bool = True) -> T:
        """Call `send` until it returns or no target is left.

        A target whose cooldown is over gets one probe. A request that may not reach it must not use that up.
        """
        plan, warnings = self._plan, self._plan.request.warnings
        health, metrics = plan.process.health, plan.process.metrics
        if len(self.routes) > 1 and not self.attempts:
            self.routes = health.order(self.routes, plan.access.name, may_probe)
        overflow = health.order(self._overflow, plan.access.name, may_probe=False) if self._overflow else ()
        queue = RetryQueue(self.routes, plan.snapshot.config.retry, metrics, overflow)
        # A timeout that the request shortened is not the target's fault.
        operators_timeouts = _TIMEOUTS.isdisjoint(plan.request.limits)
        # A target is blamed only once, or one request's retries could start its cooldown.
        blamed = set() if self._blamed is None else self._blamed
        tried: set[str] = set()
        try:
            while True:
                route = queue.route
                attempt = self.last = Attempt(step, route, Warnings(warnings.reject), queue.has_fallback)
                if tried:
                    attempt.kind = "retry" if route.name in tried else "fallback"
                tried.add(route.name)
                try:
                    result = await send(attempt)
                except Failure as failure:
                    attempt.message = failure.message
                    if repair and not attempt.sent and (reason := repair(attempt, failure)):
                        metrics.retries(route.provider.name, reason).inc()
                        continue
                    at_fault = is_targets_fault(failure, operators_timeouts, bool(attempt.first_output))
                    attempt.targets_fault = at_fault
                    if at_fault and route.name not in blamed:
                        blamed.add(route.name)
                        health.failed(route, attempt.result)
                    if attempt.sent:
                        raise
                    await queue.after(failure)
                else:
                    if attempt.result == "ok":
                        health.worked(route)
                    if route in self._overflow:  # The prompt only grows, so later steps start here.
                        self._overflow.remove(route)
                        self.routes.append(route)
                    self.prefer(route.name)  # It now holds this turn's cache and signatures.
                    return result
        finally:
            self.waited += queue.waited
            warnings.messages |= attempt.warnings.messages

    def sending(self, attempt: Attempt) -> "_Sending":
        """Time and record the part of a try that talks to the provider."""
        self.attempts.append(attempt)
        return _Sending(self._plan, attempt)

    def charge(self, attempt: Attempt, usage: Usage, route: Route | None = None) -> None:
        """Add usage to the attempt's and the request's. `route` prices it, if another model used it."""
        self.usage.add(self._plan.meter.priced(route or attempt.route, usage))
        attempt.usage = attempt.usage or Usage()
        attempt.usage.add(usage)


class _Sending:
    def __init__(self, plan: Plan, attempt: Attempt) -> None:
        self._plan = plan
        self._attempt = attempt
        self._clock = asyncio.get_running_loop().time

    def __enter__(self) -> None:
        self._attempt.started = self._clock()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        attempt, process = self._attempt, self._plan.process
        attempt.seconds = self._clock() - attempt.started
        if error is None:
            attempt.result = "ok"
        elif isinstance(error, Failure):
            attempt.result = error.reason if isinstance(error, ProviderFailure) else "unsupported"
        elif isinstance(error, asyncio.CancelledError) and attempt.first_output is None:
            process.health.abandoned(attempt.route, self._plan.access.name, attempt.seconds)
        process.metrics.attempts(attempt.route.provider.name, attempt.result).inc()
