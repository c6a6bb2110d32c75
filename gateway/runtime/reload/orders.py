"""What a coordinator and its workers say to each other."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from gateway.accounts.admin.audit import Author
from gateway.runtime.reload.version import Version

LOAD_TIMEOUT = 60  # Seconds for one worker to import the operator's Python files.


@dataclass(frozen=True, slots=True)
class Result:
    error: str = ""  # If there is one, every worker still serves the old config.
    workers: int = 0  # How many workers serve the new config.
    needs_restart: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Prepare:
    """Build a snapshot, and don't serve it yet."""

    version: Version


@dataclass(frozen=True, slots=True)
class Conclude:
    """Serve the snapshot that was prepared, or drop it."""

    accepted: bool


@dataclass(frozen=True, slots=True)
class Record:
    """Count the reload and write its audit record. Only one worker is told to."""

    result: Result
    author: Author


Order = Prepare | Conclude | Record
Worker = Callable[[Order], str]  # It blocks until the order is carried out, and returns the error, if any.


class WorkerLost(Exception):
    """The worker has stopped, or does not answer. Its replacement will start from the current version."""


class Link(Protocol):
    """A worker's way to its coordinator."""

    version: Version  # A worker that starts now serves this version.

    def attach(self, worker: Worker) -> None:
        """Begin to take orders."""

    def reload(self, author: Author) -> Result:
        """Blocks until every worker has concluded."""
