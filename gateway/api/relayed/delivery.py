"""Carry a relayed reply to its client. As with a turn, the headers wait for content or a heartbeat."""

import asyncio

import orjson

from gateway.admission.plan import Plan
from gateway.api.delivery import STREAM_HEADERS, add_warnings
from gateway.api.exchange import Exchange
from translators.errors import Failure, Warnings
from translators.relayed.reply import EVENTS, Whole, not_the_route
from translators.surfaces.reply import openai_error
from translators.surfaces.sse import frame_events


class RelayDelivery:
    def __init__(self, exchange: Exchange, plan: Plan) -> None:
        self._exchange = exchange
        self._limits = plan.limits
        self._warnings = plan.request.warnings
        self._content_type = ""  # This is set once a stream has begun.
        self._clock = asyncio.get_running_loop().time
        self._last_write = self._clock()
        self._writing = asyncio.Lock()

    def adopt(self, warnings: Warnings) -> None:
        """An attempt's warnings must be known before its first bytes, which take the headers with them."""
        self._warnings.messages |= warnings.messages

    def check(self, content_type: str) -> None:
        """Once a heartbeat has promised events, sound can no longer be sent."""
        if self._content_type not in ("", content_type):
            raise not_the_route()

    async def write(self, piece: bytes, content_type: str, more: bool = True) -> None:
        async with self._writing:
            if not self._content_type:
                self._content_type = content_type
                add_warnings(self._exchange, self._warnings)
                await self._exchange.start(200, content_type.encode(), STREAM_HEADERS)
            await self._exchange.write(piece, more)
            self._last_write = self._clock()

    async def send_heartbeats(self) -> None:
        while (interval := self._limits.heartbeat) and self._content_type in ("", EVENTS):
            if (wait := self._last_write + interval - self._clock()) > 0:
                await asyncio.sleep(wait)
            else:
                await self.write(frame_events([(b"", b"")]), EVENTS)

    async def end(self, reply: Whole | bytes, stream_type: str) -> None:
        if isinstance(reply, bytes):
            await self.write(reply, stream_type, more=False)
        elif self._content_type:  # The provider ignored `stream`, and was slower than the first heartbeat.
            event = {"text": reply} if isinstance(reply, str) else reply
            await self.write(frame_events([(b"", orjson.dumps(event))]), EVENTS, more=False)
        elif isinstance(reply, str):
            await self._exchange.respond(reply.encode(), b"text/plain; charset=utf-8")
        else:
            await self._exchange.respond_json(reply)

    async def break_off(self, failure: Failure) -> None:
        """Sound has no way to say that it failed, and a clean end would pass half of it off as the whole."""
        if self._content_type == EVENTS:
            await self.write(frame_events([(b"", orjson.dumps(openai_error(failure)))]), EVENTS, more=False)
        else:
            self._exchange.drop()
            await self._exchange.until_disconnect()  # uvicorn logs an error if a handler returns before this.
