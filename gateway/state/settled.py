"""Read what earlier turns stored, once one that was just aborted has settled and one that died has ended."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from gateway import store
from gateway.runtime.process import Process
from gateway.state.history import StoredHistory, load_history, valid_id
from gateway.store.allowance import Allowance
from gateway.store.database import Database
from translators.errors import Failure
from translators.surfaces.request import HistoryRef

if TYPE_CHECKING:
    from gateway.store.responses import Stored

_NOT_YET_STORED = ("previous_response_not_found", "item_not_found", "response_in_progress")


async def settled_history(
    named: HistoryRef, key: str, process: Process, allowance: Callable[[], Allowance]
) -> StoredHistory:
    """Each try takes a new allowance, so that nothing is counted twice."""
    database = process.database

    async def load() -> StoredHistory:
        try:
            return await load_history(named, key, database, allowance())
        except Failure as failure:
            if failure.code != "response_in_progress" or not named.previous_id:
                raise
            if (await current_response(named.previous_id, key, database)).lease_until:
                raise
        return await load_history(named, key, database, allowance())

    if named.conversation_id is not None:
        await until_free(valid_id(named.conversation_id), key, process)
    return await process.grace.retry(key, load, lambda failure: failure.code in _NOT_YET_STORED)


async def settled_response(response_id: str, key: str, process: Process) -> Stored:
    read = partial(current_response, response_id, key, process.database)
    return await process.grace.retry(key, read, lambda failure: failure.status == 404)


async def current_response(response_id: str, key: str, database: Database) -> Stored:
    row = await database.read(store.responses.get, key, response_id)
    if row.lease_until and row.lease_until < time.time():
        await database.write(store.background.fail_abandoned, response_id)
        return await database.read(store.responses.get, key, response_id)
    return row


async def until_free(conversation_id: str, key: str, process: Process) -> None:
    async def check() -> None:
        if await catch_up(conversation_id, key, process.database):
            message = "Another turn is running in this conversation. Wait for it to end."
            raise Failure(409, "conversation_locked", message)

    await process.grace.retry(key, check, lambda failure: failure.status == 409)


async def catch_up(conversation_id: str, key: str, database: Database) -> bool:
    """Add what a dead turn had begun to its conversation. Returns True if a live turn holds that."""
    lease_until = (await database.read(store.conversations.get, key, conversation_id)).lease_until
    if lease_until and lease_until < time.time():
        await database.write(store.journal.recover_conversation, key, conversation_id)
        return False
    return bool(lease_until)
