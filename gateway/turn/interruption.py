"""How a client ends its running turn early, and still has a response that it can continue."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from translators.events import Outcome

T = TypeVar("T")


class Interrupted(Exception):
    pass


class Uninterrupted:
    """Only a WebSocket's client can interrupt, so other turns have this in its place."""

    outcome: Outcome | None = None  # With one, the turn takes no further step.

    def run(self, call_model: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        return call_model()


class Interruption(Uninterrupted):
    """Tools that have started always finish, so that no call is cut off or repeated."""

    def __init__(self) -> None:
        self._scope: asyncio.Timeout | None = None

    def after_step(self) -> None:
        self.outcome = self.outcome or Outcome.STEERED

    def now(self) -> None:
        self.outcome = Outcome.INTERRUPTED
        if self._scope and not self._scope.expired():
            self._scope.reschedule(0)

    async def run(self, call_model: Callable[[], Awaitable[T]]) -> T:
        """Raises `Interrupted` if `now` comes before the call has ended."""
        if self.outcome is Outcome.INTERRUPTED:
            raise Interrupted
        scope = asyncio.timeout(None)
        try:
            async with scope as self._scope:
                return await call_model()
        except TimeoutError:
            if scope.expired():
                raise Interrupted from None
            raise
        finally:
            self._scope = None
