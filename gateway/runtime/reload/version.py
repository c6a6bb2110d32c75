"""Everything that a reload reads from disk, so that each worker gets the same, however late it starts."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel

from gateway.config.environment import dotenv_variables
from gateway.config.errors import ConfigError
from gateway.config.load import Setup, build, find, read_yaml
from gateway.config.schema import Config
from gateway.telemetry.metrics import MULTIPROCESS
from gateway.tools.modules import use_sources
from gateway.tools.step_hook import hook_references

S = TypeVar("S", bound=BaseModel)

# `Process` and uvicorn take these settings once, when they start.
NEED_RESTART = (
    "store",
    "redis",
    "ca_bundle",
    "telemetry.otlp_endpoint",
    "shutdown.delay",
    "shutdown.drain",
    "websocket.enabled",
)


@dataclass(frozen=True, slots=True)
class Version:
    setup: Setup
    sources: dict[Path, bytes] = field(repr=False)  # The Python files that the config names.
    variables: dict[str, str] = field(repr=False)  # What `.env` adds to the environment.
    keyed: bool = (
        False  # An earlier version had keys, so the gateway must stay shut even if the store is down.
    )

    @classmethod
    def of(cls, setup: Setup, variables: dict[str, str] | None = None) -> Self:
        sources = {}
        for at, path in _python_files(setup.config):
            try:
                sources[path.resolve()] = path.read_bytes()
            except OSError as error:
                raise ConfigError(at, f"can't read {path}: {error.strerror}") from None
        return cls(setup, sources, variables or {})

    def install(self, previous: "Version | None" = None) -> Callable[[], None]:
        """Give this process the version's Python files and variables. Returns what undoes that."""
        variables, sources = (previous.variables, previous.sources) if previous else ({}, {})
        _export(self.variables, variables)
        restore_sources = use_sources(self.sources, sources)

        def undo() -> None:
            restore_sources()
            _export(variables, self.variables)

        return undo

    def without_restart(self, started: Config) -> tuple[Self, list[str]]:
        """This version with the old value of each setting that needs a restart, and those that differ."""
        config, named = self.setup.config, []
        for name in NEED_RESTART:
            path = name.split(".")
            if (old := reduce(getattr, path, started)) != reduce(getattr, path, config):
                config = _with_value(config, path, old)
                named.append(name)
        if config.websocket.enabled and config.max_body > started.max_body:
            named.append("max_body (for WebSocket frames)")
        return replace(self, setup=replace(self.setup, config=config)), named


class ConfigFiles:
    def __init__(self, file: Path | None, port: int) -> None:
        self._file = file
        self._port = port
        self._environment = dict(os.environ)  # Nothing from `.env` is in it yet.

    def read(self) -> Version:
        """Raises ConfigError. A gateway that began without a file finds one that was written since."""
        file = self._file = self._file or find(None)
        folder = file.resolve().parent if file else Path.cwd()
        variables = dotenv_variables(folder, self._environment)
        variables.pop(MULTIPROCESS, None)  # Only the supervisor chooses this folder.
        setup = build(read_yaml(file) if file else {}, folder, self._environment | variables, self._port)
        return Version.of(setup, variables)


def _python_files(config: Config) -> Iterator[tuple[str, Path]]:
    """Each file that `build_snapshot` imports, with the key that names it."""
    yield from ((f"tools.{label}.python", tool.python) for label, tool in config.tools.items() if tool.python)
    yield from ((f"guards.{name}.python", guard.python) for name, guard in config.guards.items())
    for at, reference in hook_references(config):
        yield at, config.folder / reference.rpartition(":")[0]


def _export(variables: dict[str, str], former: dict[str, str]) -> None:
    for name in former.keys() - variables.keys():
        os.environ.pop(name, None)
    os.environ.update(variables)


def _with_value(section: S, path: list[str], value: Any) -> S:
    name, *rest = path
    return section.model_copy(
        update={name: _with_value(getattr(section, name), rest, value) if rest else value}
    )
