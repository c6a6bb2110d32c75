"""One HTTP try of one step, under its deadlines."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from math import inf

from gateway.config.schema import TurnConfig
from gateway.providers.catalog import Route
from gateway.providers.transport import NETWORK_ERRORS, Content, Response
from translators.errors import ProviderFailure, Warnings
from translators.events import Usage
from translators.wires.reader import Reader
from translators.wires.step import Step

Forward = Callable[[], Awaitable[None]]
_LINGER = 0.25
_REQUEST_IDS = ("request-id", "x-request-id", "x-amzn-requestid")


@dataclass(slots=True)
class Attempt:
    """One try at one target. Whoever makes the try fills this in for the request's record."""

    step: int
    route: Route
    warnings: Warnings  # These are shown only if this try is the one that counts.
    has_fallback: bool = False  # Another target is waiting, so `first_output_timeout` applies.
    started: float = 0.0
    seconds: float = 0.0
    status: int | None = None
    request_id: str | None = None
    result: str = "cancelled"  # This becomes "ok", or the reason that the try failed.
    kind: str = "first"  # A later try of the step is a "retry" at a target it has tried, or a "fallback".
    message: str | None = None  # This says why the try failed, and can quote the prompt.
    targets_fault: bool = False
    first_output: float | None = None
    sent: bool = False  # Some of its content has gone to the client, so it can't be repeated.
    max_tokens: int | None = None
    raw_stop: str | None = None
    usage: Usage | None = None  # This is set only if the try is charged for.


class Watchdog:
    """Keeps all of an attempt's deadlines on one timer, so that a delta need not reschedule anything."""

    def __init__(self, scope: asyncio.Timeout, limits: TurnConfig, streams: bool, has_fallback: bool) -> None:
        self.loop = asyncio.get_running_loop()
        self.progress = self.started = self.loop.time()  # Progress is inf while we wait for the client.
        self.expired: tuple[str, str] | None = None  # This holds the reason and the message.
        self._scope = scope
        self._whole = limits.request_timeout or inf
        self._idle = (streams and limits.idle_timeout) or inf
        self.first = (streams and has_fallback and limits.first_output_timeout) or inf
        self.timer = self.loop.call_later(min(self._whole, self._idle, self.first, 3600), self._check)

    def linger(self) -> None:
        """Wait only a moment more for the end of a finished stream, which lets its connection be reused."""
        self._scope.reschedule(self._scope.when() or self.loop.time() + _LINGER)

    def _check(self) -> None:
        now = self.loop.time()
        due, reason, message = min(
            (self.started + self._whole, "timeout", f"no whole reply in {self._whole:g} s"),
            (self.started + self.first, "timeout", f"no output in {self.first:g} s"),
            (min(self.progress, now) + self._idle, "stalled", f"its stream was silent for {self._idle:g} s"),
        )
        if due > now:
            self.timer = self.loop.call_later(min(max(due - now, 0.001), 3600), self._check)
        elif not self._scope.expired():
            self.expired = reason, message
            self._scope.reschedule(now)


async def run_attempt(
    attempt: Attempt, step: Step, limits: TurnConfig, forward: Forward | None = None
) -> None:
    """Fill `step`, or raise. `forward` is awaited whenever it has new events and more are to come."""
    route = attempt.route
    response: Response | None = None
    reader: Reader | None = None
    try:
        async with asyncio.timeout(None) as scope:
            watchdog = Watchdog(scope, limits, step.prompt.stream, attempt.has_fallback)
            try:
                # The encoded history gets no name, so that it is freed before the wait and not after it.
                response = await route.provider.send(route.wire.encode(step.prompt))
                reader = Reader(route.wire, step, note_headers(response, attempt), attempt.warnings)
                if response.status != 200:
                    raise await route.provider.refusal(response)
                content = response.content
                reading = _read(await content.readany(), content, reader, attempt, watchdog, forward)
                # In a task of its own, a delta wakes one coroutine, and not the twenty that await this one.
                await (reading if content.at_eof() else asyncio.create_task(reading))
            finally:
                watchdog.timer.cancel()
                if response is not None:
                    response.release()
    except NETWORK_ERRORS:  # TimeoutError is one. Whether the reply was whole is for the reader to say.
        if not (reader and reader.survives_a_break):
            if watchdog.expired:
                raise ProviderFailure(*watchdog.expired) from None
            if reader and reader.decoder.finished:
                raise ProviderFailure("cut", "the connection broke while the model was writing") from None
    if reader is None:
        raise ProviderFailure("connection", "it could not be reached")
    reader.close()
    attempt.first_output = attempt.first_output or watchdog.loop.time()  # A JSON reply comes at once.


async def _read(
    chunk: bytes, rest: Content, reader: Reader, attempt: Attempt, watchdog: Watchdog, forward: Forward | None
) -> None:
    step, clock = reader.step, watchdog.loop.time
    while chunk:
        if reader.feed(chunk):
            watchdog.progress = clock()
            if attempt.first_output is None and (step.events or step.items):
                attempt.first_output, watchdog.first = watchdog.progress, inf
            if reader.decoder.done:
                if rest.at_eof():
                    return
                watchdog.linger()
            elif forward and step.events:
                watchdog.progress = inf
                await forward()
                watchdog.progress = clock()
        chunk = await rest.readany()


def note_headers(response: Response, attempt: Attempt) -> str:
    """Returns the content type."""
    attempt.status = response.status
    for name in _REQUEST_IDS:
        if name in response.headers:
            attempt.request_id = response.header(name)[:200]
            break
    return response.header("content-type").lower()
