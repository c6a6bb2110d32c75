from argparse import Namespace
from pathlib import Path

from gateway.accounts.admin import history
from gateway.accounts.admin.inputs import AuditQuery, parse
from gateway.cli.admin import Admin, cell, given, print_json, print_next_page, when
from gateway.cli.table import print_table
from translators.items import Json

_FIELDS = ("actor", "via", "action", "name")


def run(args: Namespace, file: Path | None) -> None:
    page = Admin(file).read(history.list_audit, parse(AuditQuery, given(args, AuditQuery)))
    if args.json:
        print_json(page)
        return
    rows = [
        (when(each["time"]), *(cell(each[name]) for name in _FIELDS), _change(each)) for each in page["data"]
    ]
    print_table(("time", *_FIELDS, "change"), rows)
    print_next_page(page)


def _change(record: Json) -> str:
    before, after = record["before"] or {}, record["after"]
    if after is None:
        return ""
    changed = [name for name in before | after if before.get(name) != after.get(name)]
    return " ".join(f"{name}={cell(after.get(name, 'unset'))}" for name in changed)
