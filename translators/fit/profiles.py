"""What each model accepts. The facts are in profiles.toml, and config can override any of them."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from translators.items import Json

Names = tuple[str, ...]
WireName = Literal["anthropic", "gemini", "bedrock", "openai-chat", "openai-responses"]


@dataclass(frozen=True, slots=True)
class Profile:
    like: str = ""
    """The model whose rules to use, for a name that does not say: an Azure deployment, a Bedrock ARN."""
    wire: Literal["", WireName] = ""
    """The wire to use, where the provider has several and its config names none."""
    chat_wire: Literal["", WireName] = ""
    """The wire to use instead for Chat Completions clients."""
    api_version: str = ""
    """Anthropic's `anthropic-version`, or the version in Gemini's path."""
    stream_only: bool = False
    """The provider answers only streamed requests."""
    context_window: int | None = None
    """Tokens of prompt and reply together."""
    max_output: int | None = None
    """The most tokens in one reply. It is also the default where the wire needs a limit."""
    default_output: int | None = None
    """A lower default than `max_output`. Overriding only `max_output` sets both."""
    min_output: int = 1
    """The lowest output limit that it takes."""
    max_tokens_field: str = "max_tokens"
    """The name of the output limit on the Chat wire."""
    params: Names = ()
    """The parameters that it takes, by their Chat names."""
    refused_params: Names = ()
    """The exceptions to `params`."""
    max_stops: int | None = None
    """The most stop strings that it takes."""
    max_cache_key: int | None = None
    """The most characters in `prompt_cache_key`. A longer key is replaced by its hash."""
    blank_stops: bool = True
    """A stop string can be all white space."""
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
    effort_field: str = "reasoning_effort"
    """The name of an effort on Bedrock. A dot puts it inside an object."""
    min_budget: int = 1
    """The smallest thinking budget that it takes, where Claude's rules don't apply."""
    max_budget: int | None = None
    """The largest thinking budget that it takes."""
    budget_rules: Literal["claude", "none"] = "claude"
    """`claude`: a budget is at least 1,024, below the output limit, and rules out sampling parameters."""
    thinks_by_default: bool = False
    """It reasons unless told not to."""
    thinking_off: str = ""
    """The `thinking.type` that switches Claude's reasoning off, where leaving it out does not."""
    thinking_field: bool = False
    """It has a `thinking` field of its own on the Chat wire, so a client's is passed on as it is."""
    replay_reasoning: str = ""
    """The field in which unsigned reasoning must come back. `<think>` puts it in tags before the text."""
    binds_prefix: bool = False
    """Signed reasoning is valid only after the very prompt that produced it."""
    needs_signature: bool = False
    """A call without a signature is refused, so Gemini's placeholder is sent."""
    forced_tools: Literal["yes", "without_reasoning", "no"] = "yes"
    """Whether `tool_choice` can demand a call."""
    forced_with_format: bool = True
    """It can be made to call a tool in a request that has a native output format."""
    allowed_tools: Literal["yes", "if_required", "no"] = "no"
    """Whether `tool_choice` can name the tools that may be called, so that the rest stay declared."""
    choice_none: bool = True
    """Whether `tool_choice` can forbid calls."""
    tools_without_reasoning: bool = False
    """Tools are accepted only at effort `none`."""
    serial_calls: bool = True
    """It takes `parallel_tool_calls: false`."""
    strict_tools: int = 1000
    """How many tools can be `strict`."""
    eager_arguments: bool = False
    """It holds back a call's long arguments unless the tool has `eager_input_streaming`."""
    custom_tools: bool = False
    """It takes free-text tools as they are."""
    built_in_tools: Names = ()
    """The types of Responses' client-run tools that it takes as they are, such as `shell` and `computer`."""
    tool_loading: bool = False
    """A deferred tool can be loaded without changing the start of the prompt."""
    call_ids: Literal["any", "plain", "nine", "named", "none"] = "plain"
    """`plain`: letters, digits, `_`, `-`. `nine`: nine letters or digits. `named`: `functions.NAME:N`."""
    schemas: Literal["full", "object_root", "claude"] = "full"
    """The dialect of JSON Schema. `object_root` (OpenAI's) and `claude` take no union at a tool's root."""
    refused_keywords: Names = ()
    """The schema keywords that it refuses. They move into the description."""
    lookaround: bool = True
    """A schema's `pattern` can look ahead or behind, and name Unicode properties."""
    bare_containers: bool = True
    """An array's schema can lack `items`, and a tool's can lack `properties`."""
    property_names: Literal["any", "plain"] = "any"
    """`plain`: a tool's top-level properties are up to 64 letters, digits, `_`, `.` and `-`."""
    max_optional: int | None = None
    """The most optional properties in all the schemas that it enforces in one request."""
    max_unions: int | None = None
    """The most properties with a union type in those schemas."""
    structured: Literal["native", "without_tools", "tool"] = "native"
    """Structured output is native, native only when there are no tools, or done with a tool."""
    json_mode: bool = True
    """It can be asked for any JSON object, with no schema."""
    format_description: bool = False
    """An output format has a field for its description. Otherwise the description goes in the schema."""
    web_search: Literal["yes", "without_tools", "no"] = "no"
    """It has a hosted web search."""
    search_options: Names = ()
    """The options of `web_search` that it takes."""
    search_tool: str = ""
    """The type of the search tool on the Chat wire, where it is not `web_search_options`."""
    hosted_tools: bool = False
    """It runs OpenAI's other hosted tools."""
    media: Names = ()
    """The kinds that it reads: image, pdf, audio, video, text, file."""
    image_types: Names = ()
    """The types of image that it reads. Empty passes any."""
    max_image_side: int | None = None
    """The most pixels in an image's width or height."""
    max_side_of_many: int | None = None
    """The limit on that side once a request has more than 20 images."""
    max_image_bytes: int | None = None
    """The most bytes in one image, as base64."""
    image_detail: bool = False
    """It takes an image's `detail`."""
    media_in_any_role: bool = False
    """Files can be in the assistant's messages too. Otherwise they move to the next user message."""
    file_types: Names = ()
    """The MIME types that it reads for the kind `file`. Empty passes any."""
    media_urls: Names = ()
    """The kinds that it fetches itself."""
    bucket_urls: Names = ()
    """The kinds that it reads from its own cloud's buckets."""
    bucket_scheme: str = ""
    """How the address of such a bucket begins: `gs://` or `s3://`."""
    pdf_part: Literal["file", "document_url"] = "file"
    """The type of a PDF's part on the Chat wire."""
    result_media: Names = ()
    """The kinds that can be inside a tool result. Others follow it as a user message."""
    error_media: bool = True
    """A failed tool's result can hold files too."""
    documents_beside_results: bool = True
    """A document can be in the same user turn as a tool result."""
    result_status: bool = False
    """A tool result on Bedrock can be marked as an error."""
    file_ids: bool = False
    """It takes ids of files stored with the provider."""
    caching: Literal["none", "carry", "rolling"] = "none"
    """`carry` passes `cache_control` on, and `rolling` also places markers."""
    cache_tools: bool = True
    """A marker can follow a tool or a tool result."""
    cache_calls: bool = True
    """A marker can follow a tool call."""
    prefill: bool = True
    """The last message can be the assistant's."""
    free_roles: bool = False
    """Roles need not alternate, and a system message can come anywhere."""
    system_in_input: bool = False
    """On the Responses wire the system prompt goes as the first item, since `instructions` is not cached."""
    message_names: bool = False
    """A message can have a `name`. This needs `free_roles`, since merged messages lose theirs."""
    user_after_tool: bool = True
    """A user message can follow a tool result. Otherwise its text joins the result."""
    stream_usage: bool = True
    """It takes `stream_options.include_usage` on the Chat wire."""
    sends_message_stop: bool = False
    """A stream on the Anthropic wire is cut if it lacks `message_stop`. Otherwise a stop reason ends it."""
    threads: bool = False
    """It can continue a `thread` of the Messages API. A server that ignores one would lose the history."""
    think_tags: bool = False
    """A `<think>` block at the start of its text is reasoning."""
    embed_batch: int | None = None
    """The most inputs in one embeddings request, if fewer than the wire takes."""
    embed_tokens: int | None = None
    """The most tokens in one embeddings request."""
    embed_parallel: int = 1
    """How many batches of one embeddings request are sent at once."""
    embed_format: Literal["", "inputText", "texts"] = ""
    """The body of an embeddings request on Bedrock: Titan's `inputText` or Cohere's `texts`."""
    embed_params: Names = ()
    """The fields beyond OpenAI's that it takes in an embeddings request."""
    input_type: str = ""
    """The `input_type` of an embeddings request that gives none, for a model that needs one."""
    dimensions_field: str = "dimensions"
    """The name of an embedding's size on OpenAI's wires and Bedrock. Empty if the size is fixed."""
    openai_token_ids: bool = False
    """It shares OpenAI's vocabulary, so a client's token ids mean the same words to it."""

    @property
    def default_limit(self) -> int | None:
        """The output limit for a request that gives none, on a wire that needs one."""
        if self.default_output and self.max_output:
            return min(self.default_output, self.max_output)
        return self.default_output or self.max_output


@dataclass(frozen=True, slots=True)
class Target:
    """One model at one provider, as far as translation needs to know it."""

    provider: str
    model: str
    profile: Profile
    project: str = ""  # On Vertex, paths begin with this "projects/P/locations/L".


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

    overridden: Json = {}
    for pattern, override in (overrides or {}).items():
        if fnmatchcase(model, pattern) or fnmatchcase(f"{provider}/{model}", pattern):
            overridden.update(override)
    if "max_output" in overridden:
        overridden.setdefault("default_output", None)

    def settings_on(wire: str) -> Json:
        settings: Json = {}
        for rule in _rules():
            if _applies(rule["when"], overridden.get("like") or model, wire, preset):
                settings.update(rule)
                del settings["when"]
        return settings | overridden

    if not fixed_wire:
        choice = settings_on(wire)
        for_chat = surface == "chat" and choice.get("chat_wire")
        # A wire that the operator set overrides a rule's `chat_wire`.
        if "wire" in overridden and "chat_wire" not in overridden:
            for_chat = False
        wire = for_chat or choice.get("wire") or wire
    settings = settings_on(wire) | {"wire": wire}
    return Profile(**{key: _frozen(value) for key, value in settings.items()})


def _frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def _applies(when: Json, model: str, wire: str, preset: str) -> bool:
    on_this_host = wire in when.get("wire", [wire]) and preset in when.get("preset", [preset])
    return on_this_host and bool(re.search(when.get("model", ""), model, re.IGNORECASE))


@cache
def _rules() -> list[Json]:
    rules: list[Json] = tomllib.loads(files(__package__).joinpath("profiles.toml").read_text("utf-8"))["rule"]
    return rules
