"""`/v1/conversations` and their items."""

from __future__ import annotations

import secrets
import time
from typing import TYPE_CHECKING

import orjson

from gateway import store
from gateway.api.endpoint import Visit
from gateway.store.rows import Entry, Owner, expiry
from gateway.turn.earlier import resolve_references
from translators.errors import Invalid
from translators.items import Json, Request
from translators.surfaces.ask import Ask, read_metadata, read_user
from translators.surfaces.fields import get, need
from translators.surfaces.responses.input import read_input
from translators.surfaces.responses.listing import list_of, listed

if TYPE_CHECKING:
    from gateway.store.sql import AnyRow

_MAX_ITEMS = 20


async def create(visit: Visit) -> Json:
    body, services = await visit.json(optional=True), visit.services
    row = {
        "id": f"conv_{secrets.token_hex(12)}",
        "created_at": time.time(),
        "expires_at": expiry(services.config.retention.conversations),
        "metadata": orjson.dumps(read_metadata(body)),
    }
    await services.database.write(
        store.conversations.create, _owner(visit, body), row, await _entries(visit, body)
    )
    return _shown(await services.database.read(store.conversations.get, visit.key, str(row["id"])))


async def retrieve(visit: Visit) -> Json:
    return _shown(await visit.services.database.read(store.conversations.get, visit.key, visit.id("id")))


async def update(visit: Visit) -> Json:
    if "metadata" not in (body := await visit.json()):
        raise Invalid("metadata", "is required", "missing_required_parameter")
    metadata = read_metadata(body)
    return _shown(
        await visit.services.database.write(
            store.conversations.set_metadata, visit.key, visit.id("id"), metadata
        )
    )


async def delete(visit: Visit) -> Json:
    await visit.services.database.write(store.conversations.remove, visit.key, visit.id("id"))
    return {"id": visit.id("id"), "object": "conversation.deleted", "deleted": True}


async def list_items(visit: Visit) -> Json:
    tree = await visit.services.database.read(store.conversations.load, visit.key, visit.id("id"))
    return visit.page([item for entry in tree.branch(tree.head) for item in entry.items])


async def add_items(visit: Visit) -> Json:
    body, services = await visit.json(), visit.services
    if not need(body, "items", list):
        raise Invalid("items", "must not be empty")
    added, expires = await _entries(visit, body), expiry(services.config.retention.conversations)
    await services.database.write(
        store.conversations.append, _owner(visit, body), visit.id("id"), added, expires
    )
    return list_of([item for entry in added for item in entry.items])


async def get_item(visit: Visit) -> Json:
    tree, wanted = (
        await visit.services.database.read(store.conversations.load, visit.key, visit.id("id")),
        visit.id("item"),
    )
    for item in entry.items if (entry := tree.holder(wanted)) else ():
        if item["id"] == wanted:
            return item
    raise store.conversations.item_not_found(wanted)


async def delete_item(visit: Visit) -> Json:
    database = visit.services.database
    return _shown(
        await database.write(store.conversations.remove_item, visit.key, visit.id("id"), visit.id("item"))
    )


async def _entries(visit: Visit, body: Json) -> list[Entry]:
    """Items are read now, so that a bad one is refused here and does not spoil every later turn."""
    items = get(body, "items", list) or []
    if len(items) > _MAX_ITEMS:
        raise Invalid("items", f"can hold at most {_MAX_ITEMS}")
    await resolve_references(items, "items", visit.key, visit.services.database)
    ask = Ask("responses", "", Request([]), body, visit.warnings())
    read_input(ask, body, "items", await visit.seal())
    visit.access.check_stored(ask.stored_ids)
    return store.conversations.inputs(listed(items, secrets.token_hex(12), keep_ids=False))


def _owner(visit: Visit, body: Json) -> Owner:
    return Owner(
        visit.key, visit.user() or read_user(body, "safety_identifier") or read_user(body, "user") or ""
    )


def _shown(row: AnyRow) -> Json:
    about = {"created_at": int(row.created_at), "metadata": orjson.loads(row.metadata)}
    return {"id": row.id, "object": "conversation", **about}
