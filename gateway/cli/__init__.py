"""The `turngate` command. Each subcommand is a module here, imported only when it is run."""

import argparse
import gc
import sys
from importlib import import_module
from importlib.metadata import version
from typing import Any

from gateway.cli.hangup import hold_hangups

# Imports and turns make little garbage, and a few agents' requests in flight hold over 10,000 objects.
gc.set_threshold(50_000)
# Where rich is installed, httpx would import it for its own command line. That costs 5 MB of idle memory.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]


def parser(serving: bool = False) -> argparse.ArgumentParser:
    """`serve` does without the version and the admin commands, which are slow to load."""
    root = argparse.ArgumentParser(
        prog="turngate", description="An OpenAI-compatible gateway that owns the whole turn."
    )
    if not serving:
        root.add_argument("--version", action="version", version=f"turngate {version('turngate')}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, about: str, among: Any = commands) -> argparse.ArgumentParser:
        sub: argparse.ArgumentParser = among.add_parser(name, help=about, description=about)
        sub.add_argument(
            "--config",
            metavar="FILE",
            default=argparse.SUPPRESS,
            help="default: turngate.yaml, if there is one",
        )
        return sub

    serve = command("serve", "Run the gateway.")
    serve.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1")
    serve.add_argument("--port", type=int, default=4000, help="default: 4000")
    serve.add_argument("--workers", type=int, default=1, metavar="N", help="processes; default: 1")
    serve.add_argument(
        "--no-auth",
        action="store_true",
        help="serve without keys beyond loopback, or while the store is down at start",
    )

    command("check", "Validate the config, and try each provider, tool server and the store.")
    about = "Write a config from a LiteLLM proxy's, and list what could not be carried."
    importer = commands.add_parser("import-litellm", help=about, description=about)
    importer.add_argument("source", help="LiteLLM's config.yaml")
    importer.add_argument(
        "-o", "--output", default="turngate.yaml", help="default: turngate.yaml; - prints it"
    )

    translate = command("translate", "Print the native request and the warnings, without sending it.")
    translate.add_argument("request", help="a request as JSON; - reads standard input")
    translate.add_argument(
        "--surface",
        choices=("chat", "responses", "messages"),
        help="default: chat if the request has messages, and else responses",
    )
    translate.add_argument("--model", help="default: the request's")

    erase = command("erase", "Remove everything that is stored for a key, or for one of its end users.")
    erase.add_argument("--key", required=True, help="the key's name; '' on a gateway without keys")
    erase.add_argument("--user", help="only this end user")
    erase.add_argument("--dry-run", action="store_true", help="count, and remove nothing")

    if not serving:
        from gateway.cli.admin_arguments import add_admin_commands

        add_admin_commands(command)
    about = "Have a running gateway reload its config. TURNGATE_KEY must hold a key with `manage`."
    reload = commands.add_parser("reload", help=about, description=about)
    reload.add_argument("address", help="the gateway's, such as http://127.0.0.1:4000")
    return root


def _import_server() -> None:
    from gateway.providers.default_trust import import_aiohttp

    gc.disable()  # Nearly all that the imports make lives as long as the process.
    try:
        import_aiohttp()
        import_module("gateway.cli.serve")
        gc.freeze()
    finally:
        gc.enable()


def main(argv: list[str] | None = None) -> None:
    if serving := (argv or sys.argv[1:])[:1] == ["serve"]:
        hold_hangups()  # The imports below take long enough for a signal to come.
        _import_server()
    from gateway.config.errors import ConfigError
    from gateway.config.load import find
    from translators.errors import Failure

    args = parser(serving).parse_args(argv)
    file = find(getattr(args, "config", None))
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
