"""Run the operations of `gateway.accounts.admin` for a command, straight on the store."""

import getpass
import json
import sys
from argparse import Namespace
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from pydantic import BaseModel
from sqlalchemy import create_engine

from gateway.accounts.admin.audit import Author
from gateway.accounts.admin.inputs import MAX_PAGE, Page, parse
from gateway.accounts.admin.pages import listed
from gateway.config.load import load
from gateway.store.database import Database, Query
from gateway.store.tables import metadata
from translators.items import Json

P = ParamSpec("P")
T = TypeVar("T")


class Admin:
    def __init__(self, file: Path | None) -> None:
        self.config = load(file).config
        self._database = Database(self.config)

    def read(self, query: Query[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        if self._database.exists:
            return self._database.run(False, query, *args, **kwargs)
        # Reading must not leave a new file behind, so an empty store in memory stands in.
        empty = create_engine("sqlite://")
        try:
            with empty.begin() as connection:
                metadata.create_all(connection)
                return query(connection, *args, **kwargs)
        finally:
            empty.dispose()

    def read_all(self, query: Callable[..., Json], kind: type[Page], args: Namespace) -> Json:
        """Every page of keys or teams, as one."""
        found = listed([], True, None)
        while found["has_more"]:
            asked = parse(kind, given(args, kind) | {"limit": MAX_PAGE, "after": found["last_id"]})
            page = self.read(query, self.config, asked)
            found = page | {"data": found["data"] + page["data"]}
        return found

    def change(self, change: Callable[..., Json], *args: str | Json) -> Json:
        return self._database.run(True, change, self.config, Author(_login(), "cli"), *args)


def _login() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return None


def given(args: Namespace, model: type[BaseModel]) -> Json:
    """The model's fields that were given as flags."""
    return {name: value for name in model.model_fields if (value := getattr(args, name, None)) is not None}


def patch(args: Namespace, model: type[BaseModel]) -> Json:
    fields, unset = given(args, model), dict.fromkeys(name.replace("-", "_") for name in args.unset)
    if both := fields.keys() & unset.keys():
        sys.exit(f"turngate: {min(both)} can't be both set and unset")
    if not (fields or unset):
        sys.exit("turngate: give a grant to change, or --unset")
    return fields | unset


def print_json(reply: Json) -> None:
    print(json.dumps(reply, indent=2))


def print_next_page(page: Json) -> None:
    if page["has_more"]:
        print(f"There are more: add --after {page['last_id']}", file=sys.stderr)


def summary(account: Json, model: type[BaseModel]) -> str:
    """The grants of a key or a team that differ from the defaults."""
    defaults = model().model_dump()
    changed = {name: account[name] for name, default in defaults.items() if account[name] != default}
    return " ".join(f"{name}={cell(value)}" for name, value in changed.items()) or "everything"


def cell(value: Any) -> str:
    return ",".join(value) if isinstance(value, list) else "" if value is None else str(value)


def spend(account: Json) -> list[str]:
    return [f"{account['spend'][period]:.6f}" for period in ("day", "month")]


def when(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
