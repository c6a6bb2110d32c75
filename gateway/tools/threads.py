"""Runs blocking calls, a bounded number at a time.

The standard executor joins its threads at exit, so one stuck tool would keep the gateway from stopping.
"""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


class Threads:
    def __init__(self, limit: int) -> None:
        self._slots = asyncio.Semaphore(limit)

    async def run(self, function: Callable[[], T], starting: Callable[[], None]) -> T:
        """Cancelled in the queue, the call never starts. Cancelled later, it keeps its slot until it ends."""
        loop = asyncio.get_running_loop()
        future: Future[T] = Future()

        def work() -> None:
            try:
                if future.set_running_or_notify_cancel():
                    future.set_result(function())
            except BaseException as error:
                # An asyncio future refuses StopIteration, and its waiter would never wake.
                future.set_exception(RuntimeError(repr(error)) if isinstance(error, StopIteration) else error)
            finally:
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(self._slots.release)

        thread = threading.Thread(
            target=contextvars.copy_context().run, args=[work], name="tool", daemon=True
        )
        await self._slots.acquire()
        starting()
        try:
            thread.start()
        except RuntimeError:  # the system has no more threads
            self._slots.release()
            raise
        return await asyncio.wrap_future(future)
