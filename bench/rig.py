"""The servers of a run, all in front of one stand-in provider."""

import secrets
import sys
from contextlib import AbstractContextManager, ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import yaml

from bench.loads import MODEL, OTHER_WIRES, WITH_SERVER_TOOLS
from bench.peers import PEERS
from bench.processes import CACHE, ROOT, Server, running
from gateway.config.grants import hash_secret
from gateway.config.load import build
from gateway.store import keys
from gateway.store.database import Database

FLOOR, TURNGATE = "Floor", "Turngate"
KEY = f"sk-{secrets.token_hex(16)}"
_OURS = {"PYTHONPATH": str(ROOT)}


class Rig:
    def __init__(self, stack: ExitStack, peers: list[str], rounds: int, seconds: float) -> None:
        self.names = [FLOOR, TURNGATE, *peers]
        self.rounds = rounds
        self.seconds = seconds  # The length of one sample.
        self._stack = stack
        self._servers: dict[str, Server] = {}
        CACHE.mkdir(parents=True, exist_ok=True)
        # The store should write to a disk, and /tmp may be memory.
        self._folder = Path(stack.enter_context(TemporaryDirectory(prefix="run-", dir=CACHE)))
        command = [sys.executable, "-m", "bench.provider"]
        self.provider = stack.enter_context(running("Direct", lambda p: [*command, p], self._folder, _OURS))

    def __getitem__(self, name: str) -> Server:
        """The server that the sections share, started on first use."""
        if name not in self._servers:
            self._servers[name] = self._stack.enter_context(self.fresh(name))
        return self._servers[name]

    def fresh(self, name: str, workers: int = 1) -> AbstractContextManager[Server]:
        folder, origin = Path(mkdtemp(dir=self._folder)), self.provider.origin
        if name in PEERS:
            return PEERS[name].start(origin, KEY, folder)
        if name == FLOOR:
            return start_floor(origin, folder)
        return start_turngate(_config(origin), folder, workers)

    def with_stored_key(self) -> AbstractContextManager[Server]:
        """A Turngate that must read its store before it can open its port."""
        folder, config = Path(mkdtemp(dir=self._folder)), _config(self.provider.origin) | {"keys": {}}
        with closing(Database(build({}, folder, {}).config)) as database:
            database.run(True, keys.create, "bench", hash_secret(KEY.encode()), b"{}")
        return start_turngate(config, folder)


def start_turngate(
    config: dict[str, object], folder: Path, workers: int = 1
) -> AbstractContextManager[Server]:
    (folder / "turngate.yaml").write_text(yaml.safe_dump(config))
    command = [sys.executable, "-m", "gateway", "serve", "--workers", str(workers), "--port"]
    return running(TURNGATE, lambda port: [*command, port], folder, _OURS, "/readyz")


def start_floor(provider: str, folder: Path) -> AbstractContextManager[Server]:
    options = (
        "--loop uvloop --http httptools --ws none --log-level warning --no-access-log --no-proxy-headers "
        "--no-server-header --backlog 4096 --timeout-keep-alive 75 --port"
    )
    command = [sys.executable, "-m", "uvicorn", "bench.floor:app", *options.split()]
    return running(FLOOR, lambda port: [*command, port], folder, {**_OURS, "PROVIDER": provider})


def _config(origin: str) -> dict[str, object]:
    claude = [f"anthropic/{MODEL}"]
    return {
        "providers": {
            wire: {
                "wire": wire,
                "base_url": origin + ("/v1" if "openai" in wire else ""),
                "api_key": "unused",
            }
            for wire in ("anthropic", *OTHER_WIRES)
        },
        "models": {
            MODEL: {"targets": claude},
            WITH_SERVER_TOOLS: {"targets": claude, "tools": ["manual"]},
            **{wire: {"targets": [f"{wire}/{model}"]} for wire, model in OTHER_WIRES.items()},
        },
        "tools": {"manual": {"python": str(ROOT / "bench" / "server_tools.py")}},
        "keys": {"bench": {"secret": KEY}},
    }
