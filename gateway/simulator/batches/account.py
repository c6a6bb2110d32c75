"""The batches and files that a provider holds, and the controls that a test has over them."""

import json
import secrets
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from ..framing import dump
from ..rules import Refused
from ..script import Json, Seen
from ..server import Handler

Route = tuple[str, str, Callable[..., Awaitable[Any]]]


@dataclass
class Job:
    wire: str
    path: str  # This is where each request would go if it were sent alone.
    headers: dict[str, str]
    requests: dict[str, Json]
    given: Json = field(default_factory=dict)  # The rest of what it was created with.
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    created_at: float = field(default_factory=time.time)
    answers: dict[str, tuple[int, Json]] = field(default_factory=dict)
    cancelled: bool = False
    deleted: bool = False

    @property
    def ended(self) -> bool:
        return self.cancelled or len(self.answers) == len(self.requests)

    def time(self, later: float = 0) -> str:
        return datetime.fromtimestamp(self.created_at + later, UTC).isoformat().replace("+00:00", "Z")

    def results(self) -> Iterable[tuple[str, int | None, Json]]:
        """No provider promises an order, so this is the reverse. A request that never ran has no status."""
        for id in reversed(self.requests):
            status, body = self.answers.get(id, (None, {}))
            yield id, status, body


class BatchAccount:
    """
    limit: how many requests of each batch are answered. The batch stays in progress if it has more.
    refusals: statuses with which the next batches are refused.
    lost_replies: how many of the next batches are created, and then answered with a 502.
    """

    def __init__(self, handle: Handler) -> None:
        self.limit: int | None = None
        self.refusals: deque[int] = deque()
        self.lost_replies = 0
        self.jobs: list[Job] = []
        self.files: dict[str, bytes] = {}
        self.seen: list[Seen] = []
        self._handle = handle

    def add(self, job: Job) -> Job:
        if self.refusals:
            raise Refused("The simulator was scripted to refuse this batch.", self.refusals.popleft())
        self.jobs.append(job)
        if self.lost_replies:
            self.lost_replies -= 1
            raise Refused("The simulator was scripted to lose this reply.", 502)
        return job

    def newest_first(self, wire: str) -> list[Job]:
        return [job for job in reversed(self.jobs) if job.wire == wire and not job.deleted]

    async def job(self, id: str) -> Job:
        """A batch makes progress whenever it is asked about."""
        job = next((job for job in self.jobs if job.id == id and not job.deleted), None)
        if job is None:
            raise Refused(f"There is no batch {id}.", 404)
        for name in [] if job.cancelled else list(job.requests)[len(job.answers) : self.limit]:
            _, playback = await self._handle("POST", job.path, "", job.headers, dump(job.requests[name]))
            job.answers[name] = playback.status, json.loads(b"".join(playback.frames))
        return job

    def file(self, id: str) -> bytes:
        if id not in self.files:
            raise Refused(f"There is no file {id}.", 404)
        return self.files[id]


def jsonl(entries: Iterable[Json]) -> bytes:
    return b"".join(dump(entry) + b"\n" for entry in entries)
