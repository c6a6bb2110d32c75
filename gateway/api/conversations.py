"""`/v1/conversations` and their items."""

from __future__ import annotations

import secrets
import time
from typing import TYPE_CHECKING

import orjson

from gateway import store
from gateway.api.endpoint import RequestContext
from gateway.api.guarding import guard_request
from gateway.api.inlining import inline_files
from gateway.state.history import StoredHistory, is_id, resolve_references
from gateway.state.settled import catch_up, until_free
from gateway.store.rows import Entry, Owner, expiry
from translators.errors import Invalid
from translators.items import Json
from translators.surfaces.common import read_metadata, read_user
from translators.surfaces.fields import get, need
from translators.surfaces.request import ClientRequest
from translators.surfaces.responses.input import read_input
from translators.surfaces.responses.listing import Page, as_served, list_of, listed, page_of

if TYPE_CHECKING:
    from gateway.store.sql import AnyRow

_MAX_ITEMS = 20


async def create(context: RequestContext) -> Json:
    body = await context.json(optional=True)
    owner, entries = _owner(context, body), await _entries(context, body)
    row = {
        "id": f"conv_{secrets.token_hex(12)}",
        "created_at": time.time(),
        "expires_at": expiry(context.snapshot.config.retention.conversations),
        "metadata": orjson.dumps(read_metadata(body)),
    }
    await context.database.write(store.conversations.create, owner, row, entries)
    return _shown(await context.database.read(store.conversations.get, context.key, str(row["id"])))


async def list_conversations(context: RequestContext) -> Json:
    query = context.exchange.query
    page = Page.read(*map(query, ("order", "after", "limit")))
    if page.after and not is_id(page.after):
        raise store.conversations.unknown_cursor()
    # A blank `user` means those with no end user. It must never list everybody's.
    named = query("user", keep_blank=True)
    user = context.user() or (named and read_user({"user": named}, "user"))
    rows = await context.database.read(store.conversations.of_key, context.key, user, page)
    data = [_shown(row) | {"user": row.end_user or None} for row in rows[: page.limit]]
    return page_of(data, more=len(rows) > page.limit)


async def retrieve(context: RequestContext) -> Json:
    return _shown(await context.database.read(store.conversations.get, context.key, context.id("id")))


async def update(context: RequestContext) -> Json:
    if "metadata" not in (body := await context.json()):
        raise Invalid("metadata", "is required", "missing_required_parameter")
    await guard_request(context, body, StoredHistory(), await context.seal())
    metadata, named = read_metadata(body), context.id("id")
    return _shown(
        await context.database.write(store.conversations.set_metadata, context.key, named, metadata)
    )


async def delete(context: RequestContext) -> Json:
    await context.database.write(store.conversations.remove, context.key, context.id("id"))
    return {"id": context.id("id"), "object": "conversation.deleted", "deleted": True}


async def list_items(context: RequestContext) -> Json:
    await catch_up(context.id("id"), context.key, context.database)
    page = Page.read(*map(context.exchange.query, ("order", "after", "limit")))
    named, limit = context.id("id"), context.snapshot.config.max_body
    return await context.database.read(store.conversations.list_items, context.key, named, page, limit)


async def add_items(context: RequestContext) -> Json:
    body = await context.json()
    if not need(body, "items", list):
        raise Invalid("items", "must not be empty")
    await until_free(context.id("id"), context.key, context.process)
    added, expires = await _entries(context, body), expiry(context.snapshot.config.retention.conversations)
    await context.database.write(
        store.conversations.append, _owner(context, body), context.id("id"), added, expires
    )
    return list_of([item for entry in added for item in entry.items])


async def get_item(context: RequestContext) -> Json:
    await catch_up(context.id("id"), context.key, context.database)
    ids = context.id("id"), context.id("item")
    return as_served(await context.database.read(store.conversations.get_item, context.key, *ids))


async def delete_item(context: RequestContext) -> Json:
    ids = context.id("id"), context.id("item")
    return _shown(await context.database.write(store.conversations.remove_item, context.key, *ids))


async def _entries(context: RequestContext, body: Json) -> list[Entry]:
    """Items are read now, so that a bad one spoils no later turn. The whole body is guarded in place."""
    items = get(body, "items", list) or []
    if len(items) > _MAX_ITEMS:
        raise Invalid("items", f"can hold at most {_MAX_ITEMS}")
    await resolve_references(items, "items", context.key, context.database, context.allowance(body))
    await inline_files(context, body)
    await guard_request(context, body, StoredHistory(), seal := await context.seal())
    request = ClientRequest("responses", "", body, context.warnings())
    read_input(request, body, "items", seal)
    context.access.check_stored(request.stored_ids)
    return store.conversations.inputs(listed(body.get("items") or [], secrets.token_hex(12), keep_ids=False))


def _owner(context: RequestContext, body: Json) -> Owner:
    user = context.user() or read_user(body, "safety_identifier") or read_user(body, "user")
    return Owner(context.key, user or "")


def _shown(row: AnyRow) -> Json:
    about = {"created_at": int(row.created_at), "metadata": orjson.loads(row.metadata)}
    return {"id": row.id, "object": "conversation", **about}
