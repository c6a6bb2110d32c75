"""Fit a request's reasoning, sampling and unknown fields to what the model takes."""

from hashlib import sha256
from typing import Any

from translators.errors import Warnings
from translators.fit.profiles import Target
from translators.items import EFFORTS, Json, Request

BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576, "max": 24576}

# These values are the providers' defaults, so dropping one needs no warning.
_DEFAULTS = {
    "temperature": 1,
    "top_p": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "service_tier": "auto",
    "verbosity": "medium",
    "modalities": ["text"],
    "reasoning.summary": "auto",
}
_SAMPLING = (
    "temperature",
    "top_p",
    "top_k",
    "logprobs",
    "top_logprobs",
    "presence_penalty",
    "frequency_penalty",
)

OPERATORS_ONLY_REASON = "only the operator's config sets hosts, credentials, routes and stored state"
# Gateways and servers upstream read these fields as a host, a credential, a route or stored state.
# They are compared without case, "_" and "-", since servers spell them every way.
_OPERATOR_ONLY = frozenset(
    """api_key x_api_key api_base api_version base_url url host endpoint headers extra_headers default_headers
    authorization organization project region custom_llm_provider litellm_params user_config provider route
    preset model models fallbacks deployment_id previous_response_id conversation conversation_id store
    background background_options storage_routing cached_content cachedcontent data_sources mcp_servers
    vector_store_ids file_ids container id_slot lora kv_transfer_params chat_template prompt input messages
    instructions tools n best_of stream""".replace("_", "").split()
)


def fit_max_tokens(limit: int | None, target: Target, warnings: Warnings) -> int | None:
    profile = target.profile
    # An unknown model has no context_window, and its max_output is only a default.
    if limit and profile.max_output and limit > profile.max_output and profile.context_window:
        limit = profile.max_output
        warnings.adapted("max_tokens", f"{target.model} writes at most {limit}", "that was sent")
    elif limit and limit < profile.min_output:
        limit = profile.min_output
        warnings.adapted("max_tokens", f"{target.model} takes no limit below {limit}", "that was sent")
    return limit or None


def fit_effort(request: Request, target: Target, warnings: Warnings) -> str:
    """The nearest effort that the model takes. Empty leaves it to the model."""
    profile, effort = target.profile, request.effort
    if request.budget:
        effort = effort or next((name for name, size in BUDGETS.items() if size >= request.budget), "xhigh")
        if profile.thinking in ("effort", "adaptive", "level"):
            warnings.adapted("reasoning.max_tokens", f"{target.model} takes no budget", "an effort was sent")
    if profile.tools_without_reasoning and request.tools and effort != "none":
        if effort or profile.thinks_by_default:
            why = f"{target.model} can't use tools and reason on this wire"
            warnings.adapted("reasoning_effort", why, "'none' was sent")
        return "none"
    if not effort:
        return ""
    if profile.thinking == "none":
        if effort != "none":
            warnings.adapted("reasoning_effort", f"{target.model} is not known to take it")
        return ""
    if profile.efforts == ("none",) and effort != "none" and profile.thinks_by_default:
        warnings.adapted("reasoning_effort", f"{target.model} takes only 'none'", "it reasons as it chooses")
        return ""
    if profile.efforts and effort not in profile.efforts:
        rank = EFFORTS.index(effort)
        choices = [name for name in profile.efforts if name != "none"] or ["none"]
        nearest = min(choices, key=lambda name: abs(EFFORTS.index(name) - rank))
        warnings.adapted(
            "reasoning_effort", f"{target.model} does not take '{effort}'", f"'{nearest}' was sent"
        )
        return nearest
    return effort


def fit_params(params: Json, reasoning: bool, target: Target, warnings: Warnings) -> Json:
    if not params:
        return {}
    profile = target.profile
    sampling = profile.sampling == "yes" or (profile.sampling != "no" and not reasoning)
    if reasoning and profile.thinking == "budget" and profile.budget_rules == "claude":
        sampling = False
    kept = {}
    for name, value in params.items():
        known = name in profile.params and name not in profile.refused_params
        if known and (sampling or name not in _SAMPLING):
            kept[name] = value
        elif value != _DEFAULTS.get(name) and name != "cache_control":
            when = " while reasoning" if known and profile.sampling != "no" else ""
            warnings.adapted(name, f"{target.model} does not take it{when}")
    if profile.sampling == "one" and "temperature" in kept and "top_p" in kept:
        if kept["temperature"] == 1:
            del kept["temperature"]
        elif kept.pop("top_p") != 1:
            warnings.adapted("top_p", f"{target.model} does not take it together with temperature")
    if not profile.blank_stops and any(stop.isspace() for stop in kept.get("stop", ())):
        warnings.adapted("stop", f"{target.model} can't stop at white space alone", "those were dropped")
        if stops := [stop for stop in kept.pop("stop") if not stop.isspace()]:
            kept["stop"] = stops
    if (longest := profile.max_cache_key) and len(kept.get("prompt_cache_key", "")) > longest:
        # Equal keys stay equal, which is all that a cache key means.
        kept["prompt_cache_key"] = sha256(kept["prompt_cache_key"].encode()).hexdigest()[:longest]
    if (most := profile.max_stops) and len(kept.get("stop", ())) > most:
        kept["stop"] = kept["stop"][:most]
        warnings.adapted("stop", f"{target.model} takes at most {most} strings", "the first ones were sent")
    if kept.get("temperature", 0) > profile.max_temperature:
        limit = kept["temperature"] = profile.max_temperature
        warnings.adapted("temperature", f"{target.model} takes at most {limit}", "that was sent")
    return kept


def fit_extra(extra: Json, target: Target, warnings: Warnings) -> Json:
    kept = {}
    for name, value in extra.items():
        if _operator_only({name: value}):
            warnings.adapted(name, OPERATORS_ONLY_REASON)
        elif target.profile.extras:
            kept[name] = value
        else:
            warnings.adapted(name, f"{target.model} does not take it")
    return kept


def is_operators_field(name: str) -> bool:
    name = name.lower()
    return name.replace("_", "").replace("-", "") in _OPERATOR_ONLY or name.startswith(
        ("aws_", "azure_", "vertex_")
    )


def _operator_only(value: Any, nested: bool = False) -> bool:
    if isinstance(value, list):
        return any(_operator_only(child, True) for child in value)
    if not isinstance(value, dict):
        return False
    return any(
        is_operators_field(key)
        # Guided decoding carries schemas, whose property names the client may choose freely.
        or (not (nested and key == "properties") and _operator_only(child, True))
        for key, child in value.items()
    )
