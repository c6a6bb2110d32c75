import time
from argparse import Namespace
from pathlib import Path

from gateway.config.load import load
from gateway.store import cleanup, files
from gateway.store.database import Database
from gateway.store.file_streams import SWEEP_PAUSE


def run(args: Namespace, file: Path | None) -> None:
    database = Database(load(file).config)
    if not database.exists:
        print(f"Nothing is stored: there is no {database.file}.")
        return
    erased = database.run(not args.dry_run, cleanup.erase, args.key, args.user, args.dry_run)
    if not args.dry_run:
        while database.run(True, files.sweep):
            time.sleep(SWEEP_PAUSE)
        database.run(False, cleanup.scrub)
    print("Would erase:" if args.dry_run else "Erased:")
    for table, count in erased.rows.items():
        print(f"  {count:>7}  {table}")
    print(f"  {erased.anonymised:>7}  end users' names in the usage ledger")
    if erased.upstream_ids:
        print("Providers still hold these responses and batches. Delete them there:")
        print("\n".join(f"  {upstream_id}" for upstream_id in erased.upstream_ids))
