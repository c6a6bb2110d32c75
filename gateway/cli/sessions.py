from argparse import Namespace
from pathlib import Path

from gateway.accounts.admin import sessions
from gateway.accounts.admin.inputs import SessionQuery, SessionsQuery, parse
from gateway.cli.admin import Admin, cell, given, print_json, print_next_page, when
from gateway.cli.table import print_table
from translators.items import Json

_FIELDS = ("id", "key", "turns", "compactions", "target_changes")


def run(args: Namespace, file: Path | None) -> None:
    admin = Admin(file)
    if args.id is not None:
        print_json(admin.read(sessions.get_session, args.id, parse(SessionQuery, given(args, SessionQuery))))
        return
    page = admin.read(sessions.list_sessions, parse(SessionsQuery, given(args, SessionsQuery)))
    if args.json:
        print_json(page)
    else:
        print_table(("last", *_FIELDS, "cache_hits", "cost_usd"), [_row(each) for each in page["data"]], 3)
        print_next_page(page)


def _row(session: Json) -> list[str]:
    rate = session["cache_hit_rate"]
    hits = "" if rate is None else f"{rate:.0%}"
    cost = "" if session["unpriced"] and not session["cost"] else f"{session['cost']:.6f}"
    return [when(session["last_at"]), *(cell(session[name]) for name in _FIELDS), hits, cost]
