import re
import secrets
import sys
import time
from argparse import Namespace
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from gateway.accounts.keys import MIN_INTERVAL
from gateway.cli.table import print_table
from gateway.config.errors import explain, suggest
from gateway.config.grants import Grants, hash_secret
from gateway.config.load import load
from gateway.config.schema import Config
from gateway.store import keys
from gateway.store.database import Database


def run(args: Namespace, file: Path | None) -> None:
    config = load(file).config
    {"create": _create, "list": _list, "revoke": _revoke}[args.action](args, config, Database(config))


def _create(args: Namespace, config: Config, database: Database) -> None:
    if not re.fullmatch(r"\w[\w.@-]{0,99}", args.name):
        sys.exit("turngate: a key's name is letters, digits and _ . @ -")
    given = {name: value for name in Grants.model_fields if (value := getattr(args, name)) is not None}
    try:
        grants = Grants.model_validate(given)
    except ValidationError as error:
        sys.exit(f"turngate: {explain(error)}")
    for label in grants.tools or ():
        if label not in config.tools and not config.mcp_urls and "*" not in label:
            sys.exit(f"turngate: unknown tool server '{label}'; {suggest(label, config.tools)}")
    secret = f"tg-{secrets.token_urlsafe(32)}"
    digest, stored = hash_secret(secret.encode()), grants.model_dump_json(exclude_defaults=True).encode()
    if args.name in config.keys or not database.run(True, keys.create, args.name, digest, stored):
        sys.exit(f"turngate: the name '{args.name}' is taken. A revoked key keeps its name, and so its data.")
    # A gateway rereads its keys at most this often, so after this wait the new key works at once.
    time.sleep(MIN_INTERVAL)
    print(
        f"The key '{args.name}' is below. Only its hash is kept, so it can't be shown again.", file=sys.stderr
    )
    print(secret)


def _list(args: Namespace, config: Config, database: Database) -> None:
    rows = [(name, "config", "active", _summary(key)) for name, key in config.keys.items()]
    for row in database.run(False, keys.list_all) if database.exists else ():
        state = "active"
        if row.revoked_at is not None:
            state = f"revoked {datetime.fromtimestamp(row.revoked_at, UTC).date()}"
        rows.append((row.name, "store", state, _summary(Grants.model_validate_json(row.grants))))
    print_table(("name", "from", "state", "grants"), rows)


def _summary(grants: Grants) -> str:
    given = grants.model_dump(include=set(Grants.model_fields), exclude_defaults=True)
    pairs = (f"{k}={','.join(v) if isinstance(v, list) else v}" for k, v in given.items())
    return " ".join(pairs) or "everything"


def _revoke(args: Namespace, config: Config, database: Database) -> None:
    if args.name in config.keys:
        sys.exit(f"turngate: '{args.name}' is in the config. Remove it there, and restart.")
    if not (database.exists and database.run(True, keys.revoke, args.name)):
        sys.exit(f"turngate: there is no active key named '{args.name}'")
    print(f"Revoked '{args.name}'. Running gateways refuse it within two seconds.")
