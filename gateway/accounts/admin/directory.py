"""Show keys and teams, from both the config and the store. Where both have a name, the config wins."""

from __future__ import annotations

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING

import orjson
from pydantic import ValidationError

from gateway import store
from gateway.accounts.access import Access
from gateway.accounts.admin.inputs import NAME, KeyQuery, Page, State
from gateway.accounts.admin.pages import first_page
from gateway.config.grants import Grants, TeamGrants
from gateway.config.schema import Config
from translators.errors import Failure
from translators.items import Json

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from gateway.store.sql import AnyRow


def list_keys(connection: Connection, config: Config, query: KeyQuery) -> Json:
    keys = (
        key
        for key in all_keys(connection, config, query.after or "")
        if query.team in (None, key["team"]) and query.state in (None, key["state"])
    )
    page = first_page(keys, query.limit)
    _add_spend(connection, "key", page["data"])
    return page


def all_keys(connection: Connection, config: Config, after: str = "") -> Iterator[Json]:
    rows = {row.name: row for row in store.keys.list_all(connection)}
    for name in sorted({*rows, *config.keys}):
        if name > after:
            yield _config_key(name, config.keys[name]) if name in config.keys else _stored_key(rows[name])


def get_key(connection: Connection, config: Config, name: str) -> Json:
    if name in config.keys:
        key = _config_key(name, config.keys[name])
    elif row := NAME.fullmatch(name) and store.keys.get(connection, name):
        key = _stored_key(row)
    else:
        raise Failure(404, "key_not_found", f"There is no key named '{name[:100]}'.")
    _add_spend(connection, "key", [key])
    return key


def list_teams(connection: Connection, config: Config, query: Page) -> Json:
    teams = {row.name: _stored_team(row) for row in store.teams.list_all(connection)}
    teams |= {name: _config_team(name, grants) for name, grants in config.teams.items()}
    page = first_page((teams[name] for name in sorted(teams) if name > (query.after or "")), query.limit)
    _add_spend(connection, "team", page["data"])
    return page


def get_team(connection: Connection, config: Config, name: str) -> Json:
    if name in config.teams:
        team = _config_team(name, config.teams[name])
    elif row := NAME.fullmatch(name) and store.teams.get(connection, name):
        team = _stored_team(row)
    else:
        raise Failure(404, "team_not_found", f"There is no team named '{name[:100]}'.")
    _add_spend(connection, "team", [team])
    return team


def own_key(connection: Connection, access: Access) -> Json:
    """What a caller may know of itself: the grants that it was just authenticated with."""
    key = {"object": "key", "name": access.name, **_fields(access.grants or Grants(), Grants)}
    key["spend"] = _spend(connection, "key", [access.name or ""])[0]
    key["team_grants"] = access.team and _fields(access.team.grants, TeamGrants)
    return key


def _fields(grants: TeamGrants, kind: type[TeamGrants]) -> Json:
    """Only the fields of `kind`, since a key in the config also has its secret."""
    return grants.model_dump(mode="json", include=set(kind.model_fields))


@cache
def _defaults(kind: type[TeamGrants]) -> Json:
    return _fields(kind(), kind)


def _heading(kind: str, name: str, created_at: float | None) -> Json:
    source = "config" if created_at is None else "store"
    return {"object": kind, "id": name, "name": name, "source": source, "created_at": created_at}


def _config_key(name: str, grants: Grants) -> Json:
    life = {"state": "expired" if grants.expired else "active", "revoked_at": None, "grace_until": None}
    return _heading("key", name, None) | life | _fields(grants, Grants)


def _stored_key(row: AnyRow) -> Json:
    grace_until = row.old_until if row.old_until and row.old_until > time.time() else None
    life = {"state": _state(row), "revoked_at": row.revoked_at, "grace_until": grace_until}
    stored: Json = orjson.loads(row.grants)
    return _heading("key", row.name, row.created_at) | life | _defaults(Grants) | stored


def _state(row: AnyRow) -> State:
    if row.revoked_at is not None:
        return "revoked"
    try:
        return "expired" if Grants.model_validate_json(row.grants).expired else "active"
    except ValidationError:  # A later version wrote these grants.
        return "unreadable"


def _config_team(name: str, grants: TeamGrants) -> Json:
    return _heading("team", name, None) | _fields(grants, TeamGrants)


def _stored_team(row: AnyRow) -> Json:
    stored: Json = orjson.loads(row.grants)
    return _heading("team", row.name, row.created_at) | _defaults(TeamGrants) | stored


def _add_spend(connection: Connection, kind: str, entries: list[Json]) -> None:
    for entry, spend in zip(
        entries, _spend(connection, kind, [each["name"] for each in entries]), strict=True
    ):
        entry["spend"] = spend


def _spend(connection: Connection, kind: str, names: list[str]) -> list[Json]:
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    day, month = int(today.timestamp()), int(today.replace(day=1).timestamp())
    found = store.reports.spending(connection, kind, names, day, month)
    return [found.get(name, {"day": 0.0, "month": 0.0}) for name in names]
