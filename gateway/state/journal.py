"""Write down a stored turn's server calls before they run."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from gateway import store
from gateway.admission.plan import Plan
from gateway.state.policy import ReplyStorage, StatePolicy
from gateway.state.retrying import write_through_outage
from gateway.store.failed import journal_record
from gateway.store.rows import Entry
from translators.errors import Failure
from translators.events import ToolCall
from translators.items import Item

if TYPE_CHECKING:
    from sqlalchemy import Connection


def conversation_lost() -> Failure:
    return Failure(409, "conversation_locked", "The conversation was deleted or taken over during the turn.")


class Journal:
    def __init__(self, plan: Plan, policy: StatePolicy, response_id: str) -> None:
        self.records = 0  # This counts a write that failed too, since it may have landed.
        self.opened = False  # A write is known to have landed.
        self._plan = plan
        self._history = policy.history
        self._response_id = response_id if policy.reply is ReplyStorage.STORED else None
        self._written = 0  # This many of the turn's items are in the journal.

    async def add(
        self,
        items: list[Item],
        started: list[ToolCall],
        inputs: list[Entry],
        open_response: Callable[[Connection], object],
    ) -> None:
        """Raises if the calls can't be recorded, so that none runs unrecorded."""
        plan, history, number = self._plan, self._history, self.records
        data = journal_record(inputs, items[self._written :], started)
        self.records, self._written = number + 1, len(items)

        def write(db: Connection) -> None:
            if response_id := self._response_id:
                record = (db, plan.owner, response_id, number, data)
                if not store.journal.add_to_response(*record):
                    if number or plan.request.background:
                        raise store.responses.not_found(response_id)
                    open_response(db)  # Until now, a response in the foreground has had no row.
                    store.journal.add_to_response(*record)
            if history.conversation_id and not store.journal.add_to_conversation(
                db, plan.owner, history.conversation_id, plan.token, history.parent, number, data
            ):
                raise conversation_lost()

        if self._response_id:
            plan.process.responses.leased.add(self._response_id)
        await write_through_outage(plan, write)
        self.opened = True

    def drop(self, db: Connection) -> None:
        """Call this in the transaction that stores the turn's ending."""
        if self._response_id:
            store.journal.drop_from_response(db, self._response_id)
        if conversation_id := self._history.conversation_id:
            store.journal.drop_from_conversation(db, conversation_id, self._plan.token)
