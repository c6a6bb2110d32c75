"""Time the console's requests on a large store, and the turns that run meanwhile: `make bench-console`."""

import argparse
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import httpx
from sqlalchemy import Connection

from bench.cue import Cue
from bench.history import fill
from bench.loads import MODEL
from bench.processes import CACHE, ROOT, running
from bench.rig import KEY, start_turngate
from gateway.cli.table import print_table
from gateway.config.load import build
from gateway.store.database import Database

_LIMIT = 1.0  # Seconds.
_TRIES = 3


def _paths(now: int) -> list[str]:
    day, month = now - 86400, now - 30 * 86400
    filters = ("key", "team", "end_user", "tag", "model")
    return [
        "turns?limit=50",
        *(f"turns?limit=50&{name}=rare" for name in filters),
        "turns?limit=50&target=first/rare",
        "turns?limit=50&session=session-0",
        "turns?limit=50&outcome=stalled",
        "turns?limit=50&key=key-1&tag=tag-1",
        "turns?limit=50&key=key-1&team=team-2",
        "turns?limit=50&after=req_100",
        "turns?limit=50&before=req_100",
        "turns/resp_req_100",
        f"usage?since={day}&group_by=hour,key,model",
        f"usage?since={day}&group_by=end_user,target",
        "usage?group_by=day,key,model",
        f"usage?since={month}&until={now}&group_by=team,tag",
        "usage?group_by=day,target&tag=rare",
        "usage?group_by=day&end_user=rare",
        "usage?group_by=end_user&order=cost&limit=200",
        "usage?group_by=end_user,model&order=cost&limit=200",
        "usage?group_by=end_user,tag&order=cost&limit=200",
        "targets",
        f"targets?since={month}",
        "sessions",
        "sessions?order=cost",
        "sessions?key=rare",
        "sessions/session-0",
        "keys",
    ]


def _turn(client: httpx.Client) -> httpx.Response:
    """It is stored before it is answered, so it would feel a busy store."""
    return client.post("/v1/responses", json={"model": MODEL, "input": str(Cue())}).raise_for_status()


@contextmanager
def _turns_meanwhile(client: httpx.Client) -> Iterator[list[float]]:
    seconds: list[float] = []
    done = threading.Event()

    def run() -> None:
        while not done.wait(0.02):
            seconds.append(_turn(client).elapsed.total_seconds())

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield seconds
    finally:
        done.set()
        thread.join()


def _vacuum(connection: Connection) -> None:
    """Autovacuum would have done this over the month."""
    if connection.dialect.name == "postgresql":
        with connection.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as outside:
            outside.exec_driver_sql("VACUUM ANALYZE")


def _measure(client: httpx.Client) -> bool:
    with _turns_meanwhile(client) as alone:
        time.sleep(3)
    with _turns_meanwhile(client) as beside:
        seconds = {
            path: median(
                client.get(f"/admin/{path}").raise_for_status().elapsed.total_seconds() for _ in range(_TRIES)
            )
            for path in _paths(int(time.time()))
        }
    print_table(("GET /admin/", "ms"), [(path, round(each * 1000)) for path, each in seconds.items()], 1)
    rows = [
        (
            name,
            *(
                f"{each * 1000:.1f}"
                for each in (median(turns), quantiles(turns, n=100, method="inclusive")[98], max(turns))
            ),
        )
        for name, turns in (("alone", alone), ("beside those", beside))
    ]
    print()
    print_table(("A turn, in ms", "median", "p99", "slowest"), rows, 1)
    return max(seconds.values()) < _LIMIT


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.console", description=__doc__)
    parser.add_argument("--turns", type=int, default=1_000_000, help="default: a million")
    parser.add_argument("--store", default="sqlite:///turngate.db", help="an empty one; default: a new file")
    args = parser.parse_args()
    CACHE.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="console-", dir=CACHE)))
        command, env = [sys.executable, "-m", "bench.provider"], {"PYTHONPATH": str(ROOT)}
        provider = stack.enter_context(running("Provider", lambda port: [*command, port], folder, env))
        keys = {f"key-{n}": {"secret": f"{KEY}-{n}"} for n in range(50)}
        config: dict[str, object] = {
            "providers": {"anthropic": {"base_url": provider.origin, "api_key": "unused"}},
            "models": {MODEL: {"targets": [f"anthropic/{MODEL}"]}},
            "keys": keys | {"bench": {"secret": KEY, "admin": True}},
        }

        @contextmanager
        def gateway(store: str) -> Iterator[httpx.Client]:
            headers = {"authorization": f"Bearer {KEY}"}
            with (
                start_turngate(config | {"store": store}, folder) as server,
                httpx.Client(base_url=server.origin, headers=headers, timeout=30, trust_env=False) as client,
            ):
                yield client

        with gateway("sqlite:///sample.db") as client:
            real = client.get(f"/admin/turns/{_turn(client).headers['x-request-id']}").json()
        with closing(Database(build({"store": args.store}, folder, {}).config)) as database:
            database.run(True, fill, real, args.turns)
            database.run(False, _vacuum)
        with gateway(args.store) as client:
            if not _measure(client):
                sys.exit(f"A request took over {_LIMIT:g} s.")


if __name__ == "__main__":
    main()
