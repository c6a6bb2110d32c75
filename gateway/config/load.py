"""Read turngate.yaml."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import Field, TypeAdapter, ValidationError

from gateway.config.environment import dotenv_variables
from gateway.config.errors import ConfigError, explain, suggest
from gateway.config.params import read_params
from gateway.config.providers import Endpoint, endpoints, presets
from gateway.config.references import check_grants, check_guards
from gateway.config.schema import Config, TurnConfig
from gateway.config.section import Address, Headers, Section
from gateway.config.wildcards import best_pattern
from translators.fit.profiles import Profile

DEFAULT_FILE = Path("turngate.yaml")
_TAG = "tag:yaml.org,2002:"
_REFERENCE = re.compile(r"\$(\$?)\{([^}]*)\}")


@dataclass(frozen=True, slots=True)
class Setup:
    """A config that has been checked, with its providers completed."""

    config: Config
    endpoints: dict[str, Endpoint]


def find(given: str | None) -> Path | None:
    return Path(given) if given else DEFAULT_FILE if DEFAULT_FILE.exists() else None


def load(file: Path | None, port: int = 0) -> Setup:
    """Load the config, and `.env` from beside it and from the working directory.

    Variables that are already set take precedence over `.env`.
    """
    folder = file.resolve().parent if file else Path.cwd()
    os.environ.update(dotenv_variables(folder, os.environ))
    return build(read_yaml(file) if file else {}, folder, os.environ, port)


def build(data: Any, folder: Path, env: Mapping[str, str], port: int = 0) -> Setup:
    data = _with_desktop_servers(_expand(data, "", folder, env))
    try:
        config = Config.model_validate(data, context={"folder": folder})
    except ValidationError as error:
        raise explain(error, Config) from None
    setup = Setup(config, endpoints(config.providers, env, port))
    _check_references(setup)
    for pattern, override in config.profiles.items():
        _check_profile(f"profiles.{pattern}", override)
    return setup


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, value in node.value:
            line = f"line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise ConfigError(line, "expected a name before the colon. A variable is written ${NAME}")
            if node.flow_style and value.tag == _TAG + "null" and key.end_mark.index == value.end_mark.index:
                raise ConfigError(line, "expected 'key: value', with a space after the colon")
            if key.value in seen:  # YAML would silently keep the last of two equal keys.
                raise ConfigError(line, f"'{key.value}' is given twice")
            seen.add(key.value)
            if key.tag != _TAG + "merge":
                key.tag = _TAG + "str"  # A key such as `on` or `2024` is a name, not a boolean or a number.
        return super().construct_mapping(node, deep)

    def as_written(self, node: yaml.ScalarNode) -> Any:
        """Keep as text any scalar that YAML would alter, and let the schema read it.

        YAML would turn 0123 into 83, 1.10 into 1.1 and 2023-06-01 into a date.
        """
        if node.tag == _TAG + "float" and node.value == repr(number := self.construct_yaml_float(node)):
            return number
        return int(node.value) if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", node.value) else node.value


for _kind in ("int", "float", "timestamp", "value"):
    _Loader.add_constructor(_TAG + _kind, _Loader.as_written)


def read_yaml(file: Path) -> Any:
    try:
        return yaml.load(raw := file.read_bytes(), _Loader)
    except OSError as error:
        raise ConfigError("", f"can't be read: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        where = f"line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise ConfigError(where, f"not valid YAML: {_yaml_problem(str(error.problem), raw)}") from None
    except yaml.YAMLError:
        raise ConfigError("", "is not UTF-8 text; save it as that") from None


def _yaml_problem(problem: str, raw: bytes) -> str:
    if re.search("alias|tag", problem):  # PyYAML's message quotes the value, which may be a secret.
        return "a value that starts with * or ! needs quotes"
    if "\N{NO-BREAK SPACE}".encode() in raw:
        problem += " (the file has no-break spaces, as text copied from a web page does; retype them)"
    hints = {
        "'`'": "remove the ``` lines",
        "'\\t'": "indent with spaces, not tabs",
        "'{'": 'inside {...} and [...], write "${NAME}" in quotes',
        "escape": "write a path with backslashes in single quotes",
    }
    return next((f"{problem} ({hint})" for sign, hint in hints.items() if sign in problem), problem)


class _DesktopServer(Section):
    """An entry of the `mcpServers` block that desktop clients use."""

    type: Literal["stdio", "http", "streamable-http", "streamableHttp", "sse"] | None = None
    command: str | None = None
    args: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    url: Address | None = None
    headers: Headers = Field(default_factory=dict)
    disabled: bool = False


def _with_desktop_servers(data: Any) -> Any:
    """Turn a pasted `mcpServers` block into `tools`."""
    if not isinstance(data, dict) or not isinstance(tools := data.get("tools") or {}, dict):
        return data
    if "mcpServers" in tools:
        raise ConfigError("tools.mcpServers", "expected at the top level, beside tools")
    kind, pasted = dict[str, _DesktopServer], data.pop("mcpServers", None)
    try:
        servers = TypeAdapter(kind).validate_python(pasted) if pasted else {}
    except ValidationError as error:
        raise explain(error, kind, "mcpServers") from None
    for label, server in servers.items():
        at = f"mcpServers.{label}"
        if server.disabled:
            continue
        if label in tools:
            raise ConfigError(at, "is in tools too; expected it in one place")
        if server.type == "sse":
            raise ConfigError(f"{at}.type", "the old SSE transport is not served; use http, often at /mcp")
        if server.command and not (server.url or server.headers):
            tools[label] = {"command": [server.command, *server.args], "env": server.env}
        elif server.url and not (server.command or server.args or server.env):
            tools[label] = {"url": server.url, "headers": server.headers}
        else:
            raise ConfigError(at, "expected either command (with args and env) or url (with headers)")
    return {**data, "tools": tools}


def _expand(value: Any, at: str, folder: Path, env: Mapping[str, str]) -> Any:
    """Fill in ${VAR} and ${file:PATH}. Their contents are not expanded again, and $${ is a literal ${."""

    def fill(match: re.Match[str]) -> str:
        escaped, name = match.groups()
        if escaped:
            return match[0][1:]
        if not name.startswith("file:"):
            # The reference is not shown, since in ${NAME:-default} the default may be a secret.
            if not name.isidentifier():
                raise ConfigError(at, "expected ${NAME} or ${file:PATH}; write $${ for a literal ${")
            if name not in env:
                raise ConfigError(at, f"the environment variable {name} is not set")
            return env[name]
        path = folder / Path(name.removeprefix("file:")).expanduser()
        try:
            return path.read_text("utf-8-sig").strip()
        except (OSError, UnicodeError) as error:
            why = getattr(error, "strerror", "not UTF-8 text")
            raise ConfigError(at, f"can't read {path}: {why}") from None

    if isinstance(value, dict):
        return {key: _expand(each, f"{at}.{key}".lstrip("."), folder, env) for key, each in value.items()}
    if isinstance(value, list):
        return [_expand(each, f"{at}[{index}]", folder, env) for index, each in enumerate(value)]
    return _REFERENCE.sub(fill, value) if isinstance(value, str) else value


def _check_references(setup: Setup) -> None:
    config = setup.config
    _check_time("turn", config.turn)
    for name, alias in config.models.items():
        _check_time(f"models.{name}.turn", config.limits(name))
        _check_tools(f"models.{name}.tools", alias.tools, config)
        check_guards(alias.guards, config, f"models.{name}.")
        _check_routing(name, setup)
    for name, team in config.teams.items():
        check_grants(team, config, f"teams.{name}.")
    secrets: dict[str, str] = {}
    for name, key in config.keys.items():
        check_grants(key, config, f"keys.{name}.")
        if key.secret is not None and not key.secret.get_secret_value():
            raise ConfigError(f"keys.{name}.secret", "expected a secret, and it is empty")
        if (owner := secrets.setdefault(key.digest, name)) != name:
            raise ConfigError(f"keys.{name}.secret", f"expected a secret of its own; '{owner}' has it too")


def _check_routing(name: str, setup: Setup) -> None:
    models, at = setup.config.models, f"models.{name}"
    alias = models[name]
    if name.count("*") > 1:
        raise ConfigError(at, "expected at most one * in an alias's name")
    if "*" not in name and any("*" in each for each in (*alias.weights, *alias.context_fallbacks)):
        raise ConfigError(at, "a * stands for what the alias's own * matched, and its name has none")
    if alias.params:
        read_params(alias.params, f"{at}.params")
    for target, (index, _) in alias.weights.items():
        _check_target(f"{at}.targets[{index}]", target, setup)
    for index, other in enumerate(alias.context_fallbacks):
        if other in models or best_pattern(models, other):
            continue
        if "/" not in other:
            problem = f"expected an alias or provider/model; {suggest(other, models)}"
            raise ConfigError(f"{at}.context_fallbacks[{index}]", problem)
        _check_target(f"{at}.context_fallbacks[{index}]", other, setup)


def _check_target(at: str, target: str, setup: Setup) -> None:
    provider, _, model = target.partition("/")
    if not model:
        raise ConfigError(at, "expected provider/model")
    if provider in setup.endpoints:
        return
    facts = presets().get(provider, {})
    if names := facts.get("key_env"):
        advice = f"set {names[0]}, {'and' if facts.get('opt_in') else 'or'} add it to providers"
        raise ConfigError(at, f"the provider '{provider}' is off; {advice}")
    raise ConfigError(at, f"unknown provider '{provider}'; {suggest(provider, setup.endpoints)}")


def _check_time(at: str, limits: TurnConfig) -> None:
    if limits.tool_timeout is None and limits.lifetime is None:
        raise ConfigError(at, "tool_timeout and lifetime can't both be null: a stuck tool would never end")


def _check_tools(at: str, labels: list[str], config: Config) -> None:
    for label in labels:
        if label not in config.tools:
            raise ConfigError(at, f"unknown tool server '{label}'; {suggest(label, config.tools)}")


def _check_profile(at: str, override: dict[str, Any]) -> None:
    kinds: dict[str, Any] = {field.name: field.type for field in fields(Profile)}
    for key, value in override.items():
        if key not in kinds:
            raise ConfigError(f"{at}.{key}", f"unknown key; {suggest(key, kinds)}")
        try:
            override[key] = TypeAdapter(kinds[key]).validate_python(value)
        except ValidationError as error:
            raise explain(error, at=f"{at}.{key}") from None
