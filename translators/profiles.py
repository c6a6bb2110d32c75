"""What each model accepts. The facts are in profiles.toml, and config can override any of them."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from translators.items import Json

Names = tuple[str, ...]
WireName = Literal["", "anthropic", "gemini", "bedrock", "openai-chat", "openai-responses"]


@dataclass(frozen=True, slots=True)
class Profile:
    wire: WireName = ""
    """The wire to use, where the provider has several and its config names none."""
    chat_wire: WireName = ""
    """The wire to use instead for Chat Completions clients."""
    api_version: str = ""
    """Anthropic's `anthropic-version`, or the version in Gemini's path."""
    stream_only: bool = False
    """The provider answers only streamed requests."""
    context_window: int | None = None
    """Tokens of prompt and reply together."""
    max_output: int | None = None
    """The most tokens in one reply, and the default where the wire needs a limit."""
    max_tokens_field: str = "max_tokens"
    """The name of that limit on the Chat wire."""
    params: Names = ()
    """The parameters that it takes, by their Chat names."""
    extras: bool = False
    """Unknown request fields are passed on."""
    sampling: Literal["yes", "one", "without_reasoning", "no"] = "yes"
    """Whether it takes `temperature`, `top_p` and the like. `one`: not both, and not while reasoning."""
    max_temperature: float = 2.0
    """Higher temperatures are lowered to this."""
    thinking: Literal["none", "effort", "object", "adaptive", "budget", "level"] = "none"
    """How reasoning is asked for. `object` is OpenRouter's `reasoning`."""
    efforts: Names = ()
    """The efforts that it takes, `none` if reasoning can be switched off. Empty passes any."""
    thinks_by_default: bool = False
    """It reasons unless told not to."""
    thinking_off: str = ""
    """The `thinking.type` that switches Claude's reasoning off, where leaving it out does not."""
    replay_reasoning: str = ""
    """The field in which unsigned reasoning must come back."""
    binds_prefix: bool = False
    """Signed reasoning is valid only after the very prompt that produced it."""
    needs_signature: bool = False
    """A call without a signature is refused, so Gemini's placeholder is sent."""
    forced_tools: Literal["yes", "without_reasoning", "no"] = "yes"
    """Whether `tool_choice` can demand a call."""
    tools_without_reasoning: bool = False
    """Tools are accepted only at effort `none`."""
    serial_calls: bool = True
    """It takes `parallel_tool_calls: false`."""
    strict_tools: int = 1000
    """How many tools can be `strict`."""
    custom_tools: bool = False
    """It takes free-text tools as they are."""
    tool_loading: bool = False
    """A deferred tool can be loaded without changing the start of the prompt."""
    call_ids: Literal["any", "plain", "nine", "none"] = "plain"
    """`plain`: letters, digits, `_` and `-`. `nine`: nine letters or digits. `none`: ids are not sent."""
    schemas: Literal["full", "claude"] = "full"
    """The dialect of JSON Schema."""
    structured: Literal["native", "without_tools", "tool"] = "native"
    """Structured output is native, native only when there are no tools, or done with a tool."""
    json_mode: bool = True
    """It can be asked for any JSON object, with no schema."""
    web_search: Literal["yes", "without_tools", "no"] = "no"
    """It has a hosted web search."""
    hosted_tools: bool = False
    """It runs OpenAI's other hosted tools."""
    media: Names = ()
    """The kinds that it reads: image, pdf, audio, video, text, file."""
    media_urls: Names = ()
    """The kinds that it fetches itself."""
    result_media: Names = ()
    """The kinds that can be inside a tool result. Others follow it as a user message."""
    result_status: bool = False
    """A tool result on Bedrock can be marked as an error."""
    file_ids: bool = False
    """It takes ids of files stored with the provider."""
    caching: Literal["none", "carry", "rolling"] = "none"
    """`carry` passes `cache_control` on, and `rolling` also places markers."""
    cache_tools: bool = True
    """A marker can follow a tool or a tool result."""
    prefill: bool = True
    """The last message can be the assistant's."""
    free_roles: bool = False
    """Roles need not alternate, and a system message can come anywhere."""
    user_after_tool: bool = True
    """A user message can follow a tool result. Otherwise its text joins the result."""
    stream_usage: bool = True
    """It takes `stream_options.include_usage` on the Chat wire."""


@dataclass(frozen=True, slots=True)
class Target:
    """One model at one provider, as far as translation needs to know it."""

    provider: str
    model: str
    profile: Profile
    project: str = ""  # on Vertex, the "projects/P/locations/L" that its paths begin with


def profile_for(
    model: str,
    wire: str,
    *,
    provider: str = "",
    preset: str = "",
    fixed_wire: bool = True,
    surface: str = "",
    overrides: Mapping[str, Json] | None = None,
) -> Profile:
    """Apply every matching rule in order, then the overrides whose glob matches the model."""

    def settings_on(wire: str) -> Json:
        settings: Json = {}
        for rule in _matching(model, wire, preset):
            settings.update(rule)
        for pattern, override in (overrides or {}).items():
            if fnmatchcase(model, pattern) or fnmatchcase(f"{provider}/{model}", pattern):
                settings.update(override)
        return settings

    if not fixed_wire:
        choice = settings_on(wire)
        wire = (surface == "chat" and choice.get("chat_wire")) or choice.get("wire") or wire
    settings = settings_on(wire) | {"wire": wire}
    return Profile(**{key: _frozen(value) for key, value in settings.items()})


def _frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def _matching(model: str, wire: str, preset: str) -> Iterator[Json]:
    for rule in _rules():
        when = rule["when"]
        if (
            wire in when.get("wire", [wire])
            and preset in when.get("preset", [preset])
            and re.search(when.get("model", ""), model, re.IGNORECASE)
        ):
            yield {key: value for key, value in rule.items() if key != "when"}


@cache
def _rules() -> list[Json]:
    rules: list[Json] = tomllib.loads(files(__package__).joinpath("profiles.toml").read_text("utf-8"))["rule"]
    return rules
