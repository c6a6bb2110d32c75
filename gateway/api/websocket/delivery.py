"""Carry one turn's events to a socket."""

import asyncio
from collections.abc import Mapping

import orjson

from gateway.api.websocket.frames import FrameWriter, with_field
from gateway.turn.interruption import Interruption
from gateway.turn.turn import Turn
from translators.events import Ending
from translators.items import Json


class SocketDelivery:
    def __init__(self, writer: FrameWriter, turn: Turn, lane: str | None) -> None:
        self._writer = writer
        self.turn = turn
        self.interruption = turn.interruption = Interruption()
        self._lane = lane
        self._clock = asyncio.get_running_loop().time
        self._last_write = self._clock()

    async def run(self, headers: Mapping[bytes, bytes]) -> Ending:
        beating = asyncio.create_task(self._beat())
        try:
            return await self.turn.run(headers, self._flush)
        finally:
            beating.cancel()

    async def end(self, ending: Ending) -> None:
        reply = self.turn.reply
        reply.close(ending)
        if error := ending.error:  # Codex ignores an error that has no status.
            reply.pending = [
                (name, with_field(data, "status", error.status) if name == b"error" else data)
                for name, data in reply.pending
            ]
        await self._flush()

    async def interject(self, events: list[Json]) -> None:
        """Send events of the socket's own, numbered among the response's."""
        reply = self.turn.reply
        for event in events:
            reply.pending.append((b"", orjson.dumps(event | {"sequence_number": reply.sequence})))
            reply.sequence += 1
        await self._flush()

    async def _flush(self) -> None:
        if frames := [data for _, data in self.turn.reply.take()]:
            if self._lane is not None:
                frames = [with_field(frame, "stream_id", self._lane) for frame in frames]
            await self._writer.send(frames)
            self._last_write = self._clock()

    async def _beat(self) -> None:
        await self._flush()  # There is no status to hold, so `response.created` leaves at once.
        while interval := self.turn.plan.limits.heartbeat:
            await asyncio.sleep(self._last_write + interval - self._clock())
            if self._clock() - self._last_write >= interval:
                self.turn.reply.heartbeat()
                await self._flush()
