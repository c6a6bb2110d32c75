"""Stored responses: retrieve, follow, cancel, list and delete."""

from __future__ import annotations

import asyncio
import time
from math import inf
from typing import TYPE_CHECKING

import orjson

from gateway import store
from gateway.api.delivery import STREAM, STREAM_HEADERS
from gateway.api.endpoint import RequestContext
from gateway.state.settled import current_response, settled_response
from gateway.store.failed import failed_response
from gateway.store.rows import LEASE, Batch
from translators.errors import Failure, Invalid
from translators.items import Json
from translators.surfaces.responses.envelope import in_full
from translators.surfaces.responses.listing import listed
from translators.surfaces.responses.reply import closing_events
from translators.surfaces.sse import frame_events

if TYPE_CHECKING:
    from gateway.store.responses import Stored


async def retrieve(context: RequestContext) -> Json | None:
    row = await _named(context)
    body = in_full(orjson.loads(row.body))
    if (context.exchange.query("stream") or "").lower() != "true":
        return body
    if not body["background"]:
        raise Invalid("stream", "is only for a response that was created with 'background': true")
    after = context.exchange.query("starting_after") or "-1"
    if not (after == "-1" or (after.isascii() and after.isdigit() and len(after) < 10)):
        raise Invalid("starting_after", "must be a sequence number")
    return await follow(context, row.id, int(after))


async def cancel(context: RequestContext) -> Json:
    row, responses = await _named(context), context.process.responses
    if not orjson.loads(row.body)["background"]:
        raise Failure(400, "invalid_value", "Only a background response can be cancelled.")
    if row.lease_until:
        responses.cancel(row.id)
        await context.database.write(store.background.ask_to_cancel, context.key, row.id)
    deadline = time.monotonic() + LEASE + 1  # By then its process has answered, or has lost the lease.
    while row.lease_until and time.monotonic() < deadline:
        with responses.watching(row.id, after=inf) as news:
            if (row := await _current(context, row.id)).lease_until:
                await asyncio.wait([news], timeout=deadline - time.monotonic())
    return in_full(orjson.loads(row.body))


async def delete(context: RequestContext) -> Json:
    row = await _named(context)
    await context.database.write(store.responses.remove, context.key, row.id)
    context.process.responses.cancel(row.id)
    return {"id": context.id("id"), "object": "response", "deleted": True}


async def input_items(context: RequestContext) -> Json:
    response_id = (await _named(context)).id
    given = await context.database.read(store.responses.input_of, context.key, response_id)
    return context.page(listed(given, response_id.removeprefix("resp_")))


async def _named(context: RequestContext) -> Stored:
    return await settled_response(context.id("id"), context.key, context.process)


async def _current(context: RequestContext, response_id: str) -> Stored:
    return await current_response(response_id, context.key, context.database)


async def follow(context: RequestContext, response_id: str, after: int) -> Json | None:
    """Replay the frames after `after`, then pass on new ones until the ending. Leaving cancels nothing."""
    exchange = context.exchange
    stored = orjson.loads((await _current(context, response_id)).body)
    body = in_full(stored)
    await exchange.start(200, STREAM, STREAM_HEADERS)
    gone = asyncio.create_task(exchange.until_disconnect())
    last = b""
    try:
        while not gone.done():
            lease, batches = await _next_batches(context, response_id, after, gone)
            if not batches and lease is None:
                break
            for batch in batches:
                frames = _after(batch, after)
                if body is not stored:  # An earlier release ran this response, so its frames lack fields too.
                    frames = [*map(_frame_in_full, frames)]
                await exchange.write(b"\n\n".join(frames) + b"\n\n", more=True)
                after = batch.last_sequence
            if lease and context.process.closing:
                raise Failure(503, "shutting_down", "This process is stopping. Resume with starting_after.")
    except Failure as failure:
        last = _broken_off(body, failure, after)
    finally:
        gone.cancel()
    await exchange.write(last, more=False)
    return None


async def _next_batches(
    context: RequestContext, response_id: str, after: int, gone: asyncio.Task[None]
) -> tuple[float | None, list[Batch]]:
    """The lease and the frames after `after`. If there are none yet, this returns when there may be."""
    process = context.process
    with process.responses.watching(response_id, after) as news:
        lease, batches = await context.database.read(
            store.background.frames_after, context.key, response_id, after
        )
        if lease and lease < time.time():
            await _current(context, response_id)
        elif lease and not batches:
            # The timeout is only for noticing a shutdown.
            while not (news.done() or gone.done() or process.closing):
                await asyncio.wait([news, gone], timeout=0.5, return_when=asyncio.FIRST_COMPLETED)
    return lease, batches


def _broken_off(body: Json, failure: Failure, after: int) -> bytes:
    if failure.status == 404:  # The response was deleted.
        return failed_response(body, after + 1, failure)[1].data
    # The response may yet complete, so only the error is sent. Its number is the one to resume from.
    return frame_events(closing_events(body, failure, after)[:1])


def _after(batch: Batch, sequence: int) -> list[bytes]:
    frames = batch.data.split(b"\n\n")[:-1]
    return frames[-(batch.last_sequence - sequence) :]


def _frame_in_full(frame: bytes) -> bytes:
    head, label, data = frame.partition(b"data: ")
    if b'"response":{' not in data or "response" not in (event := orjson.loads(data)):
        return frame
    return head + label + orjson.dumps(event | {"response": in_full(event["response"])})
