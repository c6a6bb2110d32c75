"""A batch while this process holds it: its lines, its key, and whether it is to go on."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from enum import StrEnum
from functools import partial
from typing import TypeVar

from gateway import store
from gateway.accounts.access import Access
from gateway.api.auth import identify_by_name
from gateway.api.batches.results import Result
from gateway.runtime.process import Process
from gateway.store.batch_rows import Line, StoredBatch
from gateway.store.database import StoreFailure
from translators.errors import Failure

T = TypeVar("T")


class Status(StrEnum):
    """How a batch ends."""

    COMPLETED = "completed"
    CANCELLED = "cancelled"
    EXPIRED = "expired"
    FAILED = "failed"


class Lease:
    def __init__(self, process: Process, holder: str, batch: StoredBatch) -> None:
        self.process = process
        self.database = process.database
        self.holder = holder
        self.batch = batch
        self.status = Status.COMPLETED  # This is how the batch will end, as things stand.
        self.failure: Failure | None = None  # This says why it is to end early.
        self._interrupted = asyncio.Event()

    @property
    def goes_on(self) -> bool:
        """Whether more lines may be begun."""
        return not (self.failure or self.process.draining)

    def stop(self, status: Status, failure: Failure) -> None:
        if not self.failure:
            self.status, self.failure = status, failure
            self.interrupt()

    def review(self) -> None:
        """Stop if the batch has been cancelled or has run out of time."""
        if self.batch.cancelling_at:
            self.stop(Status.CANCELLED, Failure(499, "batch_cancelled", "The batch was cancelled first."))
        elif time.time() >= self.batch.fields["expires_at"]:
            self.stop(Status.EXPIRED, Failure(408, "batch_expired", "The batch's window ended first."))

    def interrupt(self) -> None:
        """End the pauses that are under way."""
        self._interrupted.set()
        self._interrupted = asyncio.Event()

    async def pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(0 if self.process.draining else seconds):
                await self._interrupted.wait()

    async def access(self) -> Access | None:
        """The key as it is now. If it is no longer let in, the batch fails."""
        try:
            return await identify_by_name(self.process, self.batch.owner.key)
        except StoreFailure:
            raise
        except Failure as failure:
            self.stop(Status.FAILED, failure.detached())
            return None

    async def lines(self, state: str | None) -> AsyncIterator[Line]:
        after = 0
        while page := await _patiently(
            partial(self.database.read, store.batches.lines, self.batch.id, state, after)
        ):
            after = page[-1].number
            for line in page:
                yield line

    async def finish(self, line: Line, result: Result) -> None:
        write = partial(self.database.write, store.batches.finish, self.holder, self.batch.id, line, *result)
        self.batch.cancelling_at = await _patiently(write)
        self.review()

    async def save(self) -> None:
        await self.database.write(store.batches.save, self.holder, self.batch)


async def _patiently(query: Callable[[], Awaitable[T]]) -> T:
    """Wait for a store that is unavailable, since giving up would lose results that have been paid for."""
    while True:
        with suppress(StoreFailure):
            return await query()
        await asyncio.sleep(1)
