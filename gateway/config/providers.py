"""Complete each provider from its preset and the environment."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from pydantic import ValidationError

from gateway.config.errors import ConfigError, explain, suggest
from gateway.config.schema import ProviderConfig
from translators.wires.registry import WIRES


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A provider's settings, with every default filled in."""

    name: str
    preset: str
    wire: str
    base_url: str
    config: ProviderConfig

    @property
    def facts(self) -> dict[str, Any]:
        return presets().get(self.preset, {})

    @property
    def region(self) -> str:
        return self.config.region or ("global" if self.preset == "vertex" else "us-east-1")


@cache
def presets() -> dict[str, dict[str, Any]]:
    return tomllib.loads(files(__package__).joinpath("presets.toml").read_text("utf-8"))


def endpoints(
    given: Mapping[str, ProviderConfig], env: Mapping[str, str], port: int = 0
) -> dict[str, Endpoint]:
    """Complete the configured providers, and add those that the environment switches on.

    `port` is the gateway's own. An app's OPENAI_BASE_URL often points at it, and the gateway must not call
    itself.
    """
    found = {name: _endpoint(name, config, env, port) for name, config in given.items()}
    for name, facts in presets().items():
        url = env.get(facts.get("url_env", ""), "").strip()
        addressed = url or "base_url" in facts or "url_env" not in facts
        switched_on = _env_key(facts, env) and not facts.get("opt_in")
        if name not in found and switched_on and addressed and not _is_gateway(url, port):
            found[name] = _endpoint(name, ProviderConfig(), env, port)
    return found


def offline_endpoints() -> dict[str, Endpoint]:
    """Every preset that has an address of its own, with no credentials."""
    keyless = ProviderConfig.model_validate({"api_key": "none"})
    return {
        name: Endpoint(name, name, facts["wire"], url, keyless)
        for name, facts in presets().items()
        if (url := facts.get("base_url") or (name == "bedrock" and _cloud_url(name, "us-east-1")))
    }


def _endpoint(name: str, config: ProviderConfig, env: Mapping[str, str], port: int) -> Endpoint:
    at = f"providers.{name}"
    preset = config.preset or _implied_preset(name, config)
    if config.preset and preset not in presets():
        raise ConfigError(f"{at}.preset", f"unknown preset; {suggest(preset, presets())}")
    facts = presets().get(preset, {})
    if not (wire := config.wire or facts.get("wire")):
        problem = f"expected one of {', '.join(WIRES)}, since '{name}' is not a known provider"
        raise ConfigError(f"{at}.wire", f"{problem} (for that name, {suggest(name, presets())})")

    # The environment's key goes only to the address that the environment or the preset gives.
    filled: dict[str, Any] = {}
    if not config.base_url:
        url = env.get(facts.get("url_env", ""), "").strip()
        filled["base_url"] = None if _is_gateway(url, port) else url or None
        if config.api_key is None and not config.aws_access_key_id:
            filled["api_key"] = _env_key(facts, env)
    if preset == "bedrock" and not config.region:
        filled["region"] = env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION")
    try:
        config = ProviderConfig.model_validate({**dict(config), **filled})
    except ValidationError as error:
        raise explain(error, at=f"{at} (from the environment)") from None

    if preset == "vertex" and not config.project:
        raise ConfigError(f"{at}.project", "expected the Google Cloud project")
    if wire == "bedrock" and not find_spec("botocore"):
        raise ConfigError(at, "Bedrock needs botocore: install turngate with the 'bedrock' extra")
    if bool(config.aws_access_key_id) != bool(config.aws_secret_access_key):
        raise ConfigError(at, "expected aws_access_key_id and aws_secret_access_key together")
    if not config.base_url and not config.api_key and facts.get("key_env") and wire != "bedrock":
        raise ConfigError(f"{at}.api_key", f"expected a key, here or in {facts['key_env'][0]}")
    region = Endpoint(name, preset, wire, "", config).region
    if not (url := config.base_url or facts.get("base_url") or _cloud_url(preset, region)):
        raise ConfigError(f"{at}.base_url", "expected the provider's address")
    return Endpoint(name, preset, wire, _base(url, wire, facts, at), config)


def _implied_preset(name: str, config: ProviderConfig) -> str:
    """A provider that the config describes in full must not change when its name becomes a preset's."""
    described = config.wire and (config.base_url or config.wire == "bedrock")
    if name in presets() and not (described and presets()[name].get("opt_in")):
        return name
    return "bedrock" if config.wire == "bedrock" else ""


def _env_key(facts: Mapping[str, Any], env: Mapping[str, str]) -> str | None:
    return next((key for name in facts.get("key_env", ()) if (key := env.get(name, "").strip())), None)


def _is_gateway(url: str, port: int) -> bool:
    return bool(re.match(rf"http://(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]):{port}(/|$)", url))


def _cloud_url(preset: str, region: str) -> str:
    if preset == "bedrock":
        return f"https://bedrock-runtime.{region}.amazonaws.com"
    if preset != "vertex":
        return ""
    if region in ("us", "eu"):
        return f"https://aiplatform.{region}.rep.googleapis.com"
    return f"https://{'' if region == 'global' else f'{region}-'}aiplatform.googleapis.com"


def _base(url: str, wire: str, facts: Mapping[str, Any], at: str) -> str:
    """Normalise a base URL, which people paste with or without its version, or with a whole route."""
    parts = urlsplit(url)
    if parts.query or parts.fragment or parts.username:
        raise ConfigError(f"{at}.base_url", "expected no query or credentials; use api_key or headers")
    url = re.sub(r"/(chat/completions|responses|messages)$", "", url.rstrip("/"))
    if not WIRES[wire].versioned_base:
        return re.sub(r"/v1(beta1?)?$", "", url)
    if (known := str(facts.get("base_url", ""))).startswith(url + "/"):
        return known
    path, usual_path = urlsplit(url).path, str(facts.get("base_path", "/v1"))
    return url + usual_path.removeprefix(path) if usual_path.startswith(path) else url
