"""One JSON line for each turn and refusal, on standard output."""

import logging
import time
from collections import Counter

from gateway.telemetry.output import QueuedOutput

log = logging.getLogger("turngate")
REFUSALS_PER_MINUTE = 60


class RefusalAllowance:
    """Bounds the refusals that are logged and recorded for each key, so that a flood hides no other key's."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._ends = 0.0

    def take(self, key: str) -> bool:
        if (now := time.monotonic()) >= self._ends:
            self._counts.clear()
            self._ends = now + 60
        self._counts[key] += 1
        if self._counts[key] == REFUSALS_PER_MINUTE + 1:
            log.warning("key %r is refused so often that the rest of this minute's are only counted", key)
        return self._counts[key] <= REFUSALS_PER_MINUTE


class TurnLog:
    def __init__(self) -> None:
        self.refusals = RefusalAllowance()
        self._output = QueuedOutput(1)

    def write(self, line: bytes) -> None:
        self._output.write(line + b"\n")

    def close(self) -> None:
        self._output.finish()
