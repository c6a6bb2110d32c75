"""Tell the operator about a billable request that was refused: a count, a log line and a stored record."""

import asyncio
import logging
import time
from dataclasses import dataclass

import orjson

from gateway.accounts.access import Access
from gateway.admission.record import failure_fields
from gateway.runtime.process import Process
from gateway.runtime.snapshot import Snapshot
from gateway.store.rows import expiry
from translators.errors import Failure, ProviderFailure
from translators.events import Outcome, Usage
from translators.items import Json
from translators.surfaces.request import ClientRequest

log = logging.getLogger("turngate")
_MAX_NAME = 200
_CLIENT_LEFT, _TOOL_SERVER_DOWN = 499, 424


def is_refusal(failure: Failure) -> bool:
    """Whether the gateway itself objects to the request."""
    objects = failure.status < 500 and failure.status not in (_CLIENT_LEFT, _TOOL_SERVER_DOWN)
    return objects and not isinstance(failure, ProviderFailure)


@dataclass(frozen=True, slots=True, kw_only=True)
class Refusal:
    failure: Failure
    access: Access | None  # This is None if the caller was not identified.
    request: ClientRequest  # This holds as much as had been read.
    kind: str  # This is the `surface` of the record.
    request_id: str
    received: float  # This is when the body had arrived, on the event loop's clock, or 0 if it never did.
    reply_id: str = ""  # A turn has one if it was refused after its admission.

    def report(self, process: Process, snapshot: Snapshot) -> None:
        """Strangers and floods are only counted, so that nobody can fill the store or the log."""
        process.metrics.refusals(self.failure.code).inc()
        if self.access is None or not process.log.refusals.take(self.access.name or ""):
            return
        try:
            record = self._record(self.access)
            line = orjson.dumps(record)
            if snapshot.config.telemetry.log_turns:
                process.log.write(line)
            process.ledger.add_record(record, line, expiry(snapshot.config.retention.turns))
        except Exception:  # A failed report must not cost the client its error.
            log.exception("request %s could not be reported", self.request_id)

    def _record(self, access: Access) -> Json:
        """It has every field of a turn's record. Warnings are left out, since they can quote the request."""
        request = self.request
        seconds = round(asyncio.get_running_loop().time() - self.received, 5) if self.received else 0.0
        return {
            "time": time.time() - seconds,
            "request_id": self.request_id,
            "reply_id": self.reply_id,
            "key": access.name,
            "team": access.team_name,
            "user": request.user,
            "session": request.session,
            "tags": request.tags,
            "conversation": None,
            "chain": None,
            "surface": self.kind,
            "stream": request.stream,
            "model": request.model[:_MAX_NAME],
            "target": None,
            "outcome": Outcome.REFUSED.value,
            "ended_by": "gateway",
            **failure_fields(self.failure),
            "awaits_approval": False,
            "raw_stop_reason": None,
            "output_limit": None,
            "output_limit_source": None,
            "seconds": seconds,
            "first_token_seconds": None,
            "overhead_seconds": seconds,
            "steps": 0,
            "compactions": 0,
            "cache": None,
            "usage": Usage(),
            "attempts": [],
            "tools": [],
            "warnings": [],
        }
