"""Write a batch's output file and error file, each in the order of the input, and end the batch."""

import time
from contextlib import AsyncExitStack

from gateway import store
from gateway.api.batches.lease import Lease, Status
from gateway.api.batches.results import unanswered
from gateway.store.batch_rows import COMPLETED, FAILED
from gateway.store.file_streams import FileWriter, new_file, write_file


async def end_batch(lease: Lease) -> None:
    batch, database, status, failure = lease.batch, lease.database, lease.status, lease.failure
    days = lease.process.snapshot.config.retention.files
    lifetime = batch.settings["output_lifetime"] or (None if days is None else days * 86400)
    if batch.is_erased:
        await database.write(store.batches.end, lease.holder, batch, 0)
        return
    if batch.settings["total"]:
        batch.fields |= await _write_files(lease, lifetime)
    if failure and status is Status.FAILED:
        error = {"code": failure.code, "message": failure.message, "param": failure.param, "line": None}
        batch.fields["errors"] = {"object": "list", "data": [error]}
    batch.fields[f"{status}_at"] = int(time.time())
    # Erasure finds the files through the batch, so it is kept for at least as long.
    expires_at = None if days is None else time.time() + max(days * 86400, lifetime or 0)
    await database.write(store.batches.end, lease.holder, batch, expires_at)
    after: int | None = 0
    while after is not None:
        after = await database.write(store.batches.empty_lines, batch.id, after)


async def _write_files(lease: Lease, lifetime: float | None) -> dict[str, str]:
    """No quota applies, since the results have been paid for."""
    batch, database = lease.batch, lease.database
    for file_id in batch.settings["files"]:  # An earlier holder began these.
        await database.write(store.files.abandon, file_id)
    files = {
        kind: new_file(f"{batch.id}_{kind}.jsonl", "batch_output", "application/jsonl", lifetime)
        for kind in ("output", "error")
    }
    batch.settings["files"] = [file.id for file in files.values()]
    batch.fields.setdefault("finalizing_at", int(time.time()))
    await lease.save()
    writers: dict[str, FileWriter] = {}
    async with AsyncExitStack() as stack:
        async for line in lease.lines(None):
            kind, data = "output" if line.state == COMPLETED else "error", line.data
            if line.state not in (COMPLETED, FAILED):
                assert lease.failure, "Only a batch that was stopped has lines left."
                data = unanswered(line, lease.failure).data
            if kind not in writers:
                writers[kind] = await stack.enter_async_context(
                    write_file(database, batch.owner, files[kind])
                )
            await writers[kind].write(data)
        await lease.save()  # If the batch was erased meanwhile, this raises, and the files never appear.
    return {f"{kind}_file_id": files[kind].id for kind in writers}
