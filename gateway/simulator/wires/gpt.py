"""What OpenAI's two wires share: the error shape, the model list and what its own models refuse."""

import re
from typing import Any

from ..rules import between, need, one_of
from ..script import Json, Refuse

CREATED = 1_767_225_600
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


def version(model: str) -> float | None:
    """None for anything but OpenAI's own hosted models. The o-series counts as 5: it always reasons."""
    if found := re.match(r"gpt-(\d+(?:\.\d+)?)", model):
        return float(found[1])
    return 5 if re.match(r"o\d(-|$)", model) else None


def reasons(model: str, effort: str | None) -> bool:
    number = version(model) or 0
    if number < 5:
        return False
    return effort != "none" if effort else not 5.1 <= number <= 5.4


def check_parameters(model: str, body: Json, effort: str | None) -> None:
    between(body.get("temperature"), 0, 2, "temperature")
    between(body.get("top_p"), 0, 1, "top_p")
    if (number := version(model)) is None:
        return
    if effort is not None:
        one_of(effort, EFFORTS, "reasoning.effort")
        always_reasons = number < 5.1 or "astra" in model or model.startswith("gpt-6.1-sol")
        refused = (
            number < 5 or (effort == "none" and always_reasons) or (effort == "minimal" and number >= 5.6)
        )
        message = f"Unsupported value: reasoning effort '{effort}' is not supported with this model."
        need(not refused, message, code="unsupported_value", param="reasoning.effort")
    if reasons(model, effort):
        for name, default in {"temperature": 1, "top_p": 1, "logprobs": False, "top_logprobs": 0}.items():
            supported(body.get(name) in (None, default), name)


def supported(condition: object, name: str) -> None:
    message = f"Unsupported parameter: '{name}' is not supported with this model."
    need(condition, message, code="unsupported_parameter", param=name)


def check_strict_schema(schema: Any, where: str) -> None:
    if not isinstance(schema, dict):
        return
    properties = schema.get("properties") or {}
    if schema.get("type") == "object":
        closed = schema.get("additionalProperties") is False
        need(closed, f"Invalid schema for {where}: 'additionalProperties' is required to be false.")
        complete = properties.keys() <= set(schema.get("required", []))
        need(complete, f"Invalid schema for {where}: 'required' must include every key in properties.")
    nested = [*properties.values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", [])]
    for inner in [*nested, schema.get("items")]:
        check_strict_schema(inner, where)


def error(refuse: Refuse) -> Json:
    kind = "server_error" if refuse.status >= 500 else "invalid_request_error"
    code = refuse.code or {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(refuse.status)
    if refuse.status == 429:
        kind = "insufficient_quota" if code == "insufficient_quota" else "rate_limit_error"
    return {"error": {"message": refuse.message, "type": kind, "param": refuse.param, "code": code}}


def listing(models: list[str]) -> Json:
    data = [{"id": name, "object": "model", "created": CREATED, "owned_by": "simulator"} for name in models]
    return {"object": "list", "data": data}
