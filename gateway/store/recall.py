"""The tool rounds and reasoning that clients drop from their history, and calls that await approval."""

from sqlalchemy import ColumnElement, Connection, delete, insert, or_, select, update

from gateway.store.allowance import Allowance
from gateway.store.rows import Owner
from gateway.store.sql import AnyRow, in_portions, live, size_of
from gateway.store.tables import approvals, recall
from translators.errors import Invalid
from translators.items import Json

MAX_LOOKUPS = 5000


def add(connection: Connection, row: Json) -> None:
    connection.execute(insert(recall), row)


def supersede(connection: Connection, owner: Owner, digest: str) -> None:
    """Make the replies with this digest unfindable by it. Their rows stay, for their upstream ids."""
    c = recall.c
    mine = (c.owner == owner.key, c.end_user == owner.user)
    connection.execute(update(recall).where(c.digest == digest, *mine).values(digest=None))


def find(
    connection: Connection, owner: Owner, tokens: list[str], digests: list[str], allowance: Allowance
) -> list[AnyRow]:
    """Of many rows with one digest, only the smallest and the largest are read, to tell if they differ."""
    c, ids = recall.c, set(tokens[-MAX_LOOKUPS:])
    named = or_(c.id.in_(ids), c.digest.in_(digests[-MAX_LOOKUPS:]))
    mine = (c.owner == owner.key, c.end_user == owner.user, live(recall))
    found = select(c.id, c.digest, size_of(c.transcript).label("size")).where(named, *mine)
    rows = sorted(connection.execute(found.limit(4 * MAX_LOOKUPS)), key=lambda row: row.size)
    for ordered in (rows, rows[::-1]):
        ids.update({row.digest: row.id for row in ordered}.values())
    sizes = {row.id: row.size for row in rows if row.id in ids}
    allowance.take(sum(sizes.values()))
    return list(in_portions(connection, select(c.id, c.digest, c.transcript), sizes))


def propose(connection: Connection, rows: list[Json]) -> None:
    connection.execute(insert(approvals), rows)


def find_approvals(connection: Connection, owner: Owner, ids: list[str]) -> dict[str, bytes]:
    found = select(approvals.c.id, approvals.c.call).where(*_named(owner, ids[-MAX_LOOKUPS:]))
    return {row.id: row.call for row in connection.execute(found)}


def take_approvals(connection: Connection, owner: Owner, ids: list[str]) -> None:
    """Delete all of these proposals or none, so that only one turn can run them."""
    if withdraw_approvals(connection, owner, ids) < len(ids):
        raise approval_not_found()


def withdraw_approvals(connection: Connection, owner: Owner, ids: list[str]) -> int:
    return len(
        connection.execute(delete(approvals).where(*_named(owner, ids)).returning(approvals.c.id)).all()
    )


def approval_not_found() -> Invalid:
    problem = "answers an approval request that is unknown, has expired or was answered already"
    return Invalid("input", problem, "approval_not_found")


def _named(owner: Owner, ids: list[str]) -> tuple[ColumnElement[bool], ...]:
    c = approvals.c
    return c.id.in_(ids), c.owner == owner.key, c.end_user == owner.user, live(approvals)
