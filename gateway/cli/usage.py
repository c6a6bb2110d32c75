from argparse import Namespace
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

from gateway.cli.table import print_csv, print_table
from gateway.config.load import load
from gateway.store import reports
from gateway.store.database import Database
from gateway.store.tables import COUNTS
from translators.items import Json

_HEAD = ("day", "key", "model", *COUNTS[:-2], "estimated_turns", "unpriced_turns", "cost_usd")


def run(args: Namespace, file: Path | None) -> None:
    database = Database(load(file).config)
    until = args.until or datetime.now(UTC).date()
    span = (_start(args.since or until - timedelta(days=29)), _start(until) + 86400)
    found = database.run(False, reports.usage_sums, *span, 86400, args.key) if database.exists else []
    rows = []
    for row in found:
        day = datetime.fromtimestamp(row["start"], UTC).date()
        rows.append((day, row["key"], row["model"], *(row[name] for name in COUNTS), _cost(row, args.csv)))
    if args.csv:
        print_csv(_HEAD, rows, texts=3)
    else:
        print_table(_HEAD, rows, numbers_from=3)


def _start(day: date) -> float:
    return datetime.combine(day, time(), UTC).timestamp()


def _cost(row: Json, plain: bool) -> str:
    if row["unpriced"] and not row["cost"]:
        return "" if plain else "unknown"
    return f"{row['cost']:.9f}" if plain else f"{row['cost']:.6f}{'+' if row['unpriced'] else ''}"
