"""A journal for each caller. The gateway says who is calling, so a model can't reach anyone else's."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from gateway import ToolContext, tool

DATABASE = Path(__file__).with_name("journal.db")


@tool(serial=True)
def write_journal(entry: str, context: ToolContext) -> str:
    """Add an entry to the user's journal."""
    with _database() as db:
        db.execute("INSERT INTO entries VALUES (?, ?, ?)", (*_owner(context), entry))
    return "Saved."


@tool
def read_journal(context: ToolContext) -> list[str]:
    """The user's latest 50 journal entries, newest first."""
    with _database() as db:
        query = "SELECT entry FROM entries WHERE key = ? AND user = ? ORDER BY rowid DESC LIMIT 50"
        return [entry for (entry,) in db.execute(query, _owner(context))]


def _owner(context: ToolContext) -> tuple[str, str]:
    # The user's name is whatever the client sent, so it is only ever a bound value, never part of a path or
    # a query. Two keys may each have an "alice".
    if not context.user:
        raise ValueError("this request names no end user, so there is no journal")
    return context.key or "", context.user


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(DATABASE)) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT, user TEXT, entry TEXT)")
        yield db
