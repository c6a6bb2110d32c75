"""Carry a reply to its client over HTTP, as a stream or as JSON, and notice when the client has gone."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from functools import partial
from math import inf
from typing import TypeVar

from gateway.admission.admission import Admission
from gateway.admission.failover import Failover
from gateway.admission.plan import Plan
from gateway.api.exchange import Exchange, client_left
from gateway.turn.turn import Turn
from translators.errors import Failure, Warnings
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

    async def watch() -> None:
        await exchange.until_disconnect()
        admission.stop(client_left())

    watcher = asyncio.create_task(watch())
    try:
        body = await admission.run(partial(work, admission.failover))
    finally:
        watcher.cancel()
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
        self._limits = turn.plan.limits
        self._clock = asyncio.get_running_loop().time
        self._last_write = self._clock()
        self._blocked_since = inf

    async def _flush(self) -> None:
        if self._reply.pending:
            self._blocked_since = self._last_write = self._clock()
            await self._write(more=True)
            self._blocked_since = inf

    async def run(self) -> None:
        watcher = asyncio.create_task(self._watch())
        try:
            ending = await self._turn.run(self._exchange.headers, self._flush)
        finally:
            watcher.cancel()
        timer = self._exchange.drop_after(self._limits.send_timeout)
        try:
            await self._end(ending)
        finally:  # A timer that is left running would drop a later request on this connection.
            timer.cancel()
        self._exchange.await_reading(self._limits.send_timeout)

    async def _end(self, ending: Ending) -> None:
        exchange, reply = self._exchange, self._reply
        if ending.error and not exchange.started:
            if reply.tool_events and "x-should-retry" not in ending.error.headers:
                exchange.add_headers({"x-should-retry": "false"})  # An SDK's retry would run the tools again.
            self._add_headers()
            await exchange.fail(ending.error, reply.error_body(ending, ending.error))
        elif reply.streaming:
            reply.close(ending)
            await self._write(more=False)
        else:
            self._add_headers()
            await exchange.respond_json(reply.body(ending))

    async def _write(self, more: bool) -> None:
        if not self._exchange.started:
            self._add_headers()
            await self._exchange.start(200, STREAM, STREAM_HEADERS)
        await self._exchange.write(frame_events(self._reply.take()), more)

    def _add_headers(self) -> None:
        add_warnings(self._exchange, self._reply.request.warnings)
        if cache := self._turn.cache:
            self._exchange.add_headers({"x-turngate-cache": cache.result})

    async def _watch(self) -> None:
        """uvicorn neither cancels a handler nor fails a send, so a disconnect shows only in `receive`."""
        interval = (self._reply.streaming and self._limits.heartbeat) or inf
        send_timeout = (self._reply.streaming and self._limits.send_timeout) or inf
        while True:
            now = self._clock()
            blocked = self._blocked_since <= now
            if now - self._blocked_since >= send_timeout:
                break
            due = min(self._blocked_since, now) + send_timeout
            due = min(due, now + interval if blocked else self._last_write + interval)
            try:
                async with asyncio.timeout_at(None if due == inf else due + 0.001):
                    if (await self._exchange.receive())["type"] == "http.disconnect":
                        self._turn.admission.stop(client_left())
                        return
            except TimeoutError:
                if not await self._heartbeat(interval, send_timeout):
                    break
        self._turn.admission.stop(Failure(499, "cancelled", "The client stopped reading."))
        self._exchange.drop()

    async def _heartbeat(self, interval: float, send_timeout: float) -> bool:
        """Send a heartbeat if one is due. False if the client would not take it."""
        if self._blocked_since != inf or self._clock() - self._last_write < interval:
            return True
        self._reply.heartbeat()
        self._last_write = self._clock()
        try:
            async with asyncio.timeout(None if send_timeout == inf else send_timeout):
                await self._write(more=True)
        except TimeoutError:
            return False
        return True
