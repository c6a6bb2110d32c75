"""Submit lines as providers' own batches, which are called jobs here, and collect their answers.

A job is stored before it is sent. If the provider's reply is then lost, the job is looked for there, and
its lines are submitted again only if it is not found.
"""

from __future__ import annotations

import asyncio
import json
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, TypeVar

from gateway import store
from gateway.accounts.batches import Hold
from gateway.accounts.budgets import Budget, budgets_of
from gateway.api.batches.lease import Lease
from gateway.api.batches.line import LineRequest, delay_after
from gateway.api.batches.replay import Replay, charge_estimate
from gateway.api.batches.results import Result, unanswered
from gateway.api.batches.submission import Translated, translate
from gateway.providers import batches
from gateway.providers.batches import Submission, Undecided
from gateway.providers.provider import Provider
from gateway.store.batch_rows import TO_RUN, TO_SUBMIT, Job, Line
from gateway.store.rows import new_token
from translators.errors import Failure, ProviderFailure

if TYPE_CHECKING:
    from gateway.providers.batches.api import BatchApi

log = logging.getLogger("turngate")
T = TypeVar("T")
JOB_LINES, JOB_BYTES = 10_000, 8 * 1024 * 1024  # A job is built in memory.
_PATIENCE = 24 * 3600  # A job is given up this many seconds after its batch's window.
_Places = dict[str, tuple[int, int, int]]  # Each answer's status, and its offset and size in a file.


class Jobs:
    def __init__(self, lease: Lease, heavy_work: asyncio.Semaphore) -> None:
        self._lease = lease
        self._batch = lease.batch
        self._heavy_work = heavy_work
        self._hold = Hold(lease.process.reservations)
        self._budgets: list[Budget] = []
        self._unsent: dict[int, Translated] = {}
        self._unsent_dollars = 0.0
        self._cancelled: set[str] = set()

    async def submit(self) -> None:
        """Submit the lines that the budgets have room for. The others wait for the next call."""
        lease, to_run, size = self._lease, [], 0
        await self._renew_hold()
        async with self._heavy_work:
            async for line in lease.lines(TO_SUBMIT):
                if not (lease.goes_on and (access := await lease.access())):
                    break
                request, self._budgets = LineRequest(lease, access, line), budgets_of(access, None)
                try:
                    if translated := await translate(request):
                        await self._hold.admit(self._budgets)
                except Failure as failure:
                    if delay_after(failure.status, failure.code, failure.headers):
                        break
                    await lease.finish(line, await request.refuse(failure.detached()))
                    continue
                if translated:
                    self._unsent[line.number] = translated
                    self._unsent_dollars += translated.dollars
                    size += len(translated.body)
                    await self._update_hold()
                else:
                    to_run.append(line.number)
                if size >= JOB_BYTES or len(self._unsent) + len(to_run) >= JOB_LINES:
                    await self._flush(to_run)
                    to_run, size = [], 0
                await asyncio.sleep(0)  # Nothing above need have let a live request run.
            await self._flush(to_run)

    async def _renew_hold(self) -> None:
        """The key may have other budgets by now, or a new day may have begun."""
        if access := await self._lease.access():
            self._budgets = budgets_of(access, None)
        await self._update_hold()

    async def _update_hold(self) -> None:
        dollars = self._unsent_dollars + sum(job.dollars for job in self._batch.jobs)
        await self._hold.set(self._budgets, dollars)

    async def release(self) -> None:
        await self._hold.set([], 0)

    async def _flush(self, to_run: list[int]) -> None:
        lease = self._lease
        if to_run:
            await lease.database.write(store.batches.move, lease.holder, self._batch, to_run, TO_RUN)
        alike: dict[tuple[object, ...], dict[int, Translated]] = defaultdict(dict)
        for number, each in self._unsent.items():
            alike[each.route.name, each.outgoing.path, *each.outgoing.headers.items()][number] = each
        for lines in alike.values():
            if lease.goes_on:
                await self._send(lines)
        self._unsent, self._unsent_dollars = {}, 0.0
        await self._update_hold()

    async def _send(self, lines: dict[int, Translated]) -> None:
        lease, first = self._lease, next(iter(lines.values()))
        dollars = sum(each.dollars for each in lines.values())
        job = Job(f"job-{new_token()}", first.route.name, len(lines), dollars, time.time())
        self._batch.jobs.append(job)
        await lease.database.write(store.batches.move, lease.holder, self._batch, [*lines], job.id)
        requests = {f"{job.id}-{number}": each.body for number, each in lines.items()}
        outgoing = first.outgoing
        submission = Submission(job.id, first.route.target.model, outgoing.path, outgoing.headers, requests)
        try:
            job.provider_id = await self._call(job, lambda api: api.submit(submission))
        except ProviderFailure as failure:
            log.warning("batch %s: a job was not taken: %s", self._batch.id, failure.code)
            await self._not_taken(job, failure)
        else:
            await lease.save()

    async def _not_taken(self, job: Job, failure: ProviderFailure) -> None:
        if failure.status == 404:  # The host has no batch API, or none for this model.
            await self._drop(job, TO_RUN)
        elif failure.status >= 500:  # The provider may have the job all the same, and be slow to list it.
            job.submitted_at = time.time()
            await self._lease.save()
        else:
            if not failure.transient:
                async for line in self._lease.lines(job.id):
                    await self._finish(job, line, failure)
            await self._drop(job)

    async def follow(self) -> None:
        """Return once every job has been collected, or the process is stopping."""
        lease = self._lease
        while self._batch.jobs and not lease.process.draining:
            await self._renew_hold()
            was_stopped = lease.failure
            for job in list(self._batch.jobs):
                try:
                    await self._poll(job)
                except Undecided:
                    await self._give_up_if_late(job)
                except ProviderFailure as failure:
                    log.warning("batch %s: a job could not be read: %s", self._batch.id, failure.code)
                    await self._give_up_if_late(job, lost=failure.status == 404 and bool(job.provider_id))
            # If the batch has just been stopped, its jobs are cancelled at once.
            if self._batch.jobs and lease.failure is was_stopped:
                await lease.pause(lease.process.snapshot.config.batches.poll)
        await self._update_hold()

    async def _poll(self, job: Job) -> None:
        lease = self._lease
        if not job.provider_id:
            if time.time() < job.submitted_at + lease.process.snapshot.config.batches.poll:
                return  # The provider may still be taking it in.
            found = await self._call(job, lambda api: api.find(job.id, job.size, job.submitted_at))
            if not found:
                await self._drop(job)
                return
            job.provider_id = found
            await lease.save()
        if await self._call(job, lambda api: api.has_ended(job.provider_id)):
            async with self._heavy_work:
                await self._collect(job)
        elif lease.failure and job.id not in self._cancelled:
            await self._call(job, lambda api: api.cancel(job.provider_id))
            self._cancelled.add(job.id)

    async def _collect(self, job: Job) -> None:
        lease = self._lease
        with TemporaryFile() as file:
            places = await self._call(job, lambda api: _spool(api, job, file))
            async for line in lease.lines(job.id):
                if lease.process.draining:
                    return
                if place := places.get(f"{job.id}-{line.number}") or places.get(""):
                    status, offset, size = place
                    file.seek(offset)
                    await self._finish(job, line, self._read(job, status, file.read(size)))
                elif not lease.failure:
                    message = "The provider's batch ended without an answer to this request."
                    await lease.finish(line, unanswered(line, Failure(502, "batch_unanswered", message)))
        if lease.process.draining:
            return
        with suppress(ProviderFailure):  # The provider's own retention then applies.
            await self._call(job, lambda api: api.delete(job.provider_id))
        await self._drop(job)

    def _read(self, job: Job, status: int, body: bytes) -> bytes | ProviderFailure:
        return body if status == 200 else batches.read_error(self._provider(job), status, body)

    async def _finish(self, job: Job, line: Line, answer: bytes | ProviderFailure) -> None:
        lease = self._lease
        if self._batch.is_erased:  # With its request gone, its turn can't be run.
            await lease.finish(line, unanswered(line, Failure(410, "batch_erased", "It was erased.")))
            if isinstance(answer, bytes):
                charge_estimate(lease, job, line)
            return
        while not lease.process.draining:
            replay = Replay(lease, await lease.access(), line, job, answer)
            if isinstance(outcome := await replay.run(), Result):
                await replay.finish(lease, outcome)
                return
            await lease.pause(outcome)

    async def _give_up_if_late(self, job: Job, lost: bool = False) -> None:
        if lost or time.time() > self._batch.fields["expires_at"] + _PATIENCE:
            failure = Failure(502, "batch_lost", "The provider's batch could not be read.")
            async for line in self._lease.lines(job.id):
                await self._lease.finish(line, unanswered(line, failure))
                charge_estimate(self._lease, job, line)
            await self._drop(job)

    async def _drop(self, job: Job, state: str = TO_SUBMIT) -> None:
        lease = self._lease
        self._batch.jobs.remove(job)
        await lease.database.write(store.batches.drop_job, lease.holder, self._batch, job.id, state)

    def _provider(self, job: Job) -> Provider:
        provider = self._lease.process.snapshot.catalog.providers.get(job.target.partition("/")[0])
        if not (provider and "batches" in provider.endpoint.facts):
            raise ProviderFailure("connection", "it is no longer in the config")
        return provider

    async def _call(self, job: Job, work: Callable[[BatchApi], T]) -> T:
        return await batches.call(self._provider(job), self._lease.process.pool, work)


def _spool(api: BatchApi, job: Job, file: IO[bytes]) -> _Places:
    """Answers come in any order, and may be far larger than their requests."""
    places = {}
    for answer in api.answers(job.provider_id):
        places[answer.id] = answer.status, file.tell(), file.write(json.dumps(answer.body).encode())
    return places
