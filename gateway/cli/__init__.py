"""The `turngate` command. Each subcommand is a module here, imported only when it is run."""

import argparse
import sys
from importlib import import_module
from importlib.metadata import version

from gateway.config.load import find
from gateway.config.mistakes import ConfigError
from translators.errors import Failure


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="turngate", description="An OpenAI-compatible gateway that owns the whole turn."
    )
    root.add_argument("--version", action="version", version=f"turngate {version('turngate')}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, about: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=about, description=about)
        sub.add_argument("--config", metavar="FILE", help="default: turngate.yaml, if there is one")
        return sub

    serve = command("serve", "Run the gateway.")
    serve.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1")
    serve.add_argument("--port", type=int, default=4000, help="default: 4000")
    serve.add_argument("--workers", type=int, default=1, metavar="N", help="processes; default: 1")
    serve.add_argument("--no-auth", action="store_true", help="listen beyond loopback without keys")

    translate = command("translate", "Print the native request and the warnings, without sending it.")
    translate.add_argument(
        "request", help="a Chat Completions or Responses request as JSON; - reads standard input"
    )
    translate.add_argument("--model", help="default: the request's")

    erase = command("erase", "Remove everything that is stored for a key, or for one of its end users.")
    erase.add_argument("--key", required=True, help="the key's name; '' on a gateway without keys")
    erase.add_argument("--user", help="only this end user")
    erase.add_argument("--dry-run", action="store_true", help="count, and remove nothing")
    return root


def main(argv: list[str] | None = None) -> None:
    args = parser().parse_args(argv)
    file = find(args.config)
    try:
        import_module(f"gateway.cli.{args.command.replace('-', '_')}").run(args, file)
    except ConfigError as error:
        print(
            "\n".join(f"turngate: {file or 'config'}: {line}" for line in str(error).splitlines()),
            file=sys.stderr,
        )
        sys.exit(2)
    except Failure as failure:
        sys.exit(f"turngate: {failure.message}")
    except KeyboardInterrupt:
        sys.exit(130)
