"""Stored responses: retrieve, follow, cancel, list and delete."""

from __future__ import annotations

import asyncio
import time
from typing import TYPE_CHECKING

import orjson

from gateway import store
from gateway.api.delivery import STREAM, STREAM_HEADERS
from gateway.api.endpoint import Visit
from gateway.store.rows import LEASE, Batch
from gateway.turn.background import TICK, obituary
from translators.errors import Failure, Invalid
from translators.items import Json
from translators.surfaces.responses.listing import listed
from translators.surfaces.responses.reply import closing_frames

if TYPE_CHECKING:
    from gateway.store.sql import AnyRow


async def retrieve(visit: Visit) -> Json | None:
    row = await _current(visit, visit.id("id"))
    body: Json = orjson.loads(row.body)
    if (visit.exchange.query("stream") or "").lower() != "true":
        return body
    if not body["background"]:
        raise Invalid("stream", "is only for a response that was created with 'background': true")
    after = visit.exchange.query("starting_after") or "-1"
    if not (after == "-1" or (after.isascii() and after.isdigit() and len(after) < 10)):
        raise Invalid("starting_after", "must be a sequence number")
    return await follow(visit, row.id, int(after))


async def cancel(visit: Visit) -> Json:
    row = await _current(visit, visit.id("id"))
    if not orjson.loads(row.body)["background"]:
        raise Failure(400, "invalid_value", "Only a background response can be cancelled.")
    if row.lease_until:
        await visit.services.database.write(store.background.ask_to_cancel, visit.key, row.id)
    deadline = time.monotonic() + LEASE + 1  # by when its process has answered, or is known to be dead
    while row.lease_until and time.monotonic() < deadline:
        await asyncio.sleep(TICK)
        row = await _current(visit, row.id)
    body: Json = orjson.loads(row.body)
    return body


async def delete(visit: Visit) -> Json:
    await visit.services.database.write(store.responses.remove, visit.key, visit.id("id"))
    return {"id": visit.id("id"), "object": "response", "deleted": True}


async def input_items(visit: Visit) -> Json:
    row = await _current(visit, visit.id("id"))
    return visit.page(listed(orjson.loads(row.input), row.id.removeprefix("resp_")))


async def _current(visit: Visit, response_id: str) -> AnyRow:
    database = visit.services.database
    row = await database.read(store.responses.get, visit.key, response_id)
    if row.lease_until and row.lease_until < time.time():
        await database.write(store.background.fail_abandoned, obituary, response_id)
        return await database.read(store.responses.get, visit.key, response_id)
    return row


async def follow(visit: Visit, response_id: str, after: int) -> Json | None:
    """Replay the frames after `after`, then pass on new ones until the ending. Leaving cancels nothing."""
    exchange = visit.exchange
    body = orjson.loads((await _current(visit, response_id)).body)
    await exchange.start(200, STREAM, STREAM_HEADERS)
    gone = asyncio.create_task(exchange.until_disconnect())
    last = b""
    try:
        while not gone.done():
            lease, batches = await visit.services.database.read(
                store.background.frames_after, visit.key, response_id, after
            )
            if not batches and lease is None:
                break
            for batch in batches:
                async with asyncio.timeout(visit.services.config.turn.send_timeout):
                    await exchange.write(_after(batch, after), more=True)
                after = batch.last_sequence
            if lease and lease < time.time():
                await _current(visit, response_id)
            if lease and visit.services.closing:
                raise Failure(503, "shutting_down", "This process is stopping. Resume with starting_after.")
            if lease:
                await asyncio.wait([gone], timeout=TICK)
    except Failure as failure:
        last = _broken_off(body, failure, after)
    except TimeoutError:
        exchange.drop()
    finally:
        gone.cancel()
    await exchange.write(last, more=False)
    return None


def _broken_off(body: Json, failure: Failure, after: int) -> bytes:
    if failure.status == 404:  # it was deleted
        return obituary(body, after + 1, failure)[1].data
    # The response may yet complete. So only the error goes, under the number that it is right to resume from.
    return closing_frames(body, failure, after)[0]


def _after(batch: Batch, sequence: int) -> bytes:
    frames = batch.data.split(b"\n\n")[:-1]
    return b"\n\n".join(frames[-(batch.last_sequence - sequence) :]) + b"\n\n"
