"""What is done to the gateway while it serves: reloads, and short outages of its store."""

import asyncio
import os
import signal
import sqlite3
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import closing
from itertools import cycle
from pathlib import Path

import yaml

_OUTAGE = 1.0  # No turn may fail for an outage of this many seconds.
# A request that has yet to be paid for is rightly refused in an outage, so only later writes fail.
_REFUSED = {
    "new_endings": "INSERT ON responses WHEN NEW.lease_until IS NULL",
    "running_endings": "UPDATE OF status ON responses",
    "new_entries": "INSERT ON entries",
}


class Upsets:
    def __init__(self, pid: int, folder: Path, reloads: Callable[[], Awaitable[int]]) -> None:
        """`reloads` asks the gateway how many it has made."""
        self.done: Counter[str] = Counter()
        self._pid = pid
        self._folder = folder
        self._reloads = reloads

    async def run(self, traffic: asyncio.Future[list[None]], pause: float) -> None:
        """The first of each kind comes early, so that even the shortest run has them all."""
        kinds = {"reloads": self._reload, "refusing stores": self._refuse, "locked stores": self._lock}
        for name, upset in cycle(kinds.items()):
            has_all = len(self.done) == len(kinds)
            await asyncio.wait([traffic], timeout=pause if has_all else 0.4)
            if has_all and traffic.done():
                return
            await upset()
            self.done[name] += 1

    async def _reload(self) -> None:
        await asyncio.to_thread(self._edit_config)
        os.kill(self._pid, signal.SIGHUP)
        async with asyncio.timeout(60):
            while await self._reloads() <= self.done["reloads"]:  # noqa: ASYNC110  # Another process counts.
                await asyncio.sleep(0.2)

    def _edit_config(self) -> None:
        file = self._folder / "turngate.yaml"
        config = yaml.safe_load(file.read_text())
        config["models"]["aside"]["turn"]["max_steps"] = 10 + self.done["reloads"] % 2
        file.write_text(yaml.safe_dump(config))

    async def _lock(self) -> None:
        await asyncio.to_thread(self._outage, ["BEGIN IMMEDIATE"], ["ROLLBACK"])

    async def _refuse(self) -> None:
        begin = [
            f"CREATE TRIGGER {name} BEFORE {write} BEGIN SELECT RAISE(ABORT, 'an outage'); END"
            for name, write in _REFUSED.items()
        ]
        end = [f"DROP TRIGGER {name}" for name in _REFUSED]
        await asyncio.to_thread(
            self._outage, *(["BEGIN IMMEDIATE", *each, "COMMIT"] for each in (begin, end))
        )

    def _outage(self, begin: list[str], end: list[str]) -> None:
        with closing(sqlite3.connect(self._folder / "store.db", timeout=30, isolation_level=None)) as store:
            for statement in begin:
                store.execute(statement)
            time.sleep(_OUTAGE)
            for statement in end:
                store.execute(statement)
