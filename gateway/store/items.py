"""Long lists of items, with each item stored once however many lists hold it.

A list is a Merkle tree. Its leaves are rows of `items`, and `links` holds the children of each branch and of
each list's name. A branch ends where the digest of a child says so, and not at a fixed position. So a history
that grows, loses its start or is edited still shares all but a few branches with the one before it.

A node is deleted with the last link to it. Its digest covers its key and end user, so owners share nothing.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import accumulate

import orjson
from sqlalchemy import BindParameter, Connection, bindparam, delete, exists, func, select

from gateway.store.rows import Owner
from gateway.store.sql import batches, insert_many, with_each
from gateway.store.tables import items, links
from translators.items import Json

_FANOUT = 4  # About one child in this many ends its branch.
_MAX_FANOUT = 32
_LOCK = 0x74757269
_IDS: BindParameter[list[bytes]] = bindparam("ids", expanding=True)
_STORED_ITEMS = select(items.c.id).where(items.c.id.in_(_IDS))
_STORED_BRANCHES = select(links.c.parent).where(links.c.parent.in_(_IDS), links.c.position == 0)
_CHILDREN = select(links.c.parent, links.c.child).where(links.c.parent.in_(_IDS))
_CHILDREN = _CHILDREN.order_by(links.c.parent, links.c.position)
_DATA = select(items).where(items.c.id.in_(_IDS))
_UNLINK = delete(links).where(links.c.parent.in_(_IDS)).returning(links.c.child)
_UNUSED_ITEMS = delete(items).where(items.c.id.in_(_IDS), ~exists().where(links.c.child == items.c.id))
_above = links.alias("above")
_UNLINK_UNUSED = _UNLINK.where(~exists().where(_above.c.child == links.c.parent))


@dataclass(slots=True)
class Prepared:
    """A short list as JSON for the row that owns it, or a long one as a tree."""

    inline: bytes = b""
    size: int = 0  # The bytes of the tree's items.
    top: list[bytes] = field(default_factory=list)
    branches: dict[bytes, list[bytes]] = field(default_factory=dict)
    leaves: dict[bytes, Json] = field(default_factory=dict)


def prepare(owner: Owner, given: list[Json], max_inline: int) -> Prepared:
    """This needs no connection, so the hashing is done before the write lock is taken."""
    if all(size <= max_inline for size in accumulate(map(len, map(orjson.dumps, given)))):
        return Prepared(orjson.dumps(given))
    scope = sha256(orjson.dumps([owner.key, owner.user]))

    def digest(kind: bytes, data: bytes) -> bytes:
        hashed = scope.copy()
        hashed.update(kind)
        hashed.update(data)
        return hashed.digest()[:20]

    tree, level = Prepared(), list[bytes]()
    for item in given:
        data = orjson.dumps(item)
        tree.size += len(data) + 1
        level.append(digest(b"item", data))
    tree.leaves = dict(zip(level, given, strict=True))
    while len(level) > _FANOUT:
        groups = list(_grouped(level))
        level = [digest(b"fork", b"".join(group)) for group in groups]
        tree.branches.update(zip(level, groups, strict=True))
    tree.top = level
    return tree


def _grouped(nodes: list[bytes]) -> Iterator[list[bytes]]:
    group: list[bytes] = []
    for node in nodes:
        group.append(node)
        if (node[0] % _FANOUT == 0 and len(group) > 1) or len(group) == _MAX_FANOUT:
            yield group
            group = []
    if group:
        yield group


def lock(connection: Connection, *, to_delete: bool) -> None:
    """Keep deleters from each other, and from writers that rely on a node. SQLite has one writer anyway."""
    if connection.dialect.name == "postgresql":
        take = func.pg_advisory_xact_lock if to_delete else func.pg_advisory_xact_lock_shared
        connection.execute(select(take(_LOCK)))


def add(connection: Connection, name: str, tree: Prepared) -> None:
    """Store the nodes that are new. Nothing under a stored branch is looked at."""
    if not tree.top:
        return
    lock(connection, to_delete=False)
    new, level = {name.encode(): tree.top}, set(tree.top)
    while not level <= tree.leaves.keys():
        level -= {row.parent for row in with_each(connection, _STORED_BRANCHES, level)}
        new |= {node: tree.branches[node] for node in level}
        level = {child for node in level for child in tree.branches[node]}
    level -= {row.id for row in with_each(connection, _STORED_ITEMS, level)}
    # Rows are written in one order, so that two processes can't deadlock.
    for rows in _item_rows({node: tree.leaves[node] for node in sorted(level)}):
        insert_many(connection, items, rows)
    for nodes in batches(sorted(new)):
        rows = [
            {"parent": node, "position": position, "child": child}
            for node in nodes
            for position, child in enumerate(new[node])
        ]
        insert_many(connection, links, rows)


def _item_rows(leaves: dict[bytes, Json]) -> Iterator[list[Json]]:
    """About a megabyte at a time, since the driver and the database each copy what a statement holds."""
    rows, size = list[Json](), 0
    for node, item in leaves.items():
        rows.append({"id": node, "data": orjson.dumps(item)})
        if (size := size + len(rows[-1]["data"]) + 1000) > 1 << 20:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows


def load(connection: Connection, names: Collection[str]) -> dict[str, list[bytes]]:
    """The JSON of each item in these lists, by the list's name. One that has been deleted is left out."""
    children: dict[bytes, list[bytes]] = defaultdict(list)
    level, leaves = {each.encode() for each in names}, set[bytes]()
    while level:
        rows = list(with_each(connection, _CHILDREN, level))
        for parent, child in rows:
            children[parent].append(child)
        leaves |= {node for node in level if node not in children}
        level = {child for _, child in rows if child not in children and child not in leaves}
    data: dict[bytes, bytes] = {row.id: row.data for row in with_each(connection, _DATA, leaves)}

    def under(node: bytes) -> list[bytes]:
        return [leaf for child in children[node] for leaf in under(child)] if node in children else [node]

    found = {each: under(each.encode()) for each in names}
    return {
        name: [data[node] for node in nodes]
        for name, nodes in found.items()
        if all(node in data for node in nodes)
    }


def release(connection: Connection, names: Collection[str]) -> None:
    """Delete what only these lists held. The caller must hold the `lock` to delete."""
    level = {row.child for row in with_each(connection, _UNLINK, [each.encode() for each in names])}
    while level:
        for nodes in batches(level):
            connection.execute(_UNUSED_ITEMS, {"ids": nodes})
        level = {row.child for row in with_each(connection, _UNLINK_UNUSED, level)}
