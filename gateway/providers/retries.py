"""What to try next after a failure. This is the only place that retries anything."""

import asyncio
import math
import random
from collections import deque
from collections.abc import Sequence
from itertools import islice

from gateway.config.schema import RetryConfig
from gateway.providers.catalog import Route
from gateway.telemetry.metrics import Metrics
from translators.errors import Failure, ProviderFailure, Unsupported

MAX_WAIT = 60.0
_TIMEOUTS = ("timeout", "stalled")
_CALLERS_FAULT = ("bad_request", "malformed_call", "signature")


class RetryQueue:
    """The targets that are left for one step, in the order to try them."""

    def __init__(
        self, routes: Sequence[Route], config: RetryConfig, metrics: Metrics, overflow: Sequence[Route] = ()
    ) -> None:
        self._queue = deque(routes)
        self._overflow = overflow  # These join the queue when a target finds the prompt too long.
        self._config = config
        self._metrics = metrics
        self._failures: dict[str, int] = {}
        self._not_before: dict[str, tuple[float, str]] = {}
        self._timed_out: set[str] = set()
        self.waited = 0.0
        self._to_report: Failure | None = None

    @property
    def route(self) -> Route:
        return self._queue[0]

    @property
    def has_fallback(self) -> bool:
        """Whether a target is left that has not timed out. Two slow models must not cut each other short."""
        others = islice(self._queue, 1, None)
        return len(self._queue) > 1 and any(route.name not in self._timed_out for route in others)

    async def after(self, failure: Failure) -> None:
        """Return when it is time for the next try, or raise if there is none."""
        route, loop = self._queue.popleft(), asyncio.get_running_loop()
        failure = failure.detached()
        if isinstance(failure, ProviderFailure):
            reason = failure.reason
            self._to_report = failure
            if failure.retry_after is not None:
                failure.headers["retry-after"] = str(math.ceil(failure.retry_after))
            self._requeue(route, failure, loop.time())
        elif isinstance(failure, Unsupported):
            reason = "unsupported"
            # A provider's own failure is the more useful one to report.
            self._to_report = self._to_report or failure
        else:
            raise failure
        if not self._queue:
            raise self._to_report
        if self.route is not route:
            self._metrics.fallbacks(route.provider.name, reason).inc()
        if due := self._not_before.pop(self.route.name, None):
            self._metrics.retries(self.route.provider.name, due[1]).inc()
            wait = max(0.0, due[0] - loop.time())
            self.waited += wait
            await asyncio.sleep(wait)

    def _requeue(self, route: Route, failure: ProviderFailure, now: float) -> None:
        count = self._failures[route.name] = self._failures.get(route.name, 0) + 1
        if failure.reason in _TIMEOUTS:
            self._timed_out.add(route.name)
        if failure.reason in _CALLERS_FAULT:
            self._queue.clear()
        elif failure.reason == "context":
            window = route.target.profile.context_window or 0
            self._queue = deque(
                r for r in self._queue if (r.target.profile.context_window or math.inf) > window
            )
            self._queue += self._overflow
            self._overflow = ()
        elif failure.transient and count < self._config.attempts and (failure.retry_after or 0) <= MAX_WAIT:
            backoff = min(self._config.backoff * 2 ** (count - 1), MAX_WAIT) * random.uniform(0.75, 1.25)
            wait = backoff if failure.retry_after is None else failure.retry_after + backoff * 0.1
            self._not_before[route.name] = (now + wait, failure.reason)
            if failure.others_first:
                self._queue.append(route)
            else:
                self._queue.appendleft(route)
