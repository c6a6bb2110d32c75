"""Look for batches that no process holds, run them, and keep their leases."""

import asyncio
import logging
from contextlib import suppress

from gateway import store
from gateway.api.batches.lease import Lease
from gateway.api.batches.turns import Pace
from gateway.runtime.process import Process
from gateway.store.batch_rows import LeaseLost
from gateway.store.database import StoreFailure
from gateway.store.rows import new_token
from translators.errors import Failure

log = logging.getLogger("turngate")
_FIRST_LOOK = 1.0  # By then the store's modules have been loaded.
_IDLE_LOOK, _BUSY_LOOK = 10.0, 2.0  # Seconds between looks, without and with a batch in hand.
_HEAVY_STEPS = 2


class BatchWorker:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._holder = new_token()
        self._running: dict[str, tuple[Lease, asyncio.Task[None]]] = {}
        self._pace = Pace(process)
        self._heavy_work = asyncio.Semaphore(_HEAVY_STEPS)

    async def run(self) -> None:
        changed, seconds = self._process.batches_changed, _FIRST_LOOK
        async with asyncio.TaskGroup() as runs:
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        await changed.wait()
                changed.clear()
                try:
                    await self._renew()
                    await self._claim(runs)
                except StoreFailure:
                    pass  # The store has logged it.
                except Exception:
                    log.exception("looking for batches failed")
                seconds = _BUSY_LOOK if self._running else _IDLE_LOOK

    async def _renew(self) -> None:
        if not (running := dict(self._running)):
            return
        if self._process.draining:
            for lease, _ in running.values():
                lease.interrupt()
        held = await self._process.database.write(store.batches.renew, self._holder, [*running])
        for batch_id, (lease, task) in running.items():
            if batch_id in held:
                lease.batch.cancelling_at = held[batch_id]
                lease.review()
            elif f"{lease.status}_at" not in lease.batch.fields:  # One that has ended is only tidying up.
                task.cancel()

    async def _claim(self, runs: asyncio.TaskGroup) -> None:
        process, database = self._process, self._process.database
        if process.draining or not database.exists:
            return
        for batch_id in await database.read(lambda connection: store.batches.unclaimed(connection)):
            if batch_id not in self._running and (
                batch := await database.write(store.batches.claim, self._holder, batch_id)
            ):
                lease = Lease(process, self._holder, batch)
                task = runs.create_task(self._hold(lease))
                self._running[batch_id] = lease, task
                task.add_done_callback(lambda _, ended=batch_id: self._running.pop(ended))  # type: ignore[misc]

    async def _hold(self, lease: Lease) -> None:
        """After a fault the lease is left to lapse, so that the next try does not come at once."""
        from gateway.api.batches.run import run_batch  # A gateway with no batches never loads this.

        process, batch_id = self._process, lease.batch.id

        def stop(_: Failure) -> None:
            lease.interrupt()

        process.running.add(stop)  # A shutdown then waits for the results of the lines in flight.
        try:
            await run_batch(lease, self._pace, self._heavy_work)
            await process.database.write(store.batches.renew, self._holder, [batch_id], 0)
        except* (LeaseLost, StoreFailure):
            log.warning("batch %s was interrupted", batch_id)
        except* Exception:
            log.exception("batch %s failed, and will be taken up again", batch_id)
        finally:
            process.running.discard(stop)
