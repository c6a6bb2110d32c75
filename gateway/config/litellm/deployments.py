"""Turn each entry of LiteLLM's `model_list` into a target, with its provider and its price."""

import re
from dataclasses import dataclass
from typing import Any

from gateway.config.errors import ConfigError
from gateway.config.litellm.values import number, section
from gateway.config.providers import presets
from translators.items import Json

_PRESETS = {
    "vertex_ai": "vertex",
    "vertex_ai_beta": "vertex",
    "together_ai": "together",
    "ollama_chat": "ollama",
    "hosted_vllm": "vllm",
    "bedrock_converse": "bedrock",
    "fireworks_ai": "fireworks",
    "moonshot": "moonshotai",
    "nvidia_nim": "nvidia",
    "vercel_ai_gateway": "vercel",
}
# LiteLLM completes a short name at these vendors.
_MODEL_PREFIXES = {"fireworks": "accounts/fireworks/models/"}
_COMPATIBLE = ("lm_studio", "litellm_proxy", "openai_like", "custom_openai")
# LiteLLM has no address of its own for these, and reads one from a variable.
_ADDRESSES = {"azure": "AZURE_API_BASE", "hosted_vllm": "HOSTED_VLLM_API_BASE"}
_AZURE_DEPLOYMENT = re.compile(r"(.+)/openai/deployments/([^/?]+)")
_PROVIDER_KEYS = {
    "api_key": "api_key",
    "api_base": "base_url",
    "base_url": "base_url",
    "extra_headers": "headers",
    "vertex_project": "project",
    "vertex_location": "region",
    "vertex_credentials": "credentials_file",
    "aws_region_name": "region",
    "aws_access_key_id": "aws_access_key_id",
    "aws_secret_access_key": "aws_secret_access_key",
    "aws_session_token": "aws_session_token",
}
_PRICES = {
    "input_cost_per_token": "input",
    "output_cost_per_token": "output",
    "cache_read_input_token_cost": "cache_read",
    "cache_creation_input_token_cost": "cache_write",
}


@dataclass(frozen=True, slots=True)
class Deployment:
    alias: str
    target: str
    params: Json  # These are the `litellm_params` that have not been carried yet.
    embeds: bool


class Deployments:
    def __init__(self, config: Json, notes: list[str]) -> None:
        self.found: list[Deployment] = []
        self.serves_any_name = False
        self._config = config
        self._notes = notes
        self._settings: dict[str, Json] = {}  # By provider, these are its address and credentials.

    def add(self, at: str, entry: Any) -> None:
        params = section(entry, "litellm_params") if isinstance(entry, dict) else {}
        if not (params.get("model") and entry.get("model_name")):
            raise ConfigError(at, "expected model_name and litellm_params.model")
        alias, full = str(entry.pop("model_name")), str(params.pop("model"))
        if alias == full == "*":
            self.serves_any_name = True
            return
        prefix, preset, model = _split(full, params)
        if why := _why_left_out(alias, full, preset):
            self._notes.append(f"{at}: '{alias}' is left out, since {why}")
            entry.clear()
            return
        info = section(entry, "model_info")
        if preset == "azure":
            model = _azure_deployment(model, params, info)
        if not params.get("api_base"):
            self._address_from_variables(at, prefix, params)
        provider = self._provider(preset, params)
        target = f"{provider}/{model}"
        for holder in (params, info):
            self._add_price(at, target, holder)
            if holder.get("base_model") and "*" not in model:
                self._add_base_model(provider, model, holder)
        self.found.append(Deployment(alias, target, params, info.get("mode") == "embedding"))
        if info.get("mode") in ("chat", "responses", "embedding"):
            del info["mode"]

    def _address_from_variables(self, at: str, prefix: str, params: Json) -> None:
        if not (variable := _ADDRESSES.get(prefix)):
            return
        params["api_base"] = f"${{{variable}}}"
        if prefix == "azure" and not params.get("api_key"):
            params["api_key"], variable = "${AZURE_API_KEY}", f"{variable} and AZURE_API_KEY"
        self._notes.append(f"{at}: it has no api_base, so set {variable}, as for LiteLLM")

    def _add_price(self, at: str, target: str, holder: Json) -> None:
        costs = {ours: number(holder.get(key)) for key, ours in _PRICES.items()}
        price = {kind: round(cost * 1e6, 6) for kind, cost in costs.items() if cost is not None}
        if "input" not in price:
            return
        prices = self._config.setdefault("prices", {})
        if prices.setdefault(target, price) != price:
            self._notes.append(f"{at}: {target} already has another price, which is kept")
        elif "output" not in price:
            self._notes.append(f"{at}: {target} has no price for output, so that is free; add one")
        # The last glob that matches wins, so those with a star go first.
        self._config["prices"] = dict(sorted(prices.items(), key=lambda pair: "*" not in pair[0]))
        for key in (key for key, ours in _PRICES.items() if ours in price):
            del holder[key]

    def _add_base_model(self, provider: str, model: str, holder: Json) -> None:
        # LiteLLM's table of prices puts a provider first, and for Azure often a region or a tier too.
        base = str(holder["base_model"])
        prefix, _, rest = base.partition("/")
        if rest and _PRESETS.get(prefix, prefix) in presets():
            base = re.sub("^(us|eu|global|global-standard)/", "", rest)
        if self._config["providers"][provider].setdefault("deployments", {}).setdefault(model, base) == base:
            del holder["base_model"]

    def _provider(self, preset: str, params: Json) -> str:
        """Deployments with the same address and credentials share a provider."""
        credentials = str(params.get("vertex_credentials", "")).lstrip()
        if credentials.startswith("${"):
            self._notes.append("vertex_credentials: the variable must hold a file's path here, and not JSON")
        elif credentials.startswith("{"):
            self._notes.append("vertex_credentials: save the JSON as a file, and name it in credentials_file")
            del params["vertex_credentials"]
        settings = {ours: value for key, ours in _PROVIDER_KEYS.items() if (value := params.pop(key, None))}
        moved = "base_url" in settings and "api.openai.com" not in str(settings["base_url"])
        if preset in _COMPATIBLE or (preset == "openai" and moved):
            preset, settings = "compatible", {"wire": "openai-chat", **settings}
            for key in ("base_url", "api_key"):
                if key not in settings:
                    self._notes.append(f"providers: a compatible server has no {key}; add one if it needs it")
        elif "base_url" in settings and preset != "bedrock" and (names := presets()[preset].get("key_env")):
            # We send the environment's key only to a preset's own address.
            settings.setdefault("api_key", f"${{{names[0]}}}")
        name, count = preset, 1
        while self._settings.setdefault(name, settings) != settings:
            count += 1
            name = f"{preset}-{count}"
            settings = settings if preset == "compatible" else {"preset": preset, **settings}
        self._config.setdefault("providers", {}).setdefault(name, dict(settings))
        return name


def _why_left_out(alias: str, full: str, preset: str) -> str:
    if preset not in (*presets(), *_COMPATIBLE):
        return f"Turngate has no provider for '{full}'"
    if not full.count("*") <= alias.count("*") <= 1:
        return "an alias can have one *, and its target only that one"
    return ""


def _azure_deployment(model: str, params: Json, info: Json) -> str:
    """An address may name the deployment. That name is then taken out of it, and is the one to call."""
    if not (address := _AZURE_DEPLOYMENT.match(str(params.get("api_base")))):
        return model
    params["api_base"], deployment = address.groups()
    if deployment != model and not (params.get("base_model") or info.get("base_model")):
        params["base_model"] = model  # Its price and profile are found by this name.
    return deployment


def _split(full: str, params: Json) -> tuple[str, str, str]:
    """LiteLLM's name for the provider, ours, and the model."""
    given = params.pop("custom_llm_provider", None)
    prefix, _, model = full.partition("/")
    if given and prefix != given:
        prefix, model = given, full
    elif not model:
        known = (name for name, facts in presets().items() if re.search(facts.get("models", "^$"), full))
        prefix, model = next(known, ""), full
    preset = _PRESETS.get(prefix, prefix)
    if preset == "gemini" and "/" not in full and any(key.startswith("vertex_") for key in params):
        preset = "vertex"
    model = re.sub("^(converse|invoke|responses|o_series|gpt5_series)/", "", model)
    return prefix, preset, model if "/" in model else _MODEL_PREFIXES.get(preset, "") + model
