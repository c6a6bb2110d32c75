"""What is derived from a turn's record as it is stored, so that reports need not read every record."""

from bisect import bisect_left
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

from translators.events import Usage
from translators.items import Json

MINUTE, HOUR, DAY = 60, 3600, 86400
# A wait is counted under the first of these, in milliseconds, that it does not exceed.
WAITS = (50, 100, 200, 300, 500, 750, 1000, 1500, 2000, 3000, 5000, 10_000, 20_000, 60_000, 600_000)
_MAX_NAME = 100  # PostgreSQL refuses a row whose index entry is over 2,700 bytes.
# The records of the first release do not say whose fault a failure was.
_NOT_A_FAULT = ("bad_request", "bad_stop", "context", "malformed_call", "signature", "unsupported")
_NO_SESSION = dict.fromkeys(
    ("session", "model", "target", "input", "cache_read", "output", "compactions", "cost")
)
Facet = tuple[str, str]  # A filter's name, and a value.
AWAITS_APPROVAL: Facet = ("outcome", "awaits_approval")  # Such a turn has its own outcome too.


class AttemptGroup(NamedTuple):
    """The attempts that are counted together."""

    start: int
    target: str
    verdict: str
    reason: str
    fell_back_to: str
    wait: int


Tally = dict[AttemptGroup, tuple[int, float]]  # How many there were, and when the last one ended.


def verdict(attempt: Json) -> str:
    """What an attempt says about its target.

    It is "answered", "failed", "abandoned" if its caller left before any output, or "rejected" if the
    request itself was at fault.
    """
    result = attempt["result"]
    if result == "ok":
        return "answered"
    if result == "cancelled":
        return "abandoned" if attempt["first_token_seconds"] is None else "answered"
    return "failed" if attempt.get("targets_fault", result not in _NOT_A_FAULT) else "rejected"


def tally_attempts(record: Json, tally: Tally) -> None:
    attempts = record["attempts"]
    for index, attempt in enumerate(attempts, 1):
        if "batch" in attempt:  # It says nothing about how the target serves live requests.
            continue
        judged, target, fell_back_to = verdict(attempt), attempt["target"], ""
        if judged != "answered" and index < len(attempts):
            following = attempts[index]
            if following["step"] == attempt["step"] and following["target"] != target:
                fell_back_to = following["target"][:_MAX_NAME]
        waited = attempt["first_token_seconds"] or attempt["seconds"]
        wait = WAITS[bisect_left(WAITS, waited * 1000, hi=len(WAITS) - 1)]
        ended = record["time"] + attempt["start"] + attempt["seconds"]
        reason = "" if judged == "answered" else attempt["result"]
        start = int(ended) // MINUTE * MINUTE
        group = AttemptGroup(start, target[:_MAX_NAME], judged, reason, fell_back_to, wait)
        count, last = tally.get(group, (0, 0.0))
        tally[group] = count + 1, max(last, ended)


def facets(record: Json) -> list[Facet]:
    """Every filter that finds this record."""
    found = [
        ("key", record["key"] or ""),
        ("end_user", record["user"] or ""),
        ("outcome", record["outcome"]),
        ("model", record["model"]),
        ("target", record["target"]),
    ]
    if record.get("awaits_approval"):
        found.append(AWAITS_APPROVAL)
    if team := record.get("team"):
        found.append(("team", team))
    found += [("session", value) for value in _sessions(record)]
    found += [("tag", tag) for tag in record.get("tags") or ()]
    failed = (each for each in record["attempts"] if verdict(each) in ("failed", "abandoned"))
    return found + [("failed_at", target) for target in {each["target"] for each in failed}]


@lru_cache(4096)
def digest(facet: Facet) -> str:
    """Two facets can share a digest, so a search checks each record that it finds."""
    return f"{crc32(repr(facet).encode()):08x}"


def _sessions(record: Json) -> Iterable[str]:
    return filter(None, (record.get("session"), record.get("conversation"), record.get("chain")))


def columns(record: Json, usage: Usage) -> Json:
    """The columns of `turns` that repeat parts of the record. Only a session's turns need the figures."""
    digests = {"facets": " ".join(map(digest, facets(record)))}
    session = next(iter(_sessions(record)), None)
    if session is None or record["surface"] == "token_count":
        return digests | _NO_SESSION
    return digests | {
        "session": session,
        "model": record["model"][:_MAX_NAME].replace("\0", ""),
        "target": (record["target"] or "")[:_MAX_NAME],
        "input": usage.input,
        "cache_read": usage.cache_read,
        "output": usage.output,
        "compactions": record.get("compactions", 0),
        "cost": usage.cost,
    }


def turn_row(record: Json, data: bytes, expires_at: float | None) -> Json:
    return {
        "id": record["request_id"],
        "owner": record["key"] or "",
        "end_user": record["user"] or "",
        "created_at": record["time"],
        "expires_at": expires_at,
        "reply_id": record["reply_id"],
        "outcome": record["outcome"],
        "record": data,
        **columns(record, record["usage"]),
    }
