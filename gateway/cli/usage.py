from argparse import Namespace
from pathlib import Path

from gateway.accounts.admin import usage
from gateway.accounts.admin.inputs import UsageQuery, parse
from gateway.cli.admin import Admin, cell, given, print_json
from gateway.cli.table import print_table
from translators.items import Json


def run(args: Namespace, file: Path | None) -> None:
    query = parse(UsageQuery, given(args, UsageQuery))
    report, by = Admin(file).read(usage.report, query), query.group_by
    if args.json:
        print_json(report)
    elif args.csv:
        print(usage.as_csv(report["data"], by), end="")
    else:
        rows = [(*(cell(row[name]) for name in by), *usage.counts(row), _cost(row)) for row in report["data"]]
        print_table(usage.headings(by), rows, numbers_from=len(by))


def _cost(row: Json) -> str:
    return "unknown" if usage.cost_is_unknown(row) else f"{row['cost']:.6f}{'+' if row['unpriced'] else ''}"
