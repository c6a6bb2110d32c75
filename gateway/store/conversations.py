"""Conversations: a tree of entries, a head that marks the active branch, and a lease for the running turn."""

import time
from collections.abc import Iterable, Iterator, Sequence

import orjson
from sqlalchemy import (
    ColumnElement,
    Connection,
    Update,
    delete,
    exists,
    func,
    insert,
    or_,
    select,
    tuple_,
    update,
)

from gateway.store.allowance import Allowance
from gateway.store.quota import Quota
from gateway.store.rows import LEASE, Entry, Owner, Tree
from gateway.store.sql import AnyRow, in_portions, live
from gateway.store.tables import conversations, entries
from translators.errors import Failure, Invalid
from translators.items import Json
from translators.surfaces.responses.listing import Page, outlasts_summary, token_of

_c = conversations.c
_e = entries.c
_CONTENT = select(_e.id, _e.kind, _e["items"], _e.transcript, _e.target, _e.parent_id)
_SIZE = func.length(func.coalesce(_e.transcript, _e["items"])).label("size")
_SHAPE = select(_e.id, _e.parent_id, _SIZE, _e.compacts, _e.lasting)


def inputs(items: list[Json]) -> list[Entry]:
    return [Entry(item["id"], "input", [item]) for item in items]


def not_found(conversation_id: str) -> Failure:
    return Failure(
        404, "conversation_not_found", f"There is no conversation with the id '{conversation_id[:100]}'."
    )


def create(connection: Connection, owner: Owner, row: Json, first: list[Entry]) -> None:
    connection.execute(insert(conversations), row | owner.columns())
    _add_entries(connection, owner, row["id"], None, first)


def get(connection: Connection, key: str, conversation_id: str, for_update: bool = False) -> AnyRow:
    """With `for_update`, the row is locked against other writers until this transaction ends."""
    mine = select(conversations).where(_c.id == conversation_id, _c.owner == key, live(conversations))
    if (row := connection.execute(mine.with_for_update() if for_update else mine).first()) is None:
        raise not_found(conversation_id)
    return row


def of_key(connection: Connection, key: str, user: str | None, page: Page) -> Sequence[AnyRow]:
    """A page of a key's conversations, or of one end user's, and the one that follows it."""
    after, ascending = page.after, page.ascending
    mine = [_c.owner == key, *([] if user is None else [_c.end_user == user])]
    order = (_c.created_at, _c.id)
    found = select(*order, _c.end_user, _c.metadata).where(*mine, live(conversations))
    if after:
        if not (cursor := connection.execute(select(*order).where(*mine, _c.id == after)).first()):
            raise unknown_cursor()
        found = found.where(tuple_(*order) > tuple(cursor) if ascending else tuple_(*order) < tuple(cursor))
    found = found.order_by(*(column.asc() if ascending else column.desc() for column in order))
    return connection.execute(found.limit(page.limit + 1)).all()


def unknown_cursor() -> Invalid:
    return Invalid("after", "is not the id of one of these conversations. It may have been deleted")


def load(connection: Connection, key: str, conversation_id: str) -> Tree:
    row = get(connection, key, conversation_id)
    shape = connection.execute(
        _SHAPE.where(_e.conversation_id == conversation_id, _e.kind != "journal")
    ).all()
    parents = {entry.id: entry.parent_id for entry in shape}
    if {row.head, *parents.values()} - {None, *parents}:
        raise not_found(conversation_id)  # It was deleted between the two queries.
    return Tree(
        id=row.id,
        user=row.end_user,
        head=row.head,
        parents=parents,
        sizes={entry.id: entry.size for entry in shape},
        summaries={entry.id for entry in shape if entry.compacts},
        lasting={entry.id for entry in shape if entry.lasting},
    )


def _read(connection: Connection, tree: Tree, ids: Iterable[str]) -> Iterator[AnyRow]:
    sizes = {entry_id: tree.sizes[entry_id] for entry_id in ids}
    missing = len(sizes)
    for row in in_portions(connection, _CONTENT, sizes):
        missing -= 1
        yield row
    if missing:
        raise not_found(tree.id)


def _entry(row: AnyRow) -> Entry:
    return Entry(
        row.id, row.kind, orjson.loads(row.items), row.transcript, row.target, parent_id=row.parent_id
    )


def history(
    connection: Connection, tree: Tree, tip: str | None, allowance: Allowance, summarised: bool = False
) -> list[Entry]:
    """The entries of `tree.history`."""
    ids = tree.history(tip, summarised)
    allowance.take(sum(tree.sizes[entry_id] for entry_id in ids))
    found = []
    for row in _read(connection, tree, ids):
        allowance.count(row.transcript or row.items)
        found.append(_entry(row))
    return found


def entry_of(connection: Connection, tree: Tree, item_id: str) -> Entry | None:
    """The entry that has this id, or that holds the item with it."""
    # An id usually tells its entry. One that a provider chose does not, so the rest are searched too.
    likely = [each for each in (item_id, f"msg_{token_of(item_id)}") if each in tree.sizes]
    for ids in (likely, tree.sizes):
        for entry in map(_entry, _read(connection, tree, ids)):
            if entry.id == item_id or any(item["id"] == item_id for item in entry.items):
                return entry
    return None


def get_item(connection: Connection, key: str, conversation_id: str, item_id: str) -> Json:
    entry = entry_of(connection, load(connection, key, conversation_id), item_id)
    for item in entry.items if entry else ():
        if item["id"] == item_id:
            return item
    raise item_not_found(item_id)


def list_items(connection: Connection, key: str, conversation_id: str, page: Page, max_bytes: int) -> Json:
    """A page of the active branch. It ends early, with `has_more`, once it holds `max_bytes`."""
    tree = load(connection, key, conversation_id)
    ids, step = tree.branch(tree.head), 1 if page.ascending else -1
    ids = ids[::step]
    if page.after:
        start = entry_of(connection, tree, page.after)
        ids = ids[ids.index(start.id) :] if start and start.id in ids else []
    items = (item for row in _read(connection, tree, ids) for item in orjson.loads(row.items)[::step])
    return page.cut(items, max_bytes)


def set_metadata(connection: Connection, key: str, conversation_id: str, metadata: Json) -> AnyRow:
    get(connection, key, conversation_id)
    connection.execute(_update(conversation_id).values(metadata=orjson.dumps(metadata)))
    return get(connection, key, conversation_id)


def remove(connection: Connection, key: str, conversation_id: str) -> None:
    get(connection, key, conversation_id)
    connection.execute(delete(conversations).where(_c.id == conversation_id))
    connection.execute(delete(entries).where(_e.conversation_id == conversation_id))


def _update(conversation_id: str, *conditions: ColumnElement[bool]) -> Update:
    return update(conversations).where(_c.id == conversation_id, *conditions)


def _free() -> ColumnElement[bool]:
    return or_(_c.lease_until.is_(None), _c.lease_until < time.time())


def lease(connection: Connection, key: str, conversation_id: str, head: str | None, holder: str) -> None:
    """Lock the conversation for one turn, provided that its head has not moved since the turn read it."""
    mine = _c.owner == key, live(conversations)  # A sweep may have begun on one that has expired.
    take = _update(conversation_id, *mine, _free(), _c.head.is_not_distinct_from(head))
    if not connection.execute(take.values(lease_holder=holder, lease_until=time.time() + LEASE)).rowcount:
        get(connection, key, conversation_id)
        raise Failure(
            409, "conversation_locked", "Another turn is running in this conversation. Wait for it to end."
        )


def renew(connection: Connection, conversation_id: str, holder: str, seconds: float) -> None:
    held = _update(conversation_id, _c.lease_holder == holder)
    connection.execute(held.values(lease_until=time.time() + seconds))


def release(
    connection: Connection,
    owner: Owner,
    conversation_id: str,
    holder: str,
    parent: str | None,
    added: list[Entry],
    expires_at: float | None,
) -> bool:
    """Free the lease and add entries under `parent` as the active branch.

    Returns False if the lease had been lost.
    """
    held = _update(conversation_id, _c.lease_holder == holder)
    freed = held.values(lease_holder=None, lease_until=None, expires_at=expires_at)
    if not connection.execute(freed).rowcount:
        return False
    _add_entries(connection, owner, conversation_id, parent, added)
    return True


def append(
    connection: Connection, owner: Owner, conversation_id: str, added: list[Entry], expires_at: float | None
) -> None:
    row = get(connection, owner.key, conversation_id, for_update=True)
    holder, owner = added[0].id, Owner(owner.key, owner.user or row.end_user)
    lease(connection, owner.key, conversation_id, row.head, holder)
    release(connection, owner, conversation_id, holder, row.head, added, expires_at)


def remove_item(connection: Connection, key: str, conversation_id: str, item_id: str) -> AnyRow:
    """Remove an item but keep its entry, which holds the tree together.

    A reply loses its transcript, so it is rebuilt from the items that it has left.
    """
    row = get(connection, key, conversation_id, for_update=True)
    entry = entry_of(connection, load(connection, key, conversation_id), item_id)
    left = [item for item in entry.items if item["id"] != item_id] if entry else []
    if entry is None or len(left) == len(entry.items):
        raise item_not_found(item_id)
    for item in left:
        item.pop("tool_events", None)  # These could repeat the removed item.
    rebuilt = {"items": orjson.dumps(left), "transcript": None, "compacts": False}
    connection.execute(update(entries).where(entries.c.id == entry.id).values(rebuilt))
    return row


def item_not_found(item_id: str, param: str | None = None) -> Failure:
    return Failure(404, "item_not_found", f"There is no item with the id '{item_id[:100]}'.", param)


def _add_entries(
    connection: Connection, owner: Owner, conversation_id: str, parent: str | None, added: list[Entry]
) -> None:
    rows = []
    for entry in added:
        place = {"id": entry.id, "conversation_id": conversation_id, "parent_id": parent}
        content: Json = {
            "kind": entry.kind,
            "items": orjson.dumps(entry.items),
            "transcript": entry.transcript,
        }
        served = {"target": entry.target, "upstream_ids": orjson.dumps(entry.upstream_ids)}
        lasting = entry.transcript is None and any(map(outlasts_summary, entry.items))
        content |= {"compacts": entry.compacts, "lasting": lasting or entry.kind == "system"}
        rows.append(place | content | served | owner.columns() | {"created_at": time.time()})
        parent = entry.id
    if rows:
        connection.execute(insert(entries), rows)
        connection.execute(_update(conversation_id).values(head=parent))


def sweep(connection: Connection) -> bool:
    """Delete some of what has expired, except conversations with a running turn, whose end renews them.

    Returns True if more may remain.
    """
    quota = Quota()
    expired = select(_c.id).where(_c.expires_at <= time.time(), _free()).order_by(_c.expires_at)
    ids = connection.scalars(expired.limit(quota.rows).with_for_update(skip_locked=True)).all()
    # A turn whose lease has lapsed must not renew a conversation that has lost some of its entries.
    lapsed = update(conversations).where(_c.id.in_(ids), _c.lease_holder.is_not(None))
    connection.execute(lapsed.values(lease_holder=None))
    quota.delete(connection, entries, _e.conversation_id.in_(ids))
    emptied = ~exists().where(_e.conversation_id == _c.id)
    connection.execute(delete(conversations).where(_c.id.in_(ids), emptied))
    return bool(ids)
