"""Convert a LiteLLM proxy's config. Each setting that is used is popped, so the rest can be reported."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from gateway.config.errors import ConfigError
from gateway.config.litellm.aliases import TIMEOUTS, Aliases
from gateway.config.litellm.deployments import Deployments
from gateway.config.litellm.values import listed, number, section, with_references
from translators.items import Json

_SETTINGS = {key: ("turn", ours) for key, ours in TIMEOUTS.items()} | {
    "cooldown_time": ("cooldown", "seconds")
}
_ONE_MORE = {"num_retries": ("retry", "attempts"), "allowed_fails": ("cooldown", "failures")}
_WHY = {
    "database_url": "its keys and spend can't be read; set `store`, and run `turngate keys create`",
    "rpm": "limits belong to keys here",
    "tpm": "limits belong to keys here",
    "api_version": "Azure is reached on its versionless /openai/v1",
    "callbacks": "metrics are always on; see `telemetry`",
    "success_callback": "metrics are always on; see `telemetry`",
    "routing_strategy": "targets are chosen by order, weight and health",
    "model_info.mode": "only chat and embedding models are served",
    "store_model_in_db": "models in its database can't be read; add them to `models`",
    "content_policy_fallbacks": "a provider's refusal is passed to the client",
    "guardrails": "nothing checks the text until you add `guards`",
    "include": "the models and settings in those files were not read",
}
# These limits are carried, but do not mean quite what they did.
_CAVEATS = {
    "request_timeout": "timeout: here it covers a whole attempt, so a stream that runs longer is cut",
    "first_output_timeout": "stream_timeout: here it applies only while there is another target to try",
}
_DROPS_PARAMS = "drop_params: it was off, but here such a parameter gets a warning; see `unsupported`"


def convert(given: Any) -> tuple[Json, list[str]]:
    """Our config, and a line for each setting that is not in it or that means something else there."""
    if not (isinstance(given, dict) and isinstance(given.get("model_list"), list)):
        raise ConfigError("model_list", "expected LiteLLM's list of models")
    importer = _Importer()
    theirs = with_references(given, importer.notes)
    sections = [section(theirs, name) for name in ("litellm_settings", "router_settings", "general_settings")]
    importer.add_models(theirs["model_list"], sections)
    if not sections[0].pop("drop_params", None):
        importer.notes.append(_DROPS_PARAMS)
    for settings in sections:
        importer.add_settings(settings)
    for label, server in section(theirs, "mcp_servers").items():
        importer.add_server(label, server if isinstance(server, dict) else {})
    config = importer.config
    config["stream_arguments"] = True  # LiteLLM's clients are used to calls that stream.
    limits = {limit for holder in (config, *config["models"].values()) for limit in holder.get("turn", ())}
    caveats = [caveat for limit, caveat in _CAVEATS.items() if limit in limits]
    return config, [*importer.notes, *caveats, *_left_over(theirs, "")]


class _Importer:
    def __init__(self) -> None:
        self.config: Json = {}
        self.notes: list[str] = []

    def _put(self, heading: str, key: str, value: Any) -> None:
        self.config.setdefault(heading, {})[key] = value

    def add_models(self, entries: list[Any], sections: list[Json]) -> None:
        deployments = Deployments(self.config, self.notes)
        for index, entry in enumerate(entries):
            deployments.add(f"model_list[{index}]", entry)
        aliases = Aliases(deployments.found, self.notes)
        for settings in sections:
            aliases.add_names(settings)
        aliases.add_fallbacks(sections[::-1])  # The router's own settings come before the library's.
        self.config["models"] = aliases.models
        self.config["aliases_only"] = not deployments.serves_any_name

    def add_settings(self, settings: Json) -> None:
        for key, (heading, ours) in (_SETTINGS | _ONE_MORE).items():
            if (value := number(settings.get(key))) is not None and (value or key in _ONE_MORE):
                del settings[key]
                self._put(heading, ours, int(value) + 1 if key in _ONE_MORE else value)
        if secret := settings.pop("master_key", None):
            self._put("keys", "master", {"secret": secret, "admin": True})
        if url := settings.pop("redis_url", None):
            self.config["redis"] = url
        elif host := settings.pop("redis_host", None):
            word = str(settings.pop("redis_password", None) or "")
            if word.startswith("${"):
                self.notes.append("redis_password: it is part of a URL here, so percent-encode its value")
            password = word and f":{word if word.startswith('${') else quote(word, safe='')}@"
            self.config["redis"] = f"redis://{password}{host}:{settings.pop('redis_port', None) or 6379}"

    def add_server(self, label: str, server: Json) -> None:
        tool: Json
        if server.get("command"):
            tool = {"command": [server.pop("command"), *listed(server.pop("args", []))]}
            tool |= {"env": env} if (env := server.pop("env", None)) else {}
        elif server.get("url") and server.get("transport") != "sse":
            headers = dict(section(server, "static_headers"))
            server.pop("static_headers", None)
            if server.get("auth_type") == "bearer_token" and server.get("auth_value"):
                headers["Authorization"] = f"Bearer {server.pop('auth_value')}"
                del server["auth_type"]
            tool = {"url": server.pop("url"), **({"headers": headers} if headers else {})}
        else:
            self.notes.append(f"mcp_servers.{label}: left out; only stdio and Streamable HTTP are served")
            server.clear()
            return
        server.pop("transport", None)
        self._put("tools", label, tool)


def _left_over(value: Any, at: str) -> Iterator[str]:
    """List the settings that were not carried. Only paths are shown, since a value may be a secret."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _left_over(each, f"{at}.{key}".lstrip("."))
    elif at == "model_list":
        for index, entry in enumerate(value):
            yield from _left_over(entry, f"{at}[{index}]")
    elif value not in (None, []):
        why = next((why for ending, why in _WHY.items() if f".{at}".endswith(f".{ending}")), None)
        yield f"{at}: {why}" if why else at
