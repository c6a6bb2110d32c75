"""What a process does for the store between requests."""

import asyncio
import random
from contextlib import suppress

from gateway.store import background, upkeep
from gateway.store.database import StoreFailure
from gateway.turn.background import obituary
from gateway.turn.services import Services

_SWEEP_EVERY = 60


async def housekeeping(services: Services) -> None:
    """The first round, at start, is what applies migrations. A store that is away stops nothing."""
    database = services.database
    while True:
        with suppress(StoreFailure):
            if database.exists:
                await database.write(background.fail_abandoned, obituary)
                while await database.write(upkeep.sweep):
                    pass
        await asyncio.sleep(_SWEEP_EVERY * random.uniform(0.5, 1.5))
