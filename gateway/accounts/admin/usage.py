"""Sum the ledger by any of its dimensions, and write the sums as a table."""

from __future__ import annotations

import csv
import io
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache, lru_cache
from itertools import product
from operator import itemgetter
from typing import TYPE_CHECKING

from gateway import store
from gateway.accounts.admin.inputs import DAY, UsageQuery
from gateway.accounts.admin.pages import listed
from translators.items import Json

if TYPE_CHECKING:
    from sqlalchemy import Connection

_HOUR = 3600
_TIMES = {"hour": "%Y-%m-%dT%H:00:00Z", "day": "%Y-%m-%d"}
_DIMENSIONS = ("key", "team", "end_user", "tag", "model", "target")
_HEADINGS = {"estimated": "estimated_turns", "unpriced": "unpriced_turns", "cost": "cost_usd"}


def report(connection: Connection, query: UsageQuery) -> Json:
    """A request with several tags counts in the row of each, and once in the total."""
    since, until = _span(query)
    asked = {"end_user" if name == "user" else name for name in query.group_by}
    period = _HOUR if "hour" in asked else DAY if "day" in asked else None
    by = [name for name in _DIMENSIONS if name in asked]
    sums = store.reports.usage_sums(connection, since, until, period, by, query.given(*_DIMENSIONS))
    groups: dict[tuple[str, ...], list[Json]] = defaultdict(list)
    for row in sums:
        for group in product(*(_values(row, name, query) for name in query.group_by)):
            groups[group].append(row)
    ordered = sorted(groups)
    if query.order == "cost":
        ordered.sort(key=lambda group: _expense(groups[group]), reverse=True)
    data = [
        {name: value or None for name, value in zip(query.group_by, group, strict=True)}
        | total(groups[group])
        for group in (ordered if query.format == "csv" else ordered[query.after :][: query.limit])
    ]
    reached = query.after + len(data)
    page = listed(data, reached < len(ordered), str(reached) if data else None)
    return page | {"since": since, "until": until, "total": total(sums)}


def total(rows: list[Json]) -> Json:
    return {name: sum(map(itemgetter(name), rows)) for name in _sums()}


def _expense(rows: list[Json]) -> tuple[float, int]:
    """Tokens rank the rows that have no price. Rounding keeps errors in the sums from breaking a tie."""
    return round(sum(row["cost"] for row in rows), 9), sum(row["input"] + row["output"] for row in rows)


@cache
def _sums() -> tuple[str, ...]:
    """Reaching `store.ledger` takes a lock and an import, which is too slow to do for every row."""
    return store.ledger.SUMS


@lru_cache(1024)
def _time(start: int, name: str) -> str:
    return datetime.fromtimestamp(start, UTC).strftime(_TIMES[name])


def _span(query: UsageQuery) -> tuple[float, float]:
    """By default, the 30 days that end today. The ledger knows only hours, so a part of one counts whole."""
    since, until = query.bounds
    if query.until is None:
        until = (time.time() // DAY + 1) * DAY
    if query.since is None:
        since = until - 30 * DAY
    return since - since % _HOUR, until


def _values(row: Json, name: str, query: UsageQuery) -> list[str]:
    if name in _TIMES:
        return [_time(row["start"], name)]
    if name == "tag":
        return row["tag"].split(",") if query.tag is None else [query.tag]
    return [row["end_user" if name == "user" else name]]


def headings(by: Sequence[str]) -> list[str]:
    return [*by, *(_HEADINGS.get(name, name) for name in store.ledger.SUMS)]


def counts(row: Json) -> list[int]:
    return [row[name] for name in _sums() if name != "cost"]


def cost_is_unknown(row: Json) -> bool:
    return bool(row["unpriced"] and not row["cost"])


def as_csv(rows: list[Json], by: Sequence[str]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(headings(by))
    for row in rows:
        cost = "" if cost_is_unknown(row) else f"{row['cost']:.9f}"
        writer.writerow([*(_as_text(row[name] or "") for name in by), *counts(row), cost])
    return text.getvalue()


def _as_text(cell: str) -> str:
    """What a spreadsheet would run as a formula gets an apostrophe."""
    return f"'{cell}" if cell.lstrip()[:1] in tuple("=+-@") or cell[:1] in tuple("\t\r\n") else cell
