"""Keep up with the responses that are stored while they run, at a cost that does not grow with their number.

One write renews every lease that this process holds. One read tells its background turns of cancels, and
its followers of what other processes have written. What happens within the process needs no poll.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from gateway import store
from gateway.store.database import Database, StoreFailure
from gateway.store.rows import Progress

TICK = 0.05  # Seconds between writes of new frames, and between polls while those polls find news.
_IDLE_POLL = 0.2
_BUSY_FOR = 1  # Polls slow down after this many seconds without news.


class Job(Protocol):
    def cancel(self) -> None: ...

    def tick(self) -> None:
        """Called several times a second, so that a job needs no timer of its own."""


@dataclass(eq=False, slots=True)
class _Watcher:
    after: float
    news: asyncio.Future[None] = field(default_factory=asyncio.Future)

    def wake(self) -> None:
        if not self.news.done():
            self.news.set_result(None)


class RunningResponses:
    def __init__(self, database: Database, spawn: Callable[[Coroutine[None, None, None]], None]) -> None:
        self.leased: set[str] = set()
        self._database = database
        self._spawn = spawn
        self._jobs: dict[str, Job] = {}
        self._watchers: dict[str, set[_Watcher]] = {}
        self._polling = False
        self._busy_until = 0.0

    async def renew(self) -> None:
        if self.leased:
            await self._database.write(store.background.renew, list(self.leased))

    @contextmanager
    def running(self, response_id: str, job: Job) -> Iterator[None]:
        self._jobs[response_id] = job
        self._start_polling()
        try:
            yield
        finally:
            del self._jobs[response_id]
            self.announce(response_id)

    @contextmanager
    def watching(self, response_id: str, after: float) -> Iterator[asyncio.Future[None]]:
        """Gives a future that is done when the response may have ended, or have frames past `after`."""
        watcher, watchers = _Watcher(after), self._watchers.setdefault(response_id, set())
        watchers.add(watcher)
        self._start_polling()
        try:
            yield watcher.news
        finally:
            watchers.remove(watcher)
            if not watchers:
                del self._watchers[response_id]

    def announce(self, response_id: str) -> None:
        for watcher in self._watchers.get(response_id, ()):
            watcher.wake()

    def cancel(self, response_id: str) -> None:
        """Stop the response if it runs here."""
        if job := self._jobs.get(response_id):
            job.cancel()

    def _start_polling(self) -> None:
        if not self._polling:
            self._polling = True
            self._spawn(self._keep_polling())

    async def _keep_polling(self) -> None:
        try:
            while self._jobs or self._watchers:
                await asyncio.sleep(TICK if time.monotonic() < self._busy_until else _IDLE_POLL)
                for job in self._jobs.values():
                    job.tick()
                if response_ids := [*{*self._jobs, *self._watchers}]:
                    await self._poll(response_ids)
        finally:
            self._polling = False

    async def _poll(self, response_ids: list[str]) -> None:
        try:
            running = await self._database.read(store.background.progress_of, response_ids)
        except StoreFailure:  # Jobs go on, and each follower's own read decides what it is told.
            for response_id in response_ids:
                self.announce(response_id)
        else:
            for response_id in response_ids:
                self._act_on(response_id, running.get(response_id))

    def _act_on(self, response_id: str, progress: Progress | None) -> None:
        if progress is None or progress.cancelling:
            self.cancel(response_id)
        if progress is None or progress.lease_until < time.time():
            self.announce(response_id)
            return
        for watcher in self._watchers.get(response_id, ()):
            if progress.last_sequence > watcher.after:
                watcher.wake()
                if response_id not in self._jobs:
                    self._busy_until = time.monotonic() + _BUSY_FOR
