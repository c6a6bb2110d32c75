from argparse import Namespace
from pathlib import Path

from gateway.accounts.admin import changes, directory
from gateway.accounts.admin.inputs import NewTeam, Page
from gateway.cli.admin import Admin, given, patch, print_json, spend, summary
from gateway.cli.table import print_table
from gateway.config.grants import TeamGrants
from translators.items import Json

_DONE = {"create": "Made", "update": "Changed", "delete": "Deleted"}


def run(args: Namespace, file: Path | None) -> None:
    reply = _perform(args, Admin(file))
    if args.json or args.action == "show":
        print_json(reply)
    elif args.action == "list":
        rows = [
            (each["name"], each["source"], *spend(each), summary(each, TeamGrants)) for each in reply["data"]
        ]
        print_table(("name", "from", "day_usd", "month_usd", "grants"), rows)
    else:
        print(f"{_DONE[args.action]} '{args.name}'. Running gateways follow within two seconds.")


def _perform(args: Namespace, admin: Admin) -> Json:
    match args.action:
        case "create":
            return admin.change(changes.create_team, given(args, NewTeam))
        case "list":
            return admin.read_all(directory.list_teams, Page, args)
        case "show":
            return admin.read(directory.get_team, admin.config, args.name)
        case "update":
            return admin.change(changes.update_team, args.name, patch(args, TeamGrants))
        case _:
            return admin.change(changes.delete_team, args.name)
