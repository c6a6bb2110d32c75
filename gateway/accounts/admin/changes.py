"""Change keys and teams. Each change writes its audit record in its own transaction."""

from __future__ import annotations

import secrets
from typing import TYPE_CHECKING

import orjson

from gateway import store
from gateway.accounts.admin import directory
from gateway.accounts.admin.audit import Author, audit
from gateway.accounts.admin.inputs import NAME, NewKey, NewTeam, Rotation, parse
from gateway.config.errors import ConfigError, suggest
from gateway.config.grants import Grants, TeamGrants, hash_secret
from gateway.config.references import check_grants
from gateway.config.schema import Config
from translators.errors import Failure
from translators.items import Json

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from gateway.store.sql import AnyRow


def create_key(connection: Connection, config: Config, author: Author, body: Json) -> Json:
    name, secret = parse(NewKey, body).name, _new_secret()
    store.keys.begin_change(connection)
    grants = _merge(connection, config, Grants, {}, _without_name(body))
    digest = hash_secret(secret.encode())
    if name in config.keys or not store.keys.create(connection, name, digest, orjson.dumps(grants)):
        message = f"The name '{name}' is taken. A revoked key keeps its name, and so its data."
        raise Failure(409, "name_taken", message, "name")
    audit(connection, author, "key.create", name, after=grants)
    return directory.get_key(connection, config, name) | {"secret": secret}


def update_key(connection: Connection, config: Config, author: Author, name: str, body: Json) -> Json:
    before = orjson.loads(_lock_key(connection, config, name).grants)
    after = _merge(connection, config, Grants, before, body)
    store.keys.set_grants(connection, name, orjson.dumps(after))
    audit(connection, author, "key.update", name, before, after)
    return directory.get_key(connection, config, name)


def rotate_key(connection: Connection, config: Config, author: Author, name: str, body: Json) -> Json:
    grace, secret = parse(Rotation, body).grace, _new_secret()
    _lock_key(connection, config, name)
    store.keys.rotate(connection, name, hash_secret(secret.encode()), grace)
    audit(connection, author, "key.rotate", name, after={"grace": grace})
    return directory.get_key(connection, config, name) | {"secret": secret}


def revoke_key(connection: Connection, config: Config, author: Author, name: str) -> Json:
    before = orjson.loads(_lock_key(connection, config, name).grants)
    store.keys.revoke(connection, name)
    audit(connection, author, "key.revoke", name, before)
    return directory.get_key(connection, config, name)


def create_team(connection: Connection, config: Config, author: Author, body: Json) -> Json:
    name = parse(NewTeam, body).name
    store.keys.begin_change(connection)
    grants = _merge(connection, config, TeamGrants, {}, _without_name(body))
    if name in config.teams or not store.teams.create(connection, name, orjson.dumps(grants)):
        raise Failure(409, "name_taken", f"The name '{name}' is taken.", "name")
    audit(connection, author, "team.create", name, after=grants)
    return directory.get_team(connection, config, name)


def update_team(connection: Connection, config: Config, author: Author, name: str, body: Json) -> Json:
    before = orjson.loads(_lock_team(connection, config, name).grants)
    after = _merge(connection, config, TeamGrants, before, body)
    store.teams.set_grants(connection, name, orjson.dumps(after))
    audit(connection, author, "team.update", name, before, after)
    return directory.get_team(connection, config, name)


def delete_team(connection: Connection, config: Config, author: Author, name: str) -> Json:
    before = orjson.loads(_lock_team(connection, config, name).grants)
    keys = directory.all_keys(connection, config)
    if members := [key["name"] for key in keys if key["team"] == name and key["state"] == "active"]:
        names = ", ".join(members[:10]) + (f" and {len(members) - 10} more" if members[10:] else "")
        raise Failure(409, "team_in_use", f"The team '{name}' has active keys: {names}. Move or revoke them.")
    store.teams.remove(connection, name)
    audit(connection, author, "team.delete", name, before)
    return {"object": "team", "id": name, "name": name, "deleted": True}


def _new_secret() -> str:
    return f"tg-{secrets.token_urlsafe(32)}"


def _without_name(body: Json) -> Json:
    return {field: value for field, value in body.items() if field != "name"}


def _lock_key(connection: Connection, config: Config, name: str) -> AnyRow:
    if name in config.keys:
        raise _read_only(name)
    store.keys.begin_change(connection)
    row = store.keys.get(connection, name) if NAME.fullmatch(name) else None
    if row is None:
        raise Failure(404, "key_not_found", f"There is no active key named '{name[:100]}'.")
    if row.revoked_at is not None:
        raise Failure(409, "key_revoked", f"There is no active key named '{name}': it has been revoked.")
    return row


def _lock_team(connection: Connection, config: Config, name: str) -> AnyRow:
    if name in config.teams:
        raise _read_only(name)
    store.keys.begin_change(connection)
    row = store.teams.get(connection, name) if NAME.fullmatch(name) else None
    if row is None:
        raise Failure(404, "team_not_found", f"There is no team named '{name[:100]}'.")
    return row


def _read_only(name: str) -> Failure:
    return Failure(409, "read_only", f"'{name}' is in the config. Change it there, and reload.")


def _merge(connection: Connection, config: Config, kind: type[TeamGrants], before: Json, sent: Json) -> Json:
    """The grants to store. A field that is null goes back to its default."""
    known = {*kind.model_fields, *before}
    given = {field: value for field, value in sent.items() if value is not None or field not in known}
    # Only what is sent is checked, so that a key can be narrowed though a name in it has left the config.
    grants = parse(kind, given)
    _check_names(connection, config, grants)
    written = grants.model_dump(mode="json", exclude_defaults=True)
    if "expires_at" in written:  # A time is shown in the form in which it was sent.
        written["expires_at"] = given["expires_at"]
    return {field: value for field, value in before.items() if field not in sent} | written


def _check_names(connection: Connection, config: Config, grants: TeamGrants) -> None:
    try:
        check_grants(grants, config)
    except ConfigError as error:
        raise Failure(400, "invalid_value", str(error)[:1000], str(error).partition(":")[0]) from None
    if isinstance(grants, Grants) and grants.team is not None:
        teams = {*config.teams, *(row.name for row in store.teams.list_all(connection))}
        if grants.team not in teams:
            team = grants.team[:100]
            message = f"team: unknown team '{team}'; {suggest(team, teams)}"
            raise Failure(400, "invalid_value", message[:1000], "team")
