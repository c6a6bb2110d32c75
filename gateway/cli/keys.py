import sys
from argparse import Namespace
from datetime import UTC, datetime
from pathlib import Path

from gateway.accounts.admin import changes, directory
from gateway.accounts.admin.inputs import KeyQuery, NewKey, Rotation
from gateway.cli.admin import Admin, given, patch, print_json, summary
from gateway.cli.table import print_table
from gateway.config.grants import Grants
from translators.items import Json


def run(args: Namespace, file: Path | None) -> None:
    reply = _perform(args, Admin(file))
    if args.json or args.action == "show":
        print_json(reply)
    elif args.action == "list":
        rows = [(key["name"], key["source"], _state(key), summary(key, Grants)) for key in reply["data"]]
        print_table(("name", "from", "state", "grants"), rows)
    elif args.action == "revoke":
        print(f"Revoked '{args.name}'. Running gateways refuse it within two seconds.")
    elif args.action == "update":
        print(f"Changed '{args.name}'. Running gateways follow within two seconds.")
    else:
        note = f"The key '{args.name}' is below. Only its hash is kept, so it can't be shown again."
        print(note, file=sys.stderr)
        print(reply["secret"])


def _perform(args: Namespace, admin: Admin) -> Json:
    match args.action:
        case "create":
            return admin.change(changes.create_key, given(args, NewKey))
        case "list":
            return admin.read_all(directory.list_keys, KeyQuery, args)
        case "show":
            return admin.read(directory.get_key, admin.config, args.name)
        case "update":
            return admin.change(changes.update_key, args.name, patch(args, Grants))
        case "rotate":
            return admin.change(changes.rotate_key, args.name, given(args, Rotation))
        case _:
            return admin.change(changes.revoke_key, args.name)


def _state(key: Json) -> str:
    if key["revoked_at"] is None:
        return str(key["state"])
    return f"revoked {datetime.fromtimestamp(key['revoked_at'], UTC).date()}"
