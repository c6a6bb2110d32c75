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
from gateway.state.journal import Journal, conversation_lost
from gateway.state.policy import ReplyStorage, Rounds, StatePolicy
from gateway.state.recall import Recall
from gateway.state.retrying import write_ending
from gateway.state.transcript import Transcript
from gateway.store.database import StoreFailure
from gateway.store.rows import LEASE, Batch, Entry, expiry
from translators.errors import Failure
from translators.events import Ending, Outcome, ToolCall
from translators.items import Json
from translators.surfaces.reply import Reply
from translators.surfaces.responses.listing import listed, outlasts_summary
from translators.surfaces.sse import frame_events
from translators.transcript.compaction import since_summary, summary_in, without_summary
from translators.transcript.packing import pack
from translators.transcript.recall import reply_text
from translators.transcript.unfinished import close_calls

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from gateway.store.responses import Content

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
        self._journal = Journal(plan, policy, reply.id)
        self._renewing: asyncio.Task[None] | None = None

    async def begin(self) -> None:
        """Lease the conversation, and make a background response visible. `save` must follow."""
        plan, tree = self._plan, self._history.conversation
        if not (tree or plan.request.background):
            return
        writes: list[Write] = [self._open_response] if plan.request.background else []
        if tree:
            writes.append(
                lambda db: store.conversations.lease(db, plan.owner.key, tree.id, tree.head, plan.token)
            )
        await self._database.write(_all, writes)
        if plan.request.background:
            plan.process.responses.leased.add(self._reply.id)
        if tree:
            self._renewing = asyncio.create_task(self._renew(tree.id))

    def _open_response(self, db: Connection) -> None:
        running = {"target": "", "upstream_ids": b"[]", "lease_until": time.time() + LEASE}
        self._new_response(self._reply.opening(), [], running)(db)

    async def before_tools(self, transcript: Transcript, started: list[ToolCall]) -> None:
        if self._policy.is_stored:
            inputs = self._inputs() if self._history.conversation and not self._journal.records else []
            await self._journal.add(transcript.new_items, started, inputs, self._open_response)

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
            writes = self._writes(ending, transcript)
            if self._policy.is_stored:
                await write_ending(self._plan, partial(_all, writes=writes))
            elif writes:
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
            if self._plan.request.background or self._history.conversation or self._journal.records:
                await self._database.write(self._release, failure)
        if ending.error:
            return ending
        return replace(ending, outcome=Outcome.FAILED, error=failure, answered=False)

    def _release(self, db: Connection, failure: Failure) -> None:
        """Give up the leases. A store that refused the whole turn may still take so small a write."""
        if self._plan.request.background or self._journal.records:
            store.background.fail(db, failure, self._reply.id)
        if conversation_id := self._history.conversation_id:
            store.conversations.renew(db, conversation_id, self._plan.token, seconds=0)

    def _writes(self, ending: Ending, transcript: Transcript) -> list[Write]:
        plan = self._plan
        writes = self._recall_writes(transcript) if self._policy.rounds is Rounds.RECALL else []
        if not self._policy.is_stored:
            return writes
        items = transcript.new_items
        packed, compacts = pack(items), summary_in(items) is not None
        target = f"{ending.provider}/{ending.model}" if items and ending.provider else ""
        if tree := self._history.conversation:
            entry = Entry(f"msg_{plan.token}", "reply", [], orjson.dumps(packed), target)
            entry.upstream_ids, entry.compacts = transcript.upstream_ids, compacts
            # A turn that failed before it said anything leaves nothing, so that sending it again is safe.
            silent = not without_summary(items) and ending.error and ending.outcome is not Outcome.CANCELLED
            added = [] if silent else self._entries(ending, entry)
            writes.append(partial(self._add_entries, tree_id=tree.id, added=added))
        if self._policy.reply is ReplyStorage.STORED:
            upstream_ids = orjson.dumps(transcript.upstream_ids)
            served = {"target": target, "upstream_ids": upstream_ids, "compacts": compacts}
            writes.insert(0, self._end_response(ending, packed, served))
        if self._journal.records:
            writes.append(self._journal.drop)
        if transcript.proposals and not ending.error:
            common = plan.new_row(self._retention.responses)
            rows = [common | {"id": c.id, "call": orjson.dumps(pack([c]))} for c in transcript.proposals]
            writes.append(partial(store.recall.propose, rows=rows))
        return writes

    def _recall_writes(self, transcript: Transcript) -> list[Write]:
        kept = transcript.new_items
        if summary_in(kept):  # The client's copy of the reply will be read from its newest summary on.
            kept = since_summary(kept)
            text = reply_text(kept)
        else:
            text = self._reply.text()
        if not (row := self._recall.row(kept, text, orjson.dumps(transcript.upstream_ids))):
            return []
        add = partial(store.recall.add, row=row)
        if self._recall.any_will_do:
            return [partial(store.recall.supersede, owner=self._plan.owner, digest=row["digest"]), add]
        return [add]

    def _end_response(self, ending: Ending, packed: list[Json], served: Json) -> Write:
        """A response has a row already if it ran in the background, and may have one if it ran a tool."""
        plan, reply = self._plan, self._reply
        body = reply.body(ending)
        add = partial(self._new_response, body, packed, served)
        if not (plan.request.background or self._journal.records):
            return add()
        content = store.responses.prepare(plan.owner, body, transcript=packed)
        if not plan.request.background:
            return partial(self._end_opened, content=content, served=served, add=add)
        reply.close(ending)
        last = Batch(frame_events(reply.take()), reply.sequence - 1)
        return partial(self._end_background, content=content, served=served, last=last)

    def _inputs(self) -> list[Entry]:
        request, token = self._plan.request, self._plan.token
        given = listed([*request.new_input, *request.new_system], token, keep_ids=False)
        new, system = given[: len(request.new_input)], given[len(request.new_input) :]
        added = [Entry(f"sys_{token}", "system", system)] if system else []
        return [*added, *store.conversations.inputs(new)]

    def _entries(self, ending: Ending, reply: Entry) -> list[Entry]:
        reply.items = self._reply.conversation_items(ending, reply.id)
        ending.conversation = {"id": self._history.conversation_id, "message_id": reply.id}
        return [*self._inputs(), reply]

    def _add_entries(self, db: Connection, tree_id: str, added: list[Entry]) -> None:
        plan, parent, expires = self._plan, self._history.parent, expiry(self._retention.conversations)
        if not store.conversations.release(db, plan.owner, tree_id, plan.token, parent, added, expires):
            raise conversation_lost()

    def _new_response(self, body: Json, transcript: list[Json], values: Json) -> Write:
        """This write goes first in its transaction, since it may take a lock that erasure takes first too."""
        row = {
            **self._plan.new_row(self._retention.responses),
            "id": self._reply.id,
            "parent_id": self._history.previous_id,
            "conversation_id": self._history.conversation_id,
            "conversation_head": self._history.parent,
            "lease_until": None,
            "cancelling": False,
            "lasting": any(map(outlasts_summary, self._plan.request.new_input)),
        }
        owner, given = self._plan.owner, self._plan.request.new_input
        content = store.responses.prepare(owner, body, input=given, transcript=transcript)
        return partial(store.responses.add, row=row | values, content=content)

    def _finish(self, db: Connection, content: Content, served: Json) -> bool:
        """Returns False if the response has no row that is still running."""
        if content.lists:  # Deleters take this lock before the row's.
            store.items.lock(db, to_delete=False)
        if finished := store.background.finish(db, self._reply.id, content.columns | served):
            store.responses.add_lists(db, self._reply.id, content)
        return finished

    def _end_opened(self, db: Connection, content: Content, served: Json, add: Callable[[], Write]) -> None:
        if self._finish(db, content, served):
            return
        if self._journal.opened:
            raise store.responses.not_found(self._reply.id)
        add()(db)

    def _end_background(self, db: Connection, content: Content, served: Json, last: Batch) -> None:
        if self._finish(db, content, served):
            store.background.append(db, self._plan.owner, self._reply.id, last)
        # Don't raise for a conversation: its lease is released later in this transaction.
        elif not self._history.conversation:
            raise store.responses.not_found(self._reply.id)


def _all(db: Connection, writes: list[Write]) -> None:
    for write in writes:
        write(db)
