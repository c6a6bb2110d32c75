"""Run lines here, as turns, at a pace that leaves room for live traffic."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from gateway.accounts.access import Access
from gateway.accounts.rates import Limits, rate_limits_of
from gateway.api.batches.lease import Lease
from gateway.api.batches.line import LineRequest, delay_after
from gateway.api.batches.results import Result
from gateway.runtime.process import Process
from gateway.store.batch_rows import TO_RUN, Line
from translators.errors import Failure

_SHARE = 0.75  # A line waits while its key or team has used this much of a rate limit.


class Pace:
    """Bounds the lines of all the batches in one process."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._running = 0
        self._freed = asyncio.Event()
        self._queue = asyncio.Lock()  # It is fair, so batches take turns.
        self._due = 0.0

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        clock = asyncio.get_running_loop().time
        async with self._queue:
            while self._running >= (config := self._process.snapshot.config.batches).concurrency:
                self._freed.clear()
                await self._freed.wait()
            await asyncio.sleep(self._due - clock())
            self._due = max(self._due + 1 / config.lines_per_second, clock())
            self._running += 1
        try:
            yield
        finally:
            self._running -= 1
            self._freed.set()


async def run_lines(lease: Lease, pace: Pace) -> None:
    room = asyncio.Semaphore(lease.process.snapshot.config.batches.concurrency)
    async with asyncio.TaskGroup() as running:
        async for line in lease.lines(TO_RUN):
            await room.acquire()
            if not lease.goes_on:
                break
            running.create_task(_run_line(lease, pace, line)).add_done_callback(lambda _: room.release())


async def _run_line(lease: Lease, pace: Pace, line: Line) -> None:
    """A line gives up its slot while it waits, so that one key's limits hold up no other key."""
    while lease.goes_on:
        async with pace.slot():
            if not (lease.goes_on and (access := await lease.access())):
                return
            outcome = await _delay_for_room(lease, access) or await LineRequest(lease, access, line).run()
            if isinstance(outcome, Result):
                await lease.finish(line, outcome)
                return
        if lease.goes_on:
            await lease.pause(outcome)


async def _delay_for_room(lease: Lease, access: Access) -> float | None:
    shares = {
        account: Limits(*(limit and max(1, int(limit * _SHARE)) for limit in limits))
        for account, limits in rate_limits_of(access).items()
    }
    try:
        if shares:
            await lease.process.rates.check(shares)
    except Failure as failure:
        return delay_after(failure.status, failure.code, failure.headers)
    return None
