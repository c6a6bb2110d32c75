from argparse import Namespace
from pathlib import Path

from gateway.accounts.admin import history
from gateway.accounts.admin.inputs import TurnQuery, parse
from gateway.cli.admin import Admin, cell, given, print_json, print_next_page, when
from gateway.cli.table import print_table
from translators.items import Json

_FIELDS = ("request_id", "key", "user", "model", "target", "outcome")


def run(args: Namespace, file: Path | None) -> None:
    admin = Admin(file)
    if args.id is not None:
        print_json(admin.read(history.find_turn, args.id, admin.config.telemetry.bodies))
        return
    page = admin.read(history.list_turns, parse(TurnQuery, given(args, TurnQuery)))
    if args.json:
        print_json(page)
    else:
        print_table(("time", *_FIELDS, "error"), [_row(each) for each in page["data"]])
        print_next_page(page)


def _row(record: Json) -> list[str]:
    error = record["error"] and record["error"]["code"]
    return [when(record["time"]), *(cell(record.get(name)) for name in _FIELDS), cell(error)]
