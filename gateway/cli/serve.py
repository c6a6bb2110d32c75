import gc
import logging
import math
import os
import socket
import sys
from argparse import Namespace
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson
import uvicorn
from uvicorn.supervisors import Multiprocess

from gateway import store
from gateway.accounts.admin.audit import Author
from gateway.api.auth import Exposure
from gateway.api.websocket.server import socket_options
from gateway.app import SETTLE_TIMEOUT, App
from gateway.cli.hangup import on_hangup
from gateway.config.load import Setup
from gateway.runtime import allocator
from gateway.runtime.reload.channel import Hub, SupervisorLink
from gateway.runtime.reload.coordinator import Coordinator
from gateway.runtime.reload.orders import Link
from gateway.runtime.reload.version import ConfigFiles
from gateway.store.database import Database, StoreFailure
from gateway.store.key_file import read_keys
from gateway.telemetry.metrics import MULTIPROCESS, disable_multiprocess
from gateway.telemetry.output import queue_standard_streams

_WORKER_ARGS = "TURNGATE_WORKER"


def run(args: Namespace, file: Path | None) -> None:
    if args.workers < 1 or not 0 <= args.port < 65536:
        sys.exit("turngate: --workers must be at least 1, and --port at most 65535")
    queue_standard_streams()
    files = ConfigFiles(file, args.port)
    first = files.read()
    first.install()
    setup, coordinator = first.setup, Coordinator(first, files.read)
    if _is_loopback(args.host):
        exposure = Exposure.OPEN_LOOPBACK if args.no_auth else Exposure.LOOPBACK
    else:
        exposure = Exposure.OPEN if args.no_auth else Exposure.KEYED
    stored = not setup.config.keys and _has_stored_keys(setup, required=exposure is Exposure.KEYED)
    if exposure is Exposure.KEYED and not (setup.config.keys or stored):
        sys.exit(
            f"turngate: anyone who can reach {args.host} could use it. Configure keys, or pass --no-auth."
        )
    disable_multiprocess()
    app, shutdown = _app(coordinator, exposure), setup.config.shutdown
    print(banner(setup, args.host, args.port, stored), file=sys.stderr, flush=True)
    options: dict[str, Any] = {
        "host": args.host,
        "port": args.port,
        "lifespan": "on",
        **socket_options(setup.config),
        "log_config": None,  # A worker's handlers would be made before its streams are queued.
        "log_level": "warning",
        "access_log": False,
        "proxy_headers": False,
        "server_header": False,
        "backlog": 4096,
        "timeout_keep_alive": 75,  # This outlasts a load balancer's, so that the balancer closes first.
        "timeout_worker_healthcheck": 30,  # With less, workers that start slowly are killed in a loop.
        "timeout_lame_duck": shutdown.delay,
        "timeout_graceful_shutdown": math.ceil(shutdown.drain)
        + SETTLE_TIMEOUT,  # Our timer ends turns first.
    }
    on_hangup(partial(coordinator.reload, Author(None, "signal")))
    if args.workers == 1:
        uvicorn.run(app, workers=1, **options)
        return
    os.environ[_WORKER_ARGS] = orjson.dumps([Hub(coordinator).address, exposure]).decode()
    os.environ.update(allocator.WORKER_VARIABLES)
    for name in first.variables:  # Each worker gets the current ones with its version.
        os.environ.pop(name, None)
    with TemporaryDirectory(prefix="turngate-metrics-") as os.environ[MULTIPROCESS]:
        config = uvicorn.Config(f"{__name__}:worker", factory=True, workers=args.workers, **options)
        _Supervisor(config, [config.bind_socket()]).run()


class _Supervisor(Multiprocess):
    def terminate_all(self) -> None:
        """While this process holds the port, new clients would wait out the drain in its backlog."""
        super().terminate_all()
        for listener in self.sockets:
            listener.close()


def worker() -> App:
    """A worker starts from the supervisor's version, since the files may be newer, or broken."""
    queue_standard_streams()
    address, exposure = orjson.loads(os.environ[_WORKER_ARGS])
    link = SupervisorLink(address)
    link.version.install()
    return _app(link, Exposure.KEYED if link.version.keyed else Exposure(exposure))


def _app(link: Link, exposure: Exposure) -> App:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    _allow_more_sockets()
    allocator.tune()
    # What is loaded by now is never freed, so the collector need not scan it. A reload frees what follows.
    gc.freeze()
    return App(link.version.setup, exposure, link=link)


def _allow_more_sockets() -> None:
    """Each stream takes two, and the usual soft limit is 1,024."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 20)), hard))


def _has_stored_keys(setup: Setup, required: bool) -> bool:
    database = Database(setup.config)
    try:
        if rows := read_keys(database.file):
            return bool(rows.keys)
        return database.exists and bool(database.run(False, store.keys.list_all))
    except StoreFailure:
        if required:
            raise
        return False
    finally:
        database.close()


def _is_loopback(host: str) -> bool:
    try:
        return all(ip_address(found[4][0]).is_loopback for found in socket.getaddrinfo(host, None))
    except (OSError, ValueError):
        return False


def banner(setup: Setup, host: str, port: int, stored_keys: bool = False) -> str:
    config = setup.config
    host = "127.0.0.1" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    origin = f"http://{host}:{port}"
    if setup.endpoints:
        providers, models, tools = ", ".join(setup.endpoints), list(config.models), list(config.tools)
    else:
        from gateway.demo import MODELS

        providers, models, tools = "none, so the demo models are simulated", MODELS, ["demo", *config.tools]
    model = models[0].replace("*", "MODEL") if models else f"{next(iter(setup.endpoints))}/MODEL"
    body = orjson.dumps({"model": model, "messages": [{"role": "user", "content": "What time is it?"}]})
    key = ' -H "Authorization: Bearer $KEY"' if config.keys or stored_keys else ""
    typed = "-H 'Content-Type: application/json'"
    quoted = body.decode().replace("'", r"'\''")
    return (
        f"Turngate is at {origin}/v1\n"
        f"  providers  {providers}\n"
        f"  models     {', '.join(models) or 'provider/model, or a name of the vendor'}\n"
        f"  tools      {', '.join(tools) or 'none'}\n"
        f"  keys       {', '.join(config.keys) or ('in the store' if stored_keys else 'none')}\n"
        f"  console    {origin}/console\n"
        f"Try it:\n  curl {origin}/v1/chat/completions{key} {typed} \\\n    -d '{quoted}'"
    )
