"""Write a turn to the store, in one transaction, before its last frame leaves."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import orjson

from gateway import store
from gateway.admission.plan import Plan
from gateway.state.policy import ReplyStorage, Rounds, StatePolicy
from gateway.state.recall import Recall
from gateway.state.transcript import Transcript
from gateway.store.database import StoreFailure
from gateway.store.rows import LEASE, Batch, Entry, expiry
from translators.errors import Failure
from translators.events import Ending, Outcome
from translators.items import Anchor, Call, Item, Json, Result, Text
from translators.surfaces.reply import Reply
from translators.surfaces.responses.listing import listed
from translators.surfaces.sse import frame_events
from translators.transcript.compaction import since_summary, summary_in, without_summary
from translators.transcript.packing import pack
from translators.transcript.recall import reply_text

if TYPE_CHECKING:
    from sqlalchemy import Connection

INTERRUPTED = "The turn ended before this call did, so its outcome is unknown."
Write = Callable[["Connection"], object]


class TurnWriter:
    def __init__(self, plan: Plan, policy: StatePolicy, recall: Recall, reply: Reply) -> None:
        self._plan = plan
        self._policy = policy
        self._history = policy.history
        self._recall = recall
        self._reply = reply
        self._database = plan.process.database
        self._retention = plan.snapshot.config.retention
        self._renewing: asyncio.Task[None] | None = None

    async def begin(self) -> None:
        """Lease the conversation, and make a background response visible. `save` must follow."""
        plan, key, writes = self._plan, self._plan.owner.key, list[Write]()
        if tree := self._history.conversation:
            writes.append(lambda db: store.conversations.lease(db, key, tree.id, tree.head, plan.token))
        if plan.request.background:
            opening = self._response_row() | _content(self._reply.opening(), b"[]", "", b"[]")
            writes.append(partial(store.responses.add, row=opening | {"lease_until": time.time() + LEASE}))
        if writes:
            await self._database.write(_all, writes)
        if tree:
            self._renewing = asyncio.create_task(self._renew(tree.id))

    async def _renew(self, tree_id: str) -> None:
        while True:
            await asyncio.sleep(LEASE / 4)
            with suppress(StoreFailure):
                await self._database.write(store.conversations.renew, tree_id, self._plan.token, LEASE)

    async def save(self, ending: Ending, transcript: Transcript) -> Ending:
        """Returns the ending that the client is to get: a failure, if what it relies on was not stored."""
        if not (self._policy.is_stored or self._policy.rounds is Rounds.RECALL):
            return ending
        if self._renewing:
            self._renewing.cancel()
        if ending.outcome is not Outcome.COMPLETED:
            transcript.new_items = close_calls(transcript.new_items)
        try:
            if writes := self._writes(ending, transcript):
                await self._database.write(_all, writes)
        except Failure as failure:
            return await self._not_saved(ending, failure)
        return ending

    async def _not_saved(self, ending: Ending, failure: Failure) -> Ending:
        ending.conversation = None
        if not self._policy.is_stored:
            ending.warnings.append(f"history: this reply can't be recalled later. {failure.message}")
            return ending
        with suppress(StoreFailure):  # If this fails too, the leases expire by themselves.
            if self._plan.request.background or self._history.conversation:
                await self._database.write(self._release, failure)
        if ending.error:
            return ending
        return replace(ending, outcome=Outcome.FAILED, error=failure, answered=False)

    def _release(self, db: Connection, failure: Failure) -> None:
        """Give up the leases. A store that refused the whole turn may still take so small a write."""
        if self._plan.request.background:
            store.background.fail(db, failure, self._reply.id)
        if conversation_id := self._history.conversation_id:
            store.conversations.renew(db, conversation_id, self._plan.token, seconds=0)

    def _writes(self, ending: Ending, transcript: Transcript) -> list[Write]:
        plan, reply, items, writes = self._plan, self._reply, transcript.new_items, list[Write]()
        upstream_ids = orjson.dumps(transcript.upstream_ids)
        if self._policy.rounds is Rounds.RECALL:
            # The client's copy of the reply will be read from its newest compaction item on.
            kept = since_summary(items)
            text = reply_text(kept) if summary_in(items) else reply.text()
            if row := self._recall.row(kept, text, upstream_ids):
                if self._recall.any_will_do:
                    writes.append(partial(store.recall.supersede, owner=plan.owner, digest=row["digest"]))
                writes.append(partial(store.recall.add, row=row))
        if not self._policy.is_stored:
            return writes
        packed = orjson.dumps(pack(items))
        target = f"{ending.provider}/{ending.model}" if items and ending.provider else ""
        if tree := self._history.conversation:
            entry = Entry(f"msg_{plan.token}", "reply", [], packed, target, transcript.upstream_ids)
            # A turn that failed before it said anything leaves nothing, so that sending it again is safe.
            silent = not without_summary(items) and ending.error and ending.outcome is not Outcome.CANCELLED
            added = [] if silent else self._entries(ending, entry)
            writes.append(partial(self._add_entries, tree_id=tree.id, added=added))
        if self._policy.reply is ReplyStorage.STORED:
            values = _content(reply.body(ending), packed, target, upstream_ids)
            if plan.request.background:
                reply.close(ending)
                last = Batch(frame_events(reply.take()), reply.sequence - 1)
                writes.insert(0, partial(self._end_background, values=values, last=last))
            else:
                writes.append(partial(store.responses.add, row=self._response_row() | values))
        if transcript.proposals and not ending.error:
            common = plan.new_row(self._retention.responses)
            rows = [common | {"id": c.id, "call": orjson.dumps(pack([c]))} for c in transcript.proposals]
            writes.append(partial(store.recall.propose, rows=rows))
        return writes

    def _entries(self, ending: Ending, reply: Entry) -> list[Entry]:
        request, token = self._plan.request, self._plan.token
        given = listed([*request.new_input, *request.new_system], token, keep_ids=False)
        new, system = given[: len(request.new_input)], given[len(request.new_input) :]
        added = [Entry(f"sys_{token}", "system", system)] if system else []
        reply.items = self._reply.conversation_items(ending, reply.id)
        ending.conversation = {"id": self._history.conversation_id, "message_id": reply.id}
        return [*added, *store.conversations.inputs(new), reply]

    def _add_entries(self, db: Connection, tree_id: str, added: list[Entry]) -> None:
        plan, parent, expires = self._plan, self._history.parent, expiry(self._retention.conversations)
        if not store.conversations.release(db, plan.owner, tree_id, plan.token, parent, added, expires):
            message = "The conversation was deleted or taken over during the turn."
            raise Failure(409, "conversation_locked", message)

    def _response_row(self) -> Json:
        return {
            **self._plan.new_row(self._retention.responses),
            "id": self._reply.id,
            "parent_id": self._history.previous_id,
            "conversation_id": self._history.conversation_id,
            "conversation_head": self._history.parent,
            "input": orjson.dumps(self._plan.request.new_input),
            "lease_until": None,
            "cancelling": False,
        }

    def _end_background(self, db: Connection, values: Json, last: Batch) -> None:
        if store.background.finish(db, self._reply.id, values):
            store.background.append(db, self._plan.owner, self._reply.id, last)
        # Don't raise for a conversation: its lease is released later in this transaction.
        elif not self._history.conversation:
            raise store.responses.not_found(self._reply.id)


def _all(db: Connection, writes: list[Write]) -> None:
    for write in writes:
        write(db)


def _content(body: Json, transcript: bytes, target: str, upstream_ids: bytes) -> Json:
    content = {"body": orjson.dumps(body), "transcript": transcript}
    return {"status": body["status"], **content, "target": target, "upstream_ids": upstream_ids}


def close_calls(items: list[Item]) -> list[Item]:
    """Give each open call of an unfinished turn a result, and remove what a later turn would chain from."""
    answered = {item.call_id for item in items if isinstance(item, Result)}
    open_calls = [item for item in items if isinstance(item, Call) and item.id not in answered]
    kept = [item for item in items if not isinstance(item, Anchor)]
    return [*kept, *(Result(call.id, [Text(INTERRUPTED)], error=True) for call in open_calls)]
