"""Make one turn's model calls: translate afresh for each try, and retry while no content is out."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Protocol

from gateway.config.schema import RetryConfig, TurnConfig
from gateway.providers import chaining
from gateway.providers.attempt import Attempt, run_attempt
from gateway.providers.catalog import Route
from gateway.providers.fetch import Fetcher
from gateway.providers.retries import Tries
from gateway.telemetry.metrics import Metrics
from translators.errors import Failure, ProviderFailure, Warnings
from translators.events import Event, Usage
from translators.items import Item, Media, Native, Reasoning, Request
from translators.media import NeedsFetch
from translators.prompt import Prompt, prepare
from translators.rounds import request_size, size
from translators.step import Step


class Sink(Protocol):
    """Where a turn's events go."""

    def add(self, events: list[Event]) -> None: ...

    def flush(self) -> Awaitable[None]:
        """Send what was added, if the client is streaming. A slow client makes this wait."""


@dataclass(frozen=True, slots=True)
class Upstream:
    """What every turn's calls share."""

    retry: RetryConfig
    fetcher: Fetcher
    metrics: Metrics

    async def prompt(
        self, request: Request, route: Route, stream: bool, warnings: Warnings, fetched: dict[str, Media]
    ) -> Prompt:
        stream = stream or route.target.profile.stream_only
        try:
            return prepare(request, route.target, stream, warnings, fetched)
        except NeedsFetch as need:
            if not self.fetcher.config.enabled:
                raise
            await self.fetcher.fetch_all(need.urls, fetched)
        return prepare(request, route.target, stream, warnings, fetched)


class Caller:
    def __init__(
        self,
        upstream: Upstream,
        routes: list[Route],
        limits: TurnConfig,
        stream: bool,
        warnings: Warnings,
        stored: bool | None,
    ) -> None:
        """`stored`: whether the gateway stores the turn. None forbids providers to."""
        self.routes = routes
        self.route: Route | None = None  # the one that was tried last
        self.step: Step | None = None  # and what it said, finished or not
        self.sent = False  # whether any of that has gone to the client
        self.usage = Usage()
        self.attempts: list[Attempt] = []
        self._upstream = upstream
        self._limits = limits
        self._stream = stream
        self._warnings = warnings
        self._fetched: dict[str, Media] = {}
        self._stored = stored
        self._chain = True  # until a provider refuses an id in this step
        self.unsigned: set[int] = set()  # signed items that a provider would not take back

    async def call(self, request: Request, number: int, sink: Sink | None) -> Step:
        """Events go to `sink` as they come. Without one, and at the step's end, they stay in the step."""
        self._chain = True
        tries = Tries(self.routes, self._upstream.retry, self._upstream.metrics)
        while True:
            route, warnings = tries.route, Warnings(self._warnings.reject)
            try:
                step = await self._try(request, number, route, sink, warnings, tries.has_other)
            except Failure as failure:
                if not self.sent and (reason := self._mend(failure, route, request)):
                    self._upstream.metrics.retries(route.provider.name, reason).inc()
                    continue
                try:
                    if self.sent:
                        raise
                    await tries.after(failure)
                except Failure:
                    self._warnings.said |= warnings.said
                    raise
            else:
                self._warnings.said |= warnings.said
                if step.prompt.previous:
                    route.continuity.worked()
                if route is not self.routes[0]:  # it now holds this turn's cache and signatures
                    self.routes = [route, *(other for other in self.routes if other is not route)]
                return step

    async def _try(
        self,
        request: Request,
        number: int,
        route: Route,
        sink: Sink | None,
        warnings: Warnings,
        impatient: bool,
    ) -> Step:
        self.route, self.step, self.sent = route, None, False
        if self.unsigned:
            request = replace(
                request, items=[item for item in request.items if id(item) not in self.unsigned]
            )
        if route.wire.chains and self._may_keep(route, request):
            previous = chaining.previous_id(request.items, route.provider.account) if self._chain else ""
            request = replace(request, keep=True, previous=previous)
        prompt = await self._upstream.prompt(request, route, self._stream, warnings, self._fetched)
        step = self.step = Step(prompt)
        forward = None if sink is None or prompt.toolset.terminal else self._forwarder(step, sink, warnings)
        clock = asyncio.get_running_loop().time
        record = Attempt(number, route.name, clock())
        self.attempts.append(record)
        try:
            await run_attempt(route, step, record, self._limits, warnings, forward, impatient)
            record.result = "ok"
        except ProviderFailure as failure:
            record.result = failure.reason
            if forward and step.events:
                await forward()  # so that the outcome does not depend on how the bytes were split
            raise route.provider.blame(failure) from None
        finally:
            record.seconds = clock() - record.started
            self._upstream.metrics.attempts(route.provider.name, record.result).inc()
            if (
                self.sent
                or record.result in ("ok", "cancelled")
                or (record.result == "malformed_call" and step.usage)
            ):
                self.usage.add(_usage(step, request, record.result in ("ok", "malformed_call")))
        return step

    def _forwarder(self, step: Step, sink: Sink, warnings: Warnings) -> Callable[[], Awaitable[None]]:
        def forward() -> Awaitable[None]:
            if not self.sent:
                self.sent = True
                self._warnings.said |= warnings.said  # in time for the headers
            events, step.events = step.events, []
            sink.add(events)
            return sink.flush()

        return forward

    def _may_keep(self, route: Route, request: Request) -> bool:
        # JSON mode puts the system prompt among the items, where a later turn could not replace it.
        json_mode = request.format is not None and request.format.schema is None
        return self._stored is not None and not json_mode and route.continuity.wanted(self._stored)

    def _mend(self, failure: Failure, route: Route, request: Request) -> str:
        """Leave out the id or the signatures that a provider has refused. Returns which, if any."""
        if self.step and (previous := self.step.prompt.previous) and chaining.names_id(failure, previous):
            route.continuity.refused()
            self._chain = False
            return "chain"
        if not (isinstance(failure, ProviderFailure) and failure.reason == "signature") or self.unsigned:
            return ""
        self.unsigned = {id(item) for item in request.items if _is_signed(item)}
        if self.unsigned:
            self._warnings.note("history: the provider refused earlier reasoning; it was left out")
        return "signature" if self.unsigned else ""


def _is_signed(item: Item) -> bool:
    return isinstance(item, Native) or (isinstance(item, Reasoning) and bool(item.signature))


def _usage(step: Step, request: Request, finished: bool) -> Usage:
    """The provider's count, or an estimate where it did not get to give one."""
    if step.usage and finished:
        return step.usage
    step.flush()
    usage = step.usage or Usage(input=request_size(request) // 4 + 1)
    return replace(usage, output=max(usage.output, (sum(map(size, step.items)) + 3) // 4), estimated=True)
