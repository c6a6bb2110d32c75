"""Fill a store with a month of turns. Python varies one real record, and SQL repeats each variation."""

import random
import time
from typing import Any

import orjson
from sqlalchemy import Column, Connection, Double, Integer, MetaData, Table, Text, text

from gateway.store import derived, tables
from translators.events import Usage
from translators.items import Json

REPEATS = 50  # This is also the length of a session.
MONTH = 29 * derived.DAY
_ID, _TIME = "<id>", "<time>"
_COPIED = (
    "owner, end_user, outcome, facets, session, model, target, input, cache_read, output, compactions, cost"
)
_SUMS = "COUNT(*), SUM(40000), SUM(500), SUM(30000), 0, 0, 0, 0, SUM(0.05)"
_shapes = Table(
    "shapes",
    MetaData(),
    *(Column(each.name, each.type) for each in tables.turns.c if each.name in _COPIED.split(", ")),
    *(Column(name, Text) for name in ("record", "team", "tags", "asked", "served", "failed_at")),
    *(Column(name, Integer) for name in ("number", "wait")),
    *(Column(name, Double) for name in ("start", "gap")),
)


def fill(connection: Connection, real: Json, turns: int) -> None:
    """Half of the turns are in sessions. The rest are spread thin, so most have a usage row of their own."""
    rng, count, begin = random.Random(0), turns // REPEATS, time.time() - MONTH
    _shapes.create(connection)
    connection.execute(_shapes.insert(), [_shape(real, n, count, begin, rng) for n in range(count)])
    repeats = " UNION ALL ".join(f"SELECT {n} AS n" for n in range(REPEATS))
    made = (
        f"(SELECT *, start + n * gap AS at, 'req_' || (number * {REPEATS} + n) AS id,"
        f" CAST(start + n * gap AS BIGINT) / 3600 * 3600 AS hour FROM shapes, ({repeats}) repeats) made"
    )
    order = f"(SELECT number, id, at FROM {made} ORDER BY at LIMIT {turns}) timed JOIN shapes USING (number)"
    record = f"replace(replace(record, '{_ID}', id), '\"{_TIME}\"', CAST(at AS TEXT))"
    on_sqlite = connection.dialect.name == "sqlite"
    record = f"CAST({record} AS BLOB)" if on_sqlite else f"convert_to({record}, 'UTF8')"
    by_hour = "owner, hour, end_user, asked, served, team, tags"
    by_day = "hour / 86400 * 86400, owner, model, target, team, tags"
    sums = ", ".join(f"SUM({name})" for name in (*tables.COUNTS, "cost"))
    statements = [
        f"INSERT INTO turns (id, reply_id, created_at, expires_at, record, {_COPIED})"
        f" SELECT id, 'resp_' || id, at, at + {2 * MONTH}, {record}, {_COPIED} FROM {order}",
        f"INSERT INTO usage SELECT {by_hour}, {_SUMS} FROM {made} GROUP BY {by_hour}",
        f"INSERT INTO daily_usage SELECT {by_day}, {sums} FROM usage GROUP BY {by_day}",
        "INSERT INTO spend SELECT 'key', owner, '', day, SUM(cost) FROM daily_usage GROUP BY owner, day",
        "INSERT INTO spend SELECT 'key', owner, end_user, hour / 86400 * 86400, SUM(cost) FROM usage"
        " GROUP BY owner, end_user, hour / 86400 * 86400",
    ]
    for period, since in ((derived.HOUR, begin), (derived.MINUTE, time.time() - 2 * derived.DAY)):
        start = f"CAST(at AS BIGINT) / {period} * {period}"
        rows = f"COUNT(*), MAX(at), MAX(at) + {2 * MONTH} FROM {made} WHERE at >= {since}"
        statements += [
            f"INSERT INTO attempts SELECT {period}, {start}, served, 'answered', '', '', wait, {rows}"
            f" GROUP BY {start}, served, wait ON CONFLICT DO NOTHING",
            f"INSERT INTO attempts SELECT {period}, {start}, failed_at, 'failed', 'overloaded', served, wait,"
            f" {rows} AND failed_at <> '' GROUP BY {start}, failed_at, served, wait",
        ]
    for statement in statements:
        connection.execute(text(statement))
    _shapes.drop(connection)


def _shape(real: Json, number: int, count: int, begin: float, rng: random.Random) -> dict[str, Any]:
    """The first, which is the oldest session, has the value "rare" for every filter."""

    def pick(name: str, among: int) -> str:
        return f"{name}-{rng.randrange(among)}" if number else "rare"

    in_session, user, model = number % 2 == 0, rng.randrange(2000), pick("model", 6)
    failed_at, served = ("", f"first/{model}") if rng.random() > 0.03 else (f"first/{model}", f"next/{model}")
    attempts = [real["attempts"][0] | {"target": served}]
    if failed_at:
        attempts.insert(0, attempts[0] | {"target": failed_at, "result": "overloaded", "targets_fault": True})
    usage = Usage(input=40_000, output=500, cache_read=30_000, cost=0.05)
    key, team = (f"key-{user % 50}", f"team-{user % 5}") if number else ("rare", "rare")
    record: Json = real | {
        "request_id": _ID,
        "reply_id": f"resp_{_ID}",
        "time": _TIME,
        "key": key,
        "team": team,
        "user": f"user-{user}" if number else "rare",
        "session": f"session-{number}" if in_session else None,
        "tags": [pick("tag", 4)],
        "model": model,
        "target": served,
        "usage": usage,
        "attempts": attempts,
    }
    del record["id"]
    gap = 30 if in_session else MONTH / REPEATS
    return derived.columns(record, usage) | {
        "number": number,
        "owner": key,
        "end_user": record["user"],
        "outcome": record["outcome"],
        "record": orjson.dumps(record).decode(),
        "team": team,
        "tags": record["tags"][0],
        "asked": model,
        "served": served,
        "failed_at": failed_at,
        "wait": rng.choice(derived.WAITS[3:11]),
        "start": begin + number / count * (MONTH - gap * REPEATS if in_session else gap),
        "gap": gap,
    }
