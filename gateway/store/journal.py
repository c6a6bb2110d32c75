"""What a running turn has begun, kept so that its tool calls are not forgotten if its process dies.

Each round of tools adds one record, and the turn's ending removes them all. A response's records are among
its frames, below the first sequence number. A conversation's are entries that are on no branch. So they
expire, and are deleted and erased, with what they belong to.
"""

import time

import orjson
from sqlalchemy import ColumnElement, Connection, delete, exists, select, update

from gateway.store import conversations
from gateway.store import tables as t
from gateway.store.failed import Unfinished, unfinished
from gateway.store.responses import RUNNING
from gateway.store.rows import LEASE, Entry, Owner
from gateway.store.sql import upsert

_KIND = "journal"
_FIRST = -2  # Followers ask for the frames after -1.
_conversation, _entry, _frame = t.conversations.c, t.entries.c, t.frames.c


def add_to_response(connection: Connection, owner: Owner, response_id: str, number: int, data: bytes) -> bool:
    """Returns False if the response has been deleted or marked failed."""
    running = update(t.responses).where(t.responses.c.id == response_id, t.responses.c.lease_until > 0)
    if not connection.execute(running.values(lease_until=time.time() + LEASE)).rowcount:
        return False
    row = {"response_id": response_id, "last_sequence": _FIRST - number, "data": data}
    connection.execute(upsert(connection, t.frames).on_conflict_do_nothing(), row | owner.columns())
    return True


def take_from_response(connection: Connection, response_id: str) -> Unfinished | None:
    found = select(_frame.data).where(_of_response(response_id)).order_by(_frame.last_sequence.desc())
    records = connection.scalars(found).all()
    drop_from_response(connection, response_id)
    return unfinished(records) if records else None


def drop_from_response(connection: Connection, response_id: str) -> None:
    connection.execute(delete(t.frames).where(_of_response(response_id)))


def _of_response(response_id: str) -> ColumnElement[bool]:
    return (_frame.response_id == response_id) & (_frame.last_sequence <= _FIRST)


def add_to_conversation(
    connection: Connection,
    owner: Owner,
    conversation_id: str,
    holder: str,
    parent: str | None,
    number: int,
    data: bytes,
) -> bool:
    """Returns False if the conversation has been deleted or taken over."""
    held = update(t.conversations).where(
        _conversation.id == conversation_id, _conversation.lease_holder == holder
    )
    if not connection.execute(held.values(lease_until=time.time() + LEASE)).rowcount:
        return False
    place = {"id": f"log_{holder}_{number:09}", "conversation_id": conversation_id, "parent_id": parent}
    content = {"kind": _KIND, "items": b"[]", "transcript": data, "target": "", "upstream_ids": b"[]"}
    row = place | content | owner.columns() | {"created_at": time.time()}
    connection.execute(upsert(connection, t.entries).on_conflict_do_nothing(), row)
    return True


def drop_from_conversation(connection: Connection, conversation_id: str, holder: str) -> None:
    connection.execute(delete(t.entries).where(_of_conversation(conversation_id, holder)))


def _of_conversation(conversation_id: str, holder: str) -> ColumnElement[bool]:
    return (_entry.conversation_id == conversation_id) & _entry.id.startswith(f"log_{holder}_")


def recover_conversation(connection: Connection, key: str, conversation_id: str) -> None:
    """If a turn's lease has run out, add what it had begun to the conversation, as a reply that failed."""
    row = conversations.get(connection, key, conversation_id, for_update=True)
    if not row.lease_holder or row.lease_until >= time.time():
        return
    found = select(t.entries).where(_of_conversation(conversation_id, row.lease_holder)).order_by(_entry.id)
    if not (records := connection.execute(found).all()):
        return
    turn, first = unfinished([record.transcript for record in records]), records[0]
    calls = [call | {"outcome": "failed"} for call in turn.calls]
    reply = Entry(f"msg_{row.lease_holder}", "reply", calls, orjson.dumps(turn.transcript))
    owner, added = Owner(key, first.end_user), [*turn.inputs, reply]
    drop_from_conversation(connection, conversation_id, row.lease_holder)
    conversations.release(
        connection, owner, conversation_id, row.lease_holder, first.parent_id, added, row.expires_at
    )


def has_ending(connection: Connection, token: str) -> bool:
    """Whether the turn stored its own ending. One that was written for it has failed, and names no target."""
    status, target = t.responses.c.status, t.responses.c.target
    own = (target != "") | status.not_in((*RUNNING, "failed"))
    response = exists().where(t.responses.c.id == f"resp_{token}", own)
    reply = exists().where(_entry.id == f"msg_{token}", _entry.target != "")
    return bool(connection.scalar(select(response | reply)))
