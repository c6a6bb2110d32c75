"""The arguments of the commands that mirror the admin API. Their flags come from the API's own models."""

from argparse import ArgumentParser
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from gateway.accounts.admin.inputs import (
    AuditQuery,
    KeyQuery,
    Rotation,
    SessionsQuery,
    Span,
    TurnQuery,
    UsageQuery,
)
from gateway.config.grants import Grants, TeamGrants

AddCommand = Callable[..., ArgumentParser]
_OTHER_FLAGS = {"group_by": "--by", "end_user": "--user"}


def add_admin_commands(command: AddCommand) -> None:
    usage = command("usage", "Print tokens and cost, by default for 30 days and by day, key and model.")
    _flags(usage, UsageQuery, skip=("format", "limit", "after"))
    formats = usage.add_mutually_exclusive_group()
    formats.add_argument("--csv", action="store_true", help="print CSV")
    _json_flag(formats)

    turns = command("turns", "List the records of requests, newest first, or print one.")
    turns.add_argument("id", nargs="?", help="an x-request-id, or a reply's id")
    _json_flag(_flags(turns, TurnQuery, skip=("request_id",)))
    sessions = command("sessions", "List conversations and coding agents' sessions, or print one.")
    sessions.add_argument("id", nargs="?", help="a session's, a conversation's, or a first response's")
    _json_flag(_flags(sessions, SessionsQuery))
    _json_flag(_flags(command("targets", "Print each target's errors, latency and fallbacks."), Span))
    _json_flag(_flags(command("audit", "List the changes to keys and teams, newest first."), AuditQuery))

    keys = _actions(command, "keys")
    _flags(keys("create", "Make a key and print its secret, once."), Grants)
    _flags(keys("list", "List the keys, without their secrets."), KeyQuery, skip=("limit", "after"))
    keys("show", "Print a key's grants and spend.")
    _changes(keys("update", "Change a key's grants."), Grants)
    _flags(keys("rotate", "Give a key a new secret, and print it, once."), Rotation)
    keys("revoke", "Stop a key from working.")

    teams = _actions(command, "teams")
    _flags(teams("create", "Make a team."), TeamGrants)
    teams("list", "List the teams.")
    teams("show", "Print a team's grants and spend.")
    _changes(teams("update", "Change a team's grants."), TeamGrants)
    teams("delete", "Delete a team that has no active keys.")


def _actions(command: AddCommand, things: str) -> AddCommand:
    parent = command(things, f"Manage the {things} that are kept in the store.")
    actions = parent.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, about: str) -> ArgumentParser:
        sub = command(name, about, actions)
        if name != "list":
            sub.add_argument("name")
        _json_flag(sub)
        return sub

    return action


def _flags(parser: ArgumentParser, model: type[BaseModel], skip: tuple[str, ...] = ()) -> ArgumentParser:
    for name, field in model.model_fields.items():
        if name in skip:
            continue
        kind = str(field.annotation)
        how: dict[str, Any] = {"action": "store_const", "const": True} if "bool" in kind else {}
        if "list" in kind:
            how = {"type": _names, "metavar": "A,B"}
        flags = filter(None, (f"--{name.replace('_', '-')}", _OTHER_FLAGS.get(name)))
        parser.add_argument(*flags, help=field.description, **how)
    return parser


def _changes(parser: ArgumentParser, model: type[BaseModel]) -> None:
    about = "Grants to reset to their defaults, such as daily-budget,admin."
    _flags(parser, model).add_argument("--unset", type=_names, default=[], metavar="A,B", help=about)


def _json_flag(parser: Any) -> None:
    parser.add_argument("--json", action="store_true", help="print what the admin API would reply")


def _names(names: str) -> list[str]:
    return list(filter(None, names.split(",")))
