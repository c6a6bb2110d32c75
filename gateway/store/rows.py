"""The values that queries take and return. Importing this does not load SQLAlchemy."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from translators.items import Json

REVISION = "0002"  # This is the format of the store, and the name of its last migration.
KEYS_VERSION = "keys_version"  # This setting changes whenever a key or a team does.
LAST_ERASURE = "last_erasure"  # This setting changes whenever something is erased.
LEASE = 10.0  # A turn counts as running for this many seconds after its process last renewed it.


@dataclass(frozen=True, slots=True)
class Owner:
    """The key and end user that own a row. An unknown one is empty, since NULL equals nothing in SQL."""

    key: str
    user: str = ""

    def columns(self) -> dict[str, Any]:
        return {"owner": self.key, "end_user": self.user}


class Account(NamedTuple):
    """Whose limits and spending are counted together: a key, one of its end users, or a team."""

    kind: str  # One of "key" and "team".
    name: str
    user: str = ""

    @property
    def scope(self) -> str:
        return "user" if self.user else self.kind

    @property
    def subject(self) -> str:
        """How a refusal names it."""
        if self.kind == "team":
            return f"This key's team '{self.name}'"
        return "This end user" if self.user else "This key"


@dataclass(frozen=True, slots=True)
class Batch:
    """Frames of a background response's stream."""

    data: bytes
    last_sequence: int


class Progress(NamedTuple):
    """How a running response stands."""

    lease_until: float
    cancelling: bool
    last_sequence: int


@dataclass(slots=True)
class Entry:
    id: str
    kind: str  # One of "input", "system", "reply" and "journal".
    items: list[Json]
    transcript: bytes | None = None
    target: str = ""
    upstream_ids: list[str] = field(default_factory=list)
    parent_id: str | None = None
    compacts: bool = False  # Its transcript holds a summary.


@dataclass(slots=True)
class Tree:
    """A conversation's shape, without the content of its entries."""

    id: str
    user: str
    head: str | None
    parents: dict[str, str | None]
    sizes: dict[str, int]  # The bytes that each entry adds to a history.
    summaries: set[str]  # The transcripts of these entries hold a summary.
    lasting: set[str]  # These entries outlast a summary.

    def branch(self, tip: str | None) -> list[str]:
        """The ids of the entries from the root to `tip`."""
        found = []
        while tip:
            found.append(tip)
            tip = self.parents[tip]
        return found[::-1]

    def history(self, tip: str | None, summarised: bool) -> list[str]:
        """The branch without what a summary has replaced. If `summarised`, one follows the branch."""
        found = []
        for entry_id in reversed(self.branch(tip)):
            if not summarised or entry_id in self.lasting:
                found.append(entry_id)
            summarised |= entry_id in self.summaries
        return found[::-1]


@dataclass(slots=True)
class File:
    id: str
    created_at: float
    expires_at: float | None
    name: str
    purpose: str
    mime: str
    size: int


def expiry(days: float | None) -> float | None:
    return None if days is None else time.time() + days * 86400


def new_token(random_bytes: Callable[[int], bytes] = os.urandom) -> str:
    """24 hex digits, of which 20 are random. The rest keep each second's new rows together in an index."""
    return f"{int(time.time()) & 0xFFFF:04x}{random_bytes(10).hex()}"
