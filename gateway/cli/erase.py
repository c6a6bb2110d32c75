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
    counts, upstream_ids = _erase_stored(database, args) if database.exists else ({}, [])
    cached = erase_from_redis(config.redis.get_secret_value(), args.key, args.dry_run) if config.redis else 0
    if cached:
        counts["cached replies, of all the key's end users"] = cached
    if not database.exists:
        print(f"Nothing is stored: there is no {database.file}.")
    if counts:
        print("Would erase:" if args.dry_run else "Erased:")
        print("\n".join(f"  {count:>7}  {what}" for what, count in counts.items()))
    if upstream_ids:
        print("Providers still hold these responses. Delete them there:")
        print("\n".join(f"  {upstream_id}" for upstream_id in upstream_ids))
    if cached is None:
        raise SystemExit("Redis did not answer, and may still hold cached replies. Run this again.")


def _erase_stored(database: Database, args: Namespace) -> tuple[dict[str, int], list[str]]:
    """Returns how much of each kind was erased, and the ids of the responses that providers still hold."""
    erased = database.run(not args.dry_run, cleanup.erase, args.key, args.user, args.dry_run)
    if not args.dry_run:
        database.run(True, keys.announce_erasure)
        while database.run(True, files.sweep):
            time.sleep(SWEEP_PAUSE)
        database.run(False, cleanup.scrub)
    return {**erased.rows, "end users' names in the usage ledger": erased.anonymised}, erased.upstream_ids
