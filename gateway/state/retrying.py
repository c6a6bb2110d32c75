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
        except StoreFailure:
            if plan.process.closing or time.monotonic() + _PAUSE > deadline:
                raise
        write = again or write
        await asyncio.sleep(_PAUSE)
