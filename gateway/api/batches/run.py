"""Take a leased batch from wherever it stands to its end."""

import asyncio

from gateway import store
from gateway.api.batches.intake import Intake
from gateway.api.batches.jobs import Jobs
from gateway.api.batches.lease import Lease, Status
from gateway.api.batches.output import end_batch
from gateway.api.batches.turns import Pace, run_lines
from gateway.store.database import StoreFailure
from translators.errors import Failure


async def run_batch(lease: Lease, pace: Pace, heavy_work: asyncio.Semaphore) -> None:
    """Returns early if the process is stopping. `heavy_work` bounds the steps that take memory."""
    if "in_progress_at" not in lease.batch.fields:
        async with heavy_work:
            await _take_in(lease)
    lease.review()
    await _answer_lines(lease, pace, heavy_work)
    async with heavy_work:
        if not lease.process.draining:
            await end_batch(lease)


async def _take_in(lease: Lease) -> None:
    try:
        await Intake(lease).run()
    except StoreFailure:
        raise
    except Failure as failure:
        lease.stop(Status.FAILED, failure.detached())


async def _answer_lines(lease: Lease, pace: Pace, heavy_work: asyncio.Semaphore) -> None:
    jobs = Jobs(lease, heavy_work)
    try:
        while True:
            await jobs.submit()
            async with asyncio.TaskGroup() as both:
                both.create_task(jobs.follow())
                both.create_task(run_lines(lease, pace))
            if not (
                await lease.database.read(store.batches.has_lines_left, lease.batch.id) and lease.goes_on
            ):
                return
            # The lines that are left wait for room in a budget, or at their provider.
            await lease.pause(lease.process.snapshot.config.batches.poll)
    finally:
        await jobs.release()
