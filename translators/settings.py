"""Fit a request's reasoning, sampling and unknown fields to what the model takes."""

from typing import Any

from translators.errors import Warnings
from translators.items import EFFORTS, Json, Request
from translators.profiles import Target

BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576, "max": 24576}

# Leaving these out gives what was asked for, so it needs no warning.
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

# Gateways and servers behind us read these as a host, a credential, a route or stored state.
_OPERATOR_ONLY = frozenset(
    """api_key api_base api_version base_url url host endpoint headers extra_headers default_headers
    authorization organization project region custom_llm_provider litellm_params user_config provider route
    preset model models fallbacks deployment_id previous_response_id conversation conversation_id store
    background background_options storage_routing cached_content cachedcontent data_sources mcp_servers
    vector_store_ids file_ids container id_slot lora kv_transfer_params chat_template prompt input messages
    instructions tools n best_of stream""".split()  # noqa: SIM905
)


def fit_effort(request: Request, has_tools: bool, target: Target, warnings: Warnings) -> str:
    """The nearest effort that the model takes. Empty leaves it to the model."""
    profile, effort = target.profile, request.effort
    if request.budget and not effort:
        effort = next((name for name, size in BUDGETS.items() if size >= request.budget), "xhigh")
        if profile.thinking in ("effort", "adaptive", "level"):
            warnings.adapted("reasoning.max_tokens", f"{target.model} takes no budget", "an effort was sent")
    if profile.tools_without_reasoning and has_tools and effort != "none":
        warnings.adapted(
            "reasoning_effort", f"{target.model} can't use tools and reason on this wire", "'none' was sent"
        )
        return "none"
    if not effort:
        return ""
    if profile.thinking == "none":
        if effort != "none":
            warnings.adapted("reasoning_effort", f"{target.model} is not known to reason")
        return ""
    if profile.efforts and effort not in profile.efforts:
        wanted = EFFORTS.index(effort)
        choices = [name for name in profile.efforts if name != "none"] or ["none"]
        nearest = min(choices, key=lambda name: abs(EFFORTS.index(name) - wanted))
        warnings.adapted(
            "reasoning_effort", f"{target.model} does not take '{effort}'", f"'{nearest}' was sent"
        )
        return nearest
    return effort


def fit_params(params: Json, reasoning: bool, target: Target, warnings: Warnings) -> Json:
    profile = target.profile
    sampling = profile.sampling == "yes" or (profile.sampling != "no" and not reasoning)
    if reasoning and profile.thinking == "budget" and profile.wire != "gemini":
        sampling = False
    kept = {}
    for name, value in params.items():
        if name in profile.params and (sampling or name not in _SAMPLING):
            kept[name] = value
        elif value != _DEFAULTS.get(name) and name != "cache_control":
            when = " while reasoning" if name in profile.params and profile.sampling != "no" else ""
            warnings.adapted(name, f"{target.model} does not take it{when}")
    if profile.sampling == "one" and "temperature" in kept and kept.pop("top_p", 1) != 1:
        warnings.adapted("top_p", f"{target.model} does not take it together with temperature")
    if kept.get("temperature", 0) > profile.max_temperature:
        limit = kept["temperature"] = profile.max_temperature
        warnings.adapted("temperature", f"{target.model} takes at most {limit}", "that was sent")
    return kept


def fit_extra(extra: Json, target: Target, warnings: Warnings) -> Json:
    kept = {}
    for name, value in extra.items():
        if _operator_only({name: value}):
            warnings.adapted(
                name, "only the operator's config sets hosts, credentials, routes and stored state"
            )
        elif target.profile.extras:
            kept[name] = value
        else:
            warnings.adapted(name, f"{target.model} does not take it")
    return kept


def _operator_only(value: Any, nested: bool = False) -> bool:
    if isinstance(value, list):
        return any(_operator_only(child, True) for child in value)
    if not isinstance(value, dict):
        return False
    return any(
        key.lower() in _OPERATOR_ONLY
        or key.lower().startswith(("aws_", "azure_", "vertex_"))
        # Guided decoding carries schemas, whose property names are the client's own business.
        or (not (nested and key == "properties") and _operator_only(child, True))
        for key, child in value.items()
    )
