"""Read an alias's default `params`, with the code that reads a Chat Completions request."""

from typing import Any

from pydantic import Field, ValidationError

from gateway.config.errors import ConfigError, explain
from gateway.config.section import Section
from translators.errors import Invalid
from translators.items import Json, Request
from translators.surfaces.chat.request import parse_settings


class Params(Section):
    """These tune an answer. Tools and formats change what a client must handle, so they are not here."""

    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    stop: Any = None  # White space matters here, and a field of text would be stripped.
    seed: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    logit_bias: dict[str, int] | None = None
    reasoning_effort: str | None = None
    thinking: Json | None = None
    verbosity: str | None = None
    service_tier: str | None = None
    prompt_cache_key: str | None = None
    prompt_cache_retention: str | None = None
    extra_body: Json = Field(default_factory=dict)


def read_params(given: Json, at: str = "params") -> Request:
    """The request that holds these settings and nothing else."""
    try:
        fields = Params.model_validate(given).model_dump(exclude_none=True)
    except ValidationError as error:
        raise explain(error, Params, at) from None
    extra = fields.pop("extra_body")
    defaults = _parse(fields, at)
    if defaults.extra:
        raise ConfigError(f"{at}.thinking.type", "expected enabled, adaptive or disabled")
    for name, value in extra.items():
        if value is not None and not _is_unknown(name, value):
            raise ConfigError(
                f"{at}.extra_body.{name}", "expected only fields that the gateway does not know"
            )
    defaults.extra = extra
    return defaults


def _is_unknown(name: str, value: Any) -> bool:
    try:
        return name in _parse({name: value}, "").extra
    except ConfigError:
        return False


def _parse(fields: Json, at: str) -> Request:
    try:
        return parse_settings(fields)
    except Invalid as error:
        raise ConfigError(f"{at}.{error.param}", error.problem) from None
