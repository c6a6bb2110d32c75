from argparse import Namespace
from pathlib import Path

from gateway.accounts.admin import targets
from gateway.accounts.admin.inputs import Span, parse
from gateway.cli.admin import Admin, cell, given, print_json, when
from gateway.cli.table import print_table

_FIELDS = ("target", "state", "attempts", "failed", "abandoned", "first_output_p50", "first_output_p95")


def run(args: Namespace, file: Path | None) -> None:
    admin = Admin(file)
    report = admin.read(targets.report, admin.config, parse(Span, given(args, Span)), {})
    if args.json:
        print_json(report)
        return
    print_table(_FIELDS, [[cell(each[name]) for name in _FIELDS] for each in report["data"]], 2)
    if moves := report["fallbacks"]:
        print()
        rows = [(each["source"], each["destination"], when(each["last_at"]), each["count"]) for each in moves]
        print_table(("fell back from", "to", "last", "times"), rows, 3)
