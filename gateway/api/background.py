"""Run a turn with no client attached. Its frames go to the store, where any worker can follow them."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress

from gateway import store
from gateway.runtime.running_responses import TICK
from gateway.store.database import StoreFailure
from gateway.store.rows import Batch
from gateway.turn.turn import Turn
from translators.errors import Failure
from translators.surfaces.sse import frame_events


class BackgroundTurn:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._responses = turn.plan.process.responses
        self._due = asyncio.Event()  # There are events to write, or the turn has ended.
        self._ended = asyncio.Event()
        self._last_event = time.monotonic()

    async def run(self, headers: Mapping[bytes, bytes]) -> None:
        writer = asyncio.create_task(self._write_frames())

        async def stop_writing() -> None:
            self._ended.set()
            self._due.set()
            await writer

        async def flush() -> None:
            self._due.set()

        with self._responses.running(self._turn.reply.id, self):
            await self._turn.run(headers, flush, stop_writing)

    def cancel(self) -> None:
        if not self._ended.is_set():
            self._turn.admission.stop(Failure(499, "cancelled", "The response was cancelled."))

    def tick(self) -> None:
        if self._ended.is_set():
            return
        reply, heartbeat = self._turn.reply, self._turn.plan.limits.heartbeat
        if not reply.pending and heartbeat and time.monotonic() - self._last_event >= heartbeat:
            reply.heartbeat()
        if reply.pending:
            self._due.set()

    async def _write_frames(self) -> None:
        while not self._ended.is_set():
            self._due.clear()
            if self._turn.reply.pending:
                await self._write_pending()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._ended.wait(), TICK)
            else:
                await self._due.wait()

    async def _write_pending(self) -> None:
        reply, plan = self._turn.reply, self._turn.plan
        events, self._last_event = reply.take(), time.monotonic()
        batch = Batch(frame_events(events), reply.sequence - 1)
        try:
            if not await plan.process.database.write(store.background.progress, plan.owner, reply.id, batch):
                self.cancel()
        except StoreFailure:
            reply.pending[:0] = events  # If the write did land, followers skip what they have seen.
        else:
            self._responses.announce(reply.id)
