"""The values that the queries on batches take and return. Importing this does not load SQLAlchemy."""

from dataclasses import dataclass, field
from typing import NamedTuple

from gateway.store.rows import Owner
from translators.items import Json

# A line's state is one of these, or the id of the job that holds it.
TO_SUBMIT, TO_RUN, COMPLETED, FAILED = "to_submit", "to_run", "completed", "failed"


class LeaseLost(Exception):
    """Another process has taken the batch, or it has been erased."""


class Line(NamedTuple):
    number: int  # This is its place in the file, from 1, with blank lines counted.
    state: str
    custom_id: bytes
    end_user: str
    data: bytes  # This is the request's body until the line has finished, and then its result.


class Counts(NamedTuple):
    completed: int = 0
    failed: int = 0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    reasoning: int = 0


@dataclass(slots=True)
class Job:
    """Lines that go to a provider together, as one of its own batches."""

    id: str
    target: str
    size: int
    dollars: float  # This is the estimate that is held against the budgets.
    submitted_at: float
    provider_id: str = ""  # Until this is known, the provider may or may not have the job.


@dataclass(slots=True)
class StoredBatch:
    id: str
    owner: Owner
    created_at: float
    fields: Json  # These are the fields of OpenAI's object that only the holder of the lease changes.
    settings: Json
    jobs: list[Job] = field(default_factory=list)
    cancelling_at: float | None = None
    counts: Counts = field(default_factory=Counts)

    @property
    def is_erased(self) -> bool:
        """Only what is needed to cancel its jobs and charge for them is left."""
        return "erased" in self.settings
