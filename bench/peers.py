"""The other gateways, each in an environment of its own."""

import subprocess
import sys
import venv
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import yaml

from bench.loads import MODEL
from bench.processes import CACHE, Server, running
from bench.replies import BenchError

# Unless told to use its bundled copies, LiteLLM downloads these. Look for more when changing its version.
_BUNDLED = (
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "MODEL_COST_MAP",
    "POLICY_TEMPLATES",
)
_SERVE_SWITCHYARD = """
import signal, sys
from switchyard_rust.server import Server
with Server("switchyard.toml", int(sys.argv[1])):
    signal.pause()
"""


@dataclass(frozen=True, kw_only=True)
class Peer:
    name: str
    version: str
    package: str
    companions: tuple[str, ...] = ()  # These packages are installed too.
    config_file: str
    config: Callable[[str, str], str]  # This gives that file's text, from the provider's origin and a key.
    command: tuple[str, ...]  # This is a program of the environment, and the arguments before the port.
    env: Mapping[str, str]
    health: str

    def start(self, provider: str, key: str, folder: Path) -> AbstractContextManager[Server]:
        (folder / self.config_file).write_text(self.config(provider, key))
        program, *arguments = self.command
        command = [str(self._install() / program), *arguments]
        return running(self.name, lambda port: [*command, port], folder, dict(self.env), self.health)

    def _install(self) -> Path:
        """Make the environment if there is none for this version. Returns the folder of its programs."""
        home = CACHE / self.name.lower()
        stamp = home / f"installed-{self.version}"
        if not stamp.exists():
            print(f"Installing {self.name} {self.version} in {home}", file=sys.stderr)
            venv.create(home, clear=True, with_pip=True)
            pip = [str(home / "bin" / "pip"), "install", "--quiet", f"{self.package}=={self.version}"]
            if subprocess.run([*pip, *self.companions], timeout=1800).returncode:
                hint = f"--without {self.name.lower()} leaves it out"
                raise BenchError(f"{self.name} could not be installed. {hint}.")
            stamp.touch()
        return home / "bin"


def _switchyard_config(provider: str, key: str) -> str:
    """Switchyard has no keys of its own to check."""
    return f"""
schema_version = 1
llm_clients.a = {{format = "anthropic_messages", base_url = "{provider}", api_key_env = "PROVIDER_KEY"}}
targets.t = {{id = "{MODEL}", llm_client = "a"}}
routes.r = {{id = "{MODEL}", type = "passthrough", target = "t"}}
"""


def _litellm_config(provider: str, key: str) -> str:
    upstream = {"model": f"anthropic/{MODEL}", "api_base": provider, "api_key": "unused"}
    config = {
        "model_list": [{"model_name": MODEL, "litellm_params": upstream}],
        "litellm_settings": {"callbacks": ["prometheus"], "telemetry": False},
        "general_settings": {"master_key": key},
    }
    return yaml.safe_dump(config)


SWITCHYARD = Peer(
    name="Switchyard",
    version="0.3.0",
    package="nemo-switchyard",
    config_file="switchyard.toml",
    config=_switchyard_config,
    command=("python", "-c", _SERVE_SWITCHYARD),
    env={"PROVIDER_KEY": "unused", "OTEL_SDK_DISABLED": "true"},
    health="/health",
)
LITELLM = Peer(
    name="LiteLLM",
    version="1.108.22",
    package="litellm[proxy]",
    # LiteLLM's extra leaves out httptools, the faster parser that Turngate and the floor have.
    companions=("prometheus-client", "httptools"),
    config_file="litellm.yaml",
    config=_litellm_config,
    command=("litellm", "--config", "litellm.yaml", "--host", "127.0.0.1", "--port"),
    env={
        **{f"LITELLM_LOCAL_{name}": "True" for name in _BUNDLED},
        "LITELLM_MODE": "PRODUCTION",  # In any other mode, LiteLLM reads any .env above its own folder.
        "LITELLM_LOG": "ERROR",
    },
    health="/health/liveliness",
)
PEERS = {peer.name: peer for peer in (SWITCHYARD, LITELLM)}
