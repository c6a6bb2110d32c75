"""One JSON line for each turn and refusal, on standard output."""

import logging
import os
import threading
import time
from collections import Counter, deque
from contextlib import suppress

from gateway.telemetry.metrics import MULTIPROCESS

log = logging.getLogger("turngate")
REFUSALS_PER_MINUTE = 60
_MAX_LINES = 20_000
_ATOMIC = 4096  # A pipe writes this many bytes atomically, so workers' lines don't interleave.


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
    """Writes lines from a thread, so a stalled reader loses the oldest lines and never blocks a turn."""

    def __init__(self) -> None:
        self.refusals = RefusalAllowance()
        self._lines: deque[bytes] = deque(maxlen=_MAX_LINES)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="turn-log", daemon=True)

    def write(self, line: bytes) -> None:
        self._lines.append(line + b"\n")
        if self._thread.ident is None:
            self._thread.start()

    def _run(self) -> None:
        closing, limit = False, _ATOMIC if MULTIPROCESS in os.environ else 1 << 20
        while not closing:
            closing = self._closing.wait(0.2)
            while self._lines:
                piece = bytearray(self._lines.popleft())
                while self._lines and len(piece) + len(self._lines[0]) <= limit:
                    piece += self._lines.popleft()
                with suppress(OSError):
                    while piece:
                        piece = piece[os.write(1, piece) :]

    def close(self) -> None:
        self._closing.set()
        if self._thread.ident is not None:
            self._thread.join(1)
