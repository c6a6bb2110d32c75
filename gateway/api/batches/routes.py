"""`/v1/batches`."""

import re
import secrets
import time

from gateway import store
from gateway.api.batches.line import ENDPOINTS, endpoint_of
from gateway.api.endpoint import Handler, RequestContext
from gateway.state.history import valid_id
from gateway.store.batch_rows import StoredBatch
from gateway.store.rows import Owner
from translators.errors import Failure, Invalid
from translators.items import Json
from translators.surfaces.common import read_metadata
from translators.surfaces.fields import inside, need, number, one_of
from translators.surfaces.file_api import FileApi

WINDOW = 24 * 3600
_MAX_METADATA = 16 * (64 + 512)
_ENDED = ("completed", "failed", "expired", "cancelled")
# A batch's status is the first of these that has a time.
_STATUSES = (*_ENDED, "cancelling", "finalizing", "in_progress")


async def create(context: RequestContext) -> Json:
    body, exchange, now = await context.json(), context.exchange, time.time()
    file_id, metadata = need(body, "input_file_id", str), read_metadata(body)
    body["endpoint"] = endpoint_of(need(body, "endpoint", str))
    for name, choices in (("endpoint", ENDPOINTS), ("completion_window", ["24h"])):
        need(body, name, str)
        one_of(body, name, choices)
    if sum(len(name) + len(value) for name, value in metadata.items()) > _MAX_METADATA:
        raise Invalid("metadata", f"can have at most {_MAX_METADATA} characters")
    lifetime = inside(body, "output_expires_after", _read_lifetime)
    if not file_id.isprintable():
        raise store.files.not_found(file_id, "input_file_id")
    file = await context.database.read(store.files.get, context.key, file_id)
    if file.purpose != "batch":
        raise Invalid("input_file_id", "must be a file that was uploaded with the purpose 'batch'")
    fields = {name: body[name] for name in ("input_file_id", "endpoint", "completion_window")}
    batch = StoredBatch(
        id=f"batch_{int(now * 1e6):014x}{secrets.token_hex(8)}",
        owner=Owner(context.key, context.user() or ""),
        created_at=now,
        fields=fields | {"metadata": metadata or None, "expires_at": int(now) + WINDOW},
        settings={
            "team": context.access.team_name,
            "headers": exchange.tag_headers(),
            "output_lifetime": lifetime,
            "total": 0,
            "files": [],  # These are the files that have been begun for its results.
        },
    )
    await context.database.write(store.batches.add, batch)
    context.process.batches_changed.set()
    return _describe(batch)


def _read_lifetime(expiry: Json) -> float | None:
    if not expiry:
        return None
    one_of(expiry, "anchor", ["created_at"])
    need(expiry, "seconds", int)
    return number(expiry, "seconds", 3600, 30 * 86400)


async def retrieve(context: RequestContext) -> Json:
    return _describe(await context.database.read(store.batches.get, context.key, context.id("id")))


async def list_batches(context: RequestContext) -> Json:
    after, asked = context.exchange.query("after"), context.exchange.query("limit") or "20"
    if not (re.fullmatch("[0-9]{1,3}", asked) and 1 <= (limit := int(asked)) <= 100):
        raise Invalid("limit", "must be from 1 to 100")
    found = await context.database.read(store.batches.page, context.key, after and valid_id(after), limit + 1)
    return FileApi().page([*map(_describe, found[:limit])], len(found) > limit)


async def cancel(context: RequestContext) -> Json:
    batch = _describe(await context.database.write(store.batches.cancel, context.key, context.id("id")))
    if batch["status"] not in ("cancelling", "cancelled"):
        raise Failure(409, "batch_ended", f"This batch can't be cancelled, since it has {batch['status']}.")
    context.process.batches_changed.set()
    return batch


def _describe(batch: StoredBatch) -> Json:
    counts = batch.counts
    optional = ("errors", "model", "output_file_id", "error_file_id", *(f"{each}_at" for each in _STATUSES))
    fields = dict.fromkeys(optional) | batch.fields
    fields["cancelling_at"] = batch.cancelling_at and int(batch.cancelling_at)
    return {
        "id": batch.id,
        "object": "batch",
        "status": next((each for each in _STATUSES if fields[f"{each}_at"]), "validating"),
        "created_at": int(batch.created_at),
        **fields,
        "request_counts": {
            "total": batch.settings["total"],
            "completed": counts.completed,
            "failed": min(counts.failed, batch.settings["total"]),
        },
        "usage": {
            "input_tokens": counts.input,
            "input_tokens_details": {"cached_tokens": counts.cache_read},
            "output_tokens": counts.output,
            "output_tokens_details": {"reasoning_tokens": counts.reasoning},
            "total_tokens": counts.input + counts.output,
        },
    }


ROUTES: list[tuple[str, str, Handler]] = [
    ("POST", "/batches", create),
    ("GET", "/batches", list_batches),
    ("GET", "/batches/{id}", retrieve),
    ("POST", "/batches/{id}/cancel", cancel),
]
