"""Hold back a refusal whose cause may be a turn that its client has just aborted.

That turn may be on another replica, or its disconnect may still be on its way, so nothing tells it from a
turn that will go on. The request is therefore tried again for a moment.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from translators.errors import Failure

T = TypeVar("T")
GRACE = 0.5  # A real conflict is refused after this many seconds.
_FIRST_PAUSE = 0.01
_SLOW_SETTLING = 5  # The most seconds to wait for a turn that is known to be ending.
_MAX_WAITING = 256  # A waiting request holds its body, and does not count toward `max_turns`.


class Grace:
    def __init__(self) -> None:
        self._waiting = 0
        self._settling: dict[asyncio.Future[None], str] = {}  # Each stopped turn, with the name of its key.

    def expect(self, key: str) -> asyncio.Future[None]:
        """Note that a turn of this key was stopped. Cancel the future once the turn holds nothing."""
        settled = asyncio.Future[None]()
        self._settling[settled] = key
        settled.add_done_callback(self._settling.pop)
        return settled

    async def retry(
        self, key: str, attempt: Callable[[], Awaitable[T]], may_pass: Callable[[Failure], bool]
    ) -> T:
        """Repeat `attempt` while it fails in a way that `may_pass` once an aborted turn has settled."""
        clock, pause = asyncio.get_running_loop().time, _FIRST_PAUSE
        deadline = clock() + GRACE
        while True:
            try:
                return await attempt()
            except Failure as failure:
                if not may_pass(failure) or self._waiting >= _MAX_WAITING:
                    raise
            self._waiting += 1
            try:
                await asyncio.sleep(min(pause, deadline - clock()))
                if is_last := clock() + _FIRST_PAUSE >= deadline:
                    await self._until_settled(key)
            finally:
                self._waiting -= 1
            if is_last:
                return await attempt()
            pause *= 2

    async def _until_settled(self, key: str) -> None:
        if stopped := [settled for settled, owner in self._settling.items() if owner == key]:
            await asyncio.wait(stopped, timeout=_SLOW_SETTLING)
