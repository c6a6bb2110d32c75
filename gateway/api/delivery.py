"""Carry a reply to its client over HTTP, as a stream or as JSON, and notice when the client has gone."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from gateway.admission.admission import Admission
from gateway.admission.failover import Failover
from gateway.admission.plan import Plan
from gateway.api.exchange import Exchange
from gateway.turn.turn import Turn
from translators.errors import Warnings
from translators.events import Ending
from translators.surfaces.sse import frame_events

T = TypeVar("T")
STREAM = b"text/event-stream; charset=utf-8"
STREAM_HEADERS = [(b"cache-control", b"no-cache"), (b"x-accel-buffering", b"no")]
_MAX_WARNINGS_HEADER = 2000


def add_warnings(exchange: Exchange, warnings: Warnings) -> None:
    """The header is a JSON array, which stays ASCII whatever text of the client's is in it."""
    if messages := list(warnings.messages):
        while len(header := json.dumps(messages)) > _MAX_WARNINGS_HEADER:
            messages.pop()
        exchange.add_headers({"x-turngate-warnings": header})


async def run_billable(
    exchange: Exchange, plan: Plan, work: Callable[[Failover], Awaitable[T]], kind: str
) -> T | None:
    """Admit, run and settle a billable request that is not a turn. `kind` names it in its record."""
    admission = Admission(plan)
    exchange.admit(await admission.enter())
    exchange.send_timeout = plan.limits.send_timeout
    exchange.watch(admission.stop)
    try:
        body = await admission.run(partial(work, admission.failover))
    finally:
        exchange.watch(None)
        await admission.settle(ending := admission.ending(), kind)
    add_warnings(exchange, plan.request.warnings)
    if ending.error:
        raise ending.error
    return body


class Delivery:
    """A stream holds its headers until the first content or heartbeat, so that errors get real statuses."""

    def __init__(self, exchange: Exchange, turn: Turn) -> None:
        self._exchange = exchange
        self._turn = turn
        self._reply = turn.reply
        self._loop = asyncio.get_running_loop()
        self._last_write = self._loop.time()
        self._heartbeats: asyncio.TimerHandle | asyncio.Task[None] | None = None

    async def _flush(self, more: bool = True) -> None:
        if more and not self._reply.pending:
            return
        self._last_write = self._loop.time()
        exchange, frames = self._exchange, frame_events(self._reply.take())
        if exchange.started:
            await exchange.write(frames, more)
        else:
            self._add_headers()
            await exchange.start_with(frames, more, 200, STREAM, STREAM_HEADERS)

    async def run(self) -> None:
        exchange, limits = self._exchange, self._turn.plan.limits
        exchange.send_timeout = limits.send_timeout
        exchange.watch(self._turn.admission.stop)
        if self._reply.streaming and limits.heartbeat:
            self._heartbeats = self._loop.call_later(
                limits.heartbeat, self._begin_heartbeats, limits.heartbeat
            )
        try:
            ending = await self._turn.run(exchange.headers, self._flush)
        finally:
            exchange.watch(None)
            if self._heartbeats:
                self._heartbeats.cancel()
                self._heartbeats = None
        await self._end(ending)
        exchange.await_reading()

    async def _end(self, ending: Ending) -> None:
        exchange, reply = self._exchange, self._reply
        if ending.error and not exchange.started:
            if reply.tool_events and "x-should-retry" not in ending.error.headers:
                exchange.add_headers({"x-should-retry": "false"})  # An SDK's retry would run the tools again.
            self._add_headers()
            await exchange.fail(ending.error, reply.error_body(ending, ending.error))
        elif reply.streaming:
            reply.close(ending)
            await self._flush(more=False)
        else:
            self._add_headers()
            await exchange.respond_json(reply.body(ending))

    def _add_headers(self) -> None:
        add_warnings(self._exchange, self._reply.request.warnings)
        if cache := self._turn.cache:
            self._exchange.add_headers({"x-turngate-cache": cache.result})

    def _begin_heartbeats(self, interval: float) -> None:
        """Most streams end before a heartbeat is due, and never need this task."""
        self._heartbeats = asyncio.create_task(self._send_heartbeats(interval))

    async def _send_heartbeats(self, interval: float) -> None:
        while True:
            wait = interval if self._exchange.blocked else self._last_write + interval - self._loop.time()
            if wait > 0:
                await asyncio.sleep(max(wait, 0.001))
            else:
                self._reply.heartbeat()
                await self._flush()
