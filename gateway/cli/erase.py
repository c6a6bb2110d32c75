import time
from argparse import Namespace
from pathlib import Path

from gateway.config.load import load
from gateway.runtime.response_cache import erase_from_redis
from gateway.store import cleanup, files, keys
from gateway.store.database import Database
from gateway.store.file_streams import SWEEP_PAUSE


def run(args: Namespace, file: Path | None) -> None:
    config = load(file).config
    database = Database(config)
    upstream_ids = _erase_stored(database, args)
    cached = erase_from_redis(config.redis.get_secret_value(), args.key, args.dry_run) if config.redis else 0
    if cached:
        heading = "" if database.exists else f"{_heading(args)}\n"
        print(f"{heading}  {cached:>7}  cached replies, of all the key's end users")
    if upstream_ids:
        print("Providers still hold these responses. Delete them there:")
        print("\n".join(f"  {upstream_id}" for upstream_id in upstream_ids))
    if cached is None:
        raise SystemExit("Redis did not answer, and may still hold cached replies. Run this again.")


def _heading(args: Namespace) -> str:
    return "Would erase:" if args.dry_run else "Erased:"


def _erase_stored(database: Database, args: Namespace) -> list[str]:
    """Returns the ids of the responses that providers still hold."""
    if not database.exists:
        print(f"Nothing is stored: there is no {database.file}.")
        return []
    erased = database.run(not args.dry_run, cleanup.erase, args.key, args.user, args.dry_run)
    if not args.dry_run:
        database.run(True, keys.announce_erasure)
        while database.run(True, files.sweep):
            time.sleep(SWEEP_PAUSE)
        database.run(False, cleanup.scrub)
    print(_heading(args))
    for table, count in erased.rows.items():
        print(f"  {count:>7}  {table}")
    print(f"  {erased.anonymised:>7}  end users' names in the usage ledger")
    return erased.upstream_ids
