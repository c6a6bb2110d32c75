"""How each target's attempts went over a span of time, and where its traffic fell back to."""

from __future__ import annotations

import math
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from gateway import store
from gateway.accounts.admin.history import list_turns
from gateway.accounts.admin.inputs import Span, TurnQuery
from gateway.config.schema import Config
from gateway.store.derived import DAY, HOUR, MINUTE, verdict
from translators.items import Json

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from gateway.store.sql import AnyRow

_SLOTS = 30
_VERDICTS = ("answered", "failed", "abandoned", "rejected")


def report(connection: Connection, config: Config, query: Span, cooling: dict[str, Json]) -> Json:
    """`cooling` is what a running gateway knows of its cooldowns. The store has none of that."""
    period, since, until = _span(query)
    step = math.ceil((until - since) / _SLOTS / period) * period
    groups: dict[str, list[AnyRow]] = {name: [] for alias in config.models.values() for name in alias.weights}
    for row in store.attempts.sums(connection, period, since, until):
        groups.setdefault(row.target, []).append(row)
    starts = range(since, until, step)
    series: dict[str, list[Json]] = defaultdict(
        lambda: [{"start": start, **dict.fromkeys(_VERDICTS, 0)} for start in starts]
    )
    for row in store.attempts.series(connection, period, since, until, step):
        series[row.target][row.slot][row.verdict] = row.number
    data = [
        {
            "target": name,
            "aliases": [alias for alias, model in config.models.items() if name in model.weights],
            "state": "cooling" if name in cooling else _state(rows),
            "cooling": cooling.get(name),
            **_figures(rows),
            "last_failure": _last_failure(connection, name, rows),
            "series": series[name],
        }
        for name, rows in sorted(groups.items())
    ]
    return {"data": data, "fallbacks": _fallbacks(groups), "since": since, "until": until, "step": step}


def _span(query: Span) -> tuple[int, int, int]:
    """By default the last hour. A long or old span is widened to whole hours, and any other to minutes."""
    now = time.time()
    until = now if query.until is None else query.bounds[1]
    since = until - HOUR if query.since is None else min(query.bounds[0], until)
    recent = until - since < 7 * HOUR and since > now - store.attempts.MINUTES_KEPT
    period = MINUTE if recent else HOUR
    start = int(since // period) * period
    return period, start, max(math.ceil(until / period) * period, start + period)


def _state(rows: list[AnyRow]) -> str:
    """The latest attempt decides. A caller who left sooner than the target usually answers says nothing."""
    usual = _wait([row for row in rows if row.verdict == "answered"], 0.5) or 0
    telling = [
        row
        for row in rows
        if row.verdict in ("answered", "failed") or (row.verdict == "abandoned" and row.wait / 1000 > usual)
    ]
    if not telling:
        return "idle"
    latest = max(telling, key=lambda row: row.last_at)
    return {"answered": "healthy", "failed": "failing", "abandoned": "hanging"}[latest.verdict]


def _figures(rows: list[AnyRow]) -> Json:
    judged = {name: [row for row in rows if row.verdict == name] for name in _VERDICTS}
    return {
        "attempts": sum(row.number for row in rows),
        **{name: sum(row.number for row in each) for name, each in judged.items()},
        "errors": _reasons(judged["failed"]),
        "first_output_p50": _wait(judged["answered"], 0.5),
        "first_output_p95": _wait(judged["answered"], 0.95),
        "abandoned_after": _wait(judged["abandoned"], 0.5),
    }


def _reasons(rows: Sequence[AnyRow]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for row in rows:
        counts[row.reason] += row.number
    return dict(counts.most_common())


def _wait(rows: list[AnyRow], share: float) -> float | None:
    """The seconds within which this share of the attempts' waits ended."""
    left = share * sum(row.number for row in rows)
    for row in sorted(rows, key=lambda row: row.wait):
        if (left := left - row.number) <= 0:
            return float(row.wait / 1000)
    return None


def _last_failure(connection: Connection, target: str, rows: list[AnyRow]) -> Json | None:
    """It is read from the turn's record, so it goes when that expires or is erased."""
    ends = [row.last_at for row in rows if row.verdict in ("failed", "abandoned")]
    if not ends:
        return None
    query = TurnQuery.model_construct(failed_at=target, since=max(ends) - DAY, until=max(ends), limit=1)
    for record in list_turns(connection, query)["data"]:
        for attempt in reversed(record["attempts"]):
            if attempt["target"] == target and verdict(attempt) in ("failed", "abandoned"):
                return {
                    "turn": record["id"],
                    "time": record["time"] + attempt["start"],
                    **{name: attempt.get(name) for name in ("result", "status", "message")},
                }
    return None


def _fallbacks(groups: dict[str, list[AnyRow]]) -> list[Json]:
    moves: dict[tuple[str, str], list[AnyRow]] = defaultdict(list)
    for target, rows in groups.items():
        for row in rows:
            if row.fell_back_to:
                moves[target, row.fell_back_to].append(row)
    found = [
        {
            "source": source,
            "destination": destination,
            "count": sum(row.number for row in rows),
            "reasons": _reasons(rows),
            "last_at": max(row.last_at for row in rows),
        }
        for (source, destination), rows in sorted(moves.items())
    ]
    return sorted(found, key=lambda move: -move["count"])
