"""The turns of one conversation, chain of responses or coding-agent session, and what made them costly."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

import orjson

from gateway import store
from gateway.accounts.admin.inputs import SessionQuery, SessionsQuery
from gateway.accounts.admin.pages import listed
from translators.errors import Failure, Invalid
from translators.items import Json

if TYPE_CHECKING:
    from sqlalchemy import Connection

_SMALLEST_CACHED = 1024  # Providers cache no prompt of fewer tokens.
_CACHE_SECONDS = 300  # This is the shortest time for which providers keep a prompt.


def list_sessions(connection: Connection, query: SessionsQuery) -> Json:
    found = store.sessions.ranked(
        connection, query.key, *query.bounds, query.order, query.after, query.limit + 1
    )
    sessions = ((name, key, _turns(connection, key, name)) for name, key in found[: query.limit])
    data = [_summary(name, key, turns) for name, key, turns in sessions if turns]
    if query.order == "cost":  # The store's ranking leaves out the first response of a chain.
        data.sort(key=lambda session: -session["cost"])
    return listed(data, len(found) > query.limit, str(query.after + len(data)) if data else None)


def get_session(connection: Connection, name: str, query: SessionQuery) -> Json:
    """Callers choose their sessions' names, so two keys' sessions of one name are never mixed."""
    owners = store.sessions.owners(connection, name) if "\0" not in name else ()
    keys = [key for key in owners if query.key in (None, key)]
    if len(keys) > 1:
        raise Invalid("key", "must be given, since several keys have a session with this id")
    if not (turns := keys and _turns(connection, keys[0], name)):
        raise Failure(404, "session_not_found", "No session with that id is on record.")
    data = turns[query.after :][: query.limit]
    reached = query.after + len(data)
    page = listed(data, reached < len(turns), str(reached) if data else None)
    return _summary(name, keys[0], turns) | {"timeline": page}


def _turns(connection: Connection, key: str, name: str) -> list[Json]:
    rows = store.sessions.turns_of(connection, key, name)
    fields = [*map(str, rows[0]._fields)] if rows else []  # orjson refuses a subclass of str as a key.
    turns = [dict(zip(fields, row, strict=True)) for row in rows]
    if first := store.sessions.first_of_chain(connection, key, name):
        turns.insert(0, _from_record(orjson.loads(first)))
    # A coding agent calls a small model between the main one's turns, and each has a cache of its own.
    latest: dict[str, Json] = {}
    for turn in turns:
        before = latest.get(turn["model"]) if turn["input"] else None
        turn["changed_from"] = before["target"] if before and before["target"] != turn["target"] else None
        turn["cache_miss"] = before and _cache_miss(before, turn)
        if turn["input"]:
            latest[turn["model"]] = turn
    return turns


def _from_record(record: Json) -> Json:
    return {
        "id": record["request_id"],
        "end_user": record["user"] or "",
        "target": record["target"] or "",
        "awaits_approval": record.get("awaits_approval", False),
        "compactions": record.get("compactions", 0),
        **{name: record[name] for name in ("time", "outcome", "model")},
        **{name: record["usage"][name] for name in ("input", "cache_read", "output", "cost")},
    }


def _cache_miss(before: Json, turn: Json) -> str | None:
    """The likely cause, if under half of what the turn could have read from the cache came from it."""
    shared = min(before["input"], turn["input"])
    if shared < _SMALLEST_CACHED or turn["cache_read"] * 2 >= shared:
        return None
    if turn["changed_from"]:
        return "target_changed"
    if turn["compactions"] or before["compactions"]:
        return "compaction"
    return "idle" if turn["time"] - before["time"] > _CACHE_SECONDS else "other"


def _summary(name: str, key: str, turns: list[Json]) -> Json:
    sums = {each: sum(t[each] for t in turns) for each in ("input", "cache_read", "output", "compactions")}
    missed = [turn for turn in turns if turn["cache_miss"]]
    return {
        "object": "session",
        "id": name,
        "key": key or None,
        "end_user": turns[-1]["end_user"] or None,
        "started_at": turns[0]["time"],
        "last_at": turns[-1]["time"],
        "turns": len(turns),
        "cost": sum(turn["cost"] or 0.0 for turn in turns),
        "unpriced": sum(turn["cost"] is None for turn in turns),
        **sums,
        "cache_hit_rate": sums["cache_read"] / sums["input"] if sums["input"] else None,
        "targets": list(dict.fromkeys(turn["target"] for turn in turns if turn["input"])),
        "target_changes": sum(turn["changed_from"] is not None for turn in turns),
        "cache_misses": [
            {
                "cause": cause,
                "turns": count,
                "cost": sum(turn["cost"] or 0.0 for turn in missed if turn["cache_miss"] == cause),
            }
            for cause, count in Counter(turn["cache_miss"] for turn in missed).most_common()
        ],
    }
