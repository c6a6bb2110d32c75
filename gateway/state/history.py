"""Load what a request names by id: a previous response, a conversation, single items."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING

import orjson

from gateway import store
from gateway.store.allowance import Allowance
from gateway.store.database import Database
from gateway.store.rows import Entry, Tree
from translators.errors import Failure, Invalid
from translators.surfaces.request import History, HistoryRef
from translators.surfaces.responses.listing import reference_in
from translators.transcript.packing import unpack

if TYPE_CHECKING:
    from sqlalchemy import Connection

MAX_REFERENCES = 10_000  # A query takes only so many parameters.
is_id = re.compile(r"[\w-]{1,100}", re.ASCII).fullmatch


@dataclass(slots=True)
class StoredHistory(History):
    previous_id: str | None = None
    chain: str | None = None  # The conversation or first response from which `previous_id` descends.
    conversation: Tree | None = None
    parent: str | None = None  # This turn follows this entry of the conversation.
    user: str | None = None
    target: str = ""  # This target served the last reply.
    size: int = 0  # It counts as this many bytes toward `max_body`.

    @property
    def conversation_id(self) -> str | None:
        return self.conversation.id if self.conversation else None

    def add_entries(self, branch: list[Entry]) -> None:
        for entry in branch:
            if entry.kind == "system":
                self.system = entry.items
            elif entry.transcript is None:
                self.items += entry.items
            else:
                self.items.append(unpack(orjson.loads(entry.transcript)))
            self.target = entry.target or self.target


def valid_id(given: str) -> str:
    """Refuse an id that the gateway can't have made, so that it never reaches a query."""
    if not is_id(given):
        raise Failure(404, "not_found", "There is nothing with that id.")
    return given


async def load_history(
    named: HistoryRef, key: str, database: Database, allowance: Allowance
) -> StoredHistory:
    """Also replaces each `item_reference` in the request's input by its item."""
    await resolve_references(named.input, "input", key, database, allowance)
    history, referenced = StoredHistory(), allowance.taken
    if named.conversation_id is not None:
        history = await database.read(_conversation, key, valid_id(named.conversation_id), named, allowance)
    elif named.previous_id:
        history = await database.read(_chain, key, valid_id(named.previous_id), allowance)
    history.size = allowance.taken - referenced
    return history


def _conversation(
    db: Connection, key: str, conversation_id: str, named: HistoryRef, allowance: Allowance
) -> StoredHistory:
    tree = store.conversations.load(db, key, conversation_id)
    parent = None if named.parent_id == tree.id else tree.head
    if named.parent_id is not None and named.parent_id != tree.id:
        if (entry := store.conversations.entry_of(db, tree, named.parent_id)) is None:
            raise store.conversations.item_not_found(named.parent_id, "parent_id")
        parent = entry.parent_id if entry.kind == "reply" and named.regenerate else entry.id
    history = StoredHistory(conversation=tree, parent=parent, user=tree.user or None)
    history.add_entries(store.conversations.history(db, tree, parent, allowance))
    return history


def _chain(db: Connection, key: str, previous_id: str, allowance: Allowance) -> StoredHistory:
    links = store.responses.chain(db, key, previous_id, allowance)
    rows = [link.row for link in links]
    if rows[-1].status in store.responses.RUNNING:
        message = f"'{previous_id}' has not ended yet."
        raise Failure(409, "response_in_progress", message, "previous_response_id")
    chain = rows[0].conversation_id or rows[0].id
    history = StoredHistory(previous_id=previous_id, chain=chain, user=rows[-1].end_user or None)
    if rows[0].conversation_head:
        try:
            tree = store.conversations.load(db, key, rows[0].conversation_id)
            head, summarised = rows[0].conversation_head, any(row.compacts for row in rows)
            history.add_entries(store.conversations.history(db, tree, head, allowance, summarised))
        except Failure as failure:
            raise store.responses.history_gone(previous_id) if failure.status == 404 else failure from None
    for row, given, transcript in links:
        history.items += [*given, unpack(transcript)]
        history.target = row.target or history.target
    return history


async def resolve_references(
    items: list[object], field_name: str, key: str, database: Database, allowance: Allowance
) -> None:
    wanted = {index: named for index, item in enumerate(items) if (named := reference_in(item))}
    if not wanted:
        return
    if len(wanted) > MAX_REFERENCES:
        raise Invalid(field_name, f"can hold at most {MAX_REFERENCES} item references")
    found = await database.read(store.references.find, key, Counter(wanted.values()), allowance)
    for index, named in wanted.items():
        if named not in found:
            raise store.conversations.item_not_found(named, f"{field_name}[{index}].id")
        items[index] = found[named]
