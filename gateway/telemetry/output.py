"""Write to standard output and standard error without ever waiting for their reader."""

import atexit
import io
import logging
import os
import stat
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from gateway.telemetry.metrics import MULTIPROCESS

log = logging.getLogger("turngate")
_MAX_LINES = 20_000
_ATOMIC = 4096  # A pipe writes this many bytes atomically, so workers' lines don't interleave.


class QueuedOutput(io.RawIOBase):
    """Writes lines from a thread, so a stalled reader loses the oldest lines and never blocks a turn."""

    def __init__(self, descriptor: int, interval: float = 0.2) -> None:
        self._interval = interval
        self._descriptor = descriptor
        self._process = os.getpid()
        self._lines: deque[bytes] = deque(maxlen=_MAX_LINES)
        self._lost = 0
        self._writing = False
        self._finishing = threading.Event()
        # The thread sleeps on this while it has no lines. Unlike an event, it is safe in a signal handler.
        self._wake = SimpleQueue[None]()
        self._unstarted = [threading.Thread(target=self._run, name="output", daemon=True)]

    def fileno(self) -> int:
        return self._descriptor

    def writable(self) -> bool:
        return True

    def write(self, line: Any) -> int:
        if os.getpid() != self._process:  # A tool has forked, and its child has no writing thread.
            return os.write(self._descriptor, line)
        self._lost += len(self._lines) == _MAX_LINES
        self._lines.append(bytes(line))
        if self._wake.empty():
            self._wake.put(None)
        if self._unstarted:
            with suppress(IndexError):  # Another thread was first.
                self._unstarted.pop().start()
        return len(line)

    def drain(self) -> None:
        """Wait until all is written, unless the reader takes over a second."""
        deadline = time.monotonic() + 1
        while (self._lines or self._writing) and self._process == os.getpid() and time.monotonic() < deadline:
            time.sleep(0.01)

    def finish(self) -> None:
        self._finishing.set()
        self._wake.put(None)
        self.drain()

    def _run(self) -> None:
        finishing = False
        while not finishing:
            self._wake.get()
            finishing = self._finishing.wait(self._interval)
            self._writing = True
            limit = _ATOMIC if MULTIPROCESS in os.environ else 1 << 20
            while self._lines:
                piece = bytearray(self._lines.popleft())
                while self._lines and len(piece) + len(self._lines[0]) <= limit:
                    piece += self._lines.popleft()
                with suppress(OSError):
                    while piece:
                        piece = piece[os.write(self._descriptor, piece) :]
            self._writing = False
            if lost := self._lost:
                self._lost -= lost
                log.warning("%d lines of output were lost, because nothing was reading them", lost)


def drain_standard_streams() -> None:
    """uvicorn ends a process by raising its signal again, which skips the handlers of `atexit`."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(output := getattr(stream, "buffer", None), QueuedOutput):
            output.drain()


def queue_standard_streams() -> None:
    """Keep logs, warnings and a tool's `print` from blocking. A file has no reader, so it is left alone."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        is_original = stream is not None and stream is getattr(sys, f"__{name}__")
        if is_original and not stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
            stream.flush()
            output: Any = QueuedOutput(stream.fileno(), 0.05)
            atexit.register(output.finish)
            text = io.TextIOWrapper(output, stream.encoding, "backslashreplace", line_buffering=True)
            setattr(sys, name, text)
