"""Keep trying a write that a paid turn depends on, so that a short outage of the store loses nothing."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from gateway import store
from gateway.admission.plan import Plan
from gateway.store.database import StoreFailure
from gateway.store.rows import LEASE
from translators.errors import Failure

if TYPE_CHECKING:
    from sqlalchemy import Connection

BACKGROUND_PATIENCE = LEASE
FOREGROUND_PATIENCE = 3.0  # This is shorter, since a client is waiting.
_PAUSE = 0.25
Write = Callable[["Connection"], object]


async def write_ending(plan: Plan, write: Write) -> None:
    def again(db: Connection) -> None:
        if not store.journal.has_ending(db, plan.token):
            write(db)

    await write_through_outage(plan, write, again)


async def write_through_outage(plan: Plan, write: Write, again: Write | None = None) -> None:
    """A write that failed may yet have landed, so one that can't be repeated needs an `again` that can."""
    deadline = time.monotonic() + (BACKGROUND_PATIENCE if plan.request.background else FOREGROUND_PATIENCE)
    while True:
        try:
            await plan.process.database.write(write)
            return
        except Failure as failure:
            out_of_time = plan.process.closing or time.monotonic() + _PAUSE > deadline
            if out_of_time or not isinstance(failure, StoreFailure):
                raise _not_to_be_retried(failure) from None
        write = again or write
        await asyncio.sleep(_PAUSE)


def _not_to_be_retried(failure: Failure) -> Failure:
    """An SDK's retry would pay for the turn again. It is a copy, since writes can share one failure."""
    final = Failure(failure.status, failure.code, failure.message, failure.param)
    final.headers["x-should-retry"] = "false"
    return final
