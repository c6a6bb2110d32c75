"""Read the request fields that OpenAI's surfaces have in common."""

import re

from translators.errors import Invalid, Warnings
from translators.items import Format, Json
from translators.surfaces.fields import flag, get, inside, need, number, one_of, strings
from translators.surfaces.reasoning import read_reasoning, read_thinking
from translators.surfaces.request import ClientRequest, RequestedServer, ToolFilter

COMMON_FIELDS = frozenset(
    """model stream stream_options provider_stream turn models user safety_identifier store metadata
    stream_arguments parallel_tool_calls tools tool_choice reasoning reasoning_effort temperature top_p top_k
    top_logprobs service_tier moderation prompt_cache_key prompt_cache_retention prompt_cache_options
    cache_control""".split()  # noqa: SIM905
)
_READ_ELSEWHERE = frozenset(("model", "messages", "input", "stream", "max_tokens", "tools"))
# The groups are a URL's scheme, host and path. They leave out its user, password, query and fragment.
_URL = re.compile(r"^([^:/]*://)?(?:[^/?]*@)?([^/?#]*)([^?#]*).*", re.DOTALL)
_PARAMS: dict[str, type] = {
    "top_k": int,
    "top_logprobs": int,
    "service_tier": str,
    "moderation": dict,
    "prompt_cache_key": str,
    "prompt_cache_retention": str,
    "prompt_cache_options": dict,
}


def read_common(surface: str, body: Json, known: frozenset[str], warnings: Warnings) -> ClientRequest:
    request = ClientRequest(surface, need(body, "model", str), body, warnings)
    for_model = request.for_model
    request.stream = request.provider_stream = flag(body, "stream")
    for name, value in body.items():
        if value is None:
            continue
        if name not in known:
            for_model.extra[name] = value
        elif name in _PARAMS:
            if get(body, name, _PARAMS[name]):
                for_model.params[name] = value
        elif name not in _READ_ELSEWHERE:
            _read_option(request, body, name)
    if "thinking" in for_model.extra or "output_config" in for_model.extra:
        read_thinking(request, body)
    request.user = read_user(body, "safety_identifier") or read_user(body, "user")
    return request


def read_user(holder: Json, name: str) -> str | None:
    user = get(holder, name, str)
    if user and (len(user) > 512 or "\0" in user):
        raise Invalid(name, "must be at most 512 characters, none of them NUL")
    return user or None


def named_user(body: Json) -> str | None:
    """The end user that a body names in any surface's way, for a request that its surface can't parse."""
    user = read_user(body, "safety_identifier") or read_user(body, "user")
    return user or inside(body, "metadata", lambda metadata: read_user(metadata, "user_id"))


def _read_option(request: ClientRequest, body: Json, name: str) -> None:
    match name:
        case "temperature" | "top_p":
            request.for_model.params[name] = number(body, name, 0, 2 if name == "temperature" else 1)
        case "reasoning" | "reasoning_effort":
            read_reasoning(request, body)
        case "provider_stream":
            request.provider_stream = need(body, name, bool)
        case "stream_arguments":
            request.stream_arguments = need(body, name, bool)
        case "stream_options":
            request.include_usage = inside(body, name, lambda options: flag(options, "include_usage"))
        case "turn":
            request.limits = need(body, name, dict)
        case "models":
            request.fallbacks = strings(body, name)
        case "store":
            request.store = need(body, name, bool)
        case "metadata":
            need(body, name, dict)  # Its values can be anything: LiteLLM's clients send `tags` as a list.
        case "parallel_tool_calls":
            request.for_model.parallel_calls = need(body, name, bool)
        case "cache_control":
            request.for_model.params[name] = read_cache(body)


def read_metadata(holder: Json) -> Json:
    metadata = get(holder, "metadata", dict) or {}
    if not all(type(value) is str for value in metadata.values()):
        raise Invalid("metadata", "must map strings to strings", "invalid_type")
    return metadata


def read_cache(holder: Json) -> Json | None:
    if not holder.get("cache_control"):
        return None
    ttl = inside(holder, "cache_control", lambda marker: one_of(marker, "ttl", ("5m", "1h")))
    return {"type": "ephemeral", "ttl": ttl} if ttl else {"type": "ephemeral"}


def read_format(holder: Json, schema_field: str = "") -> Format | None:
    """Chat nests the fields of a `json_schema` format under `schema_field`, and Responses does not."""
    kind = one_of(holder, "type", ("text", "json_object", "json_schema"))
    if kind == "json_object":  # llama.cpp and Fireworks take a schema beside this type.
        for place in (holder, holder.get("json_schema")):
            if isinstance(place, dict) and place.get("schema"):
                return _read_schema_format(place)
        return Format()
    if kind != "json_schema":
        return None
    if not schema_field:
        return _read_schema_format(holder)
    need(holder, schema_field, dict)
    return inside(holder, schema_field, _read_schema_format)


def _read_schema_format(holder: Json) -> Format:
    name, description = get(holder, "name", str) or "answer", get(holder, "description", str) or ""
    return Format(get(holder, "schema", dict) or None, name, description, flag(holder, "strict"))


def read_server(tool: Json, in_history: bool = False) -> RequestedServer:
    """Read an `mcp` tool, and take its credentials out of `tool`, which may be stored or echoed."""
    for name in ("connector_id", "tunnel_id"):
        if tool.get(name):
            raise Invalid(name, "is not supported. Name one of the gateway's tool servers in server_label")
    server = RequestedServer(need(tool, "server_label", str), get(tool, "server_url", str) or "")
    server.headers = dict(get(tool, "headers", dict) or {})
    if token := get(tool, "authorization", str):
        server.headers["Authorization"] = token if " " in token else f"Bearer {token}"
    for name, value in server.headers.items():
        is_line = type(value) is str and value.isascii() and value.isprintable()
        if not (is_line and name.replace("-", "_").isidentifier()):
            raise Invalid("headers", "must map header names to lines of ASCII")
    server.deferred = flag(tool, "defer_loading")
    if isinstance(tool.get("allowed_tools"), list):
        server.allowed = ToolFilter(tuple(strings(tool, "allowed_tools")))
    else:
        server.allowed = inside(tool, "allowed_tools", _read_filter)
    if isinstance(tool.get("require_approval"), dict):
        server.approval, server.no_approval = inside(tool, "require_approval", _read_approval)
    elif one_of(tool, "require_approval", ("always", "never")) == "always":
        server.approval = ToolFilter()
    server.redacted = flag(tool, "redacted")
    server.in_history = in_history
    if strip_credentials(tool, keep_path=in_history) and in_history:
        tool["redacted"] = True
    return server


def strip_credentials(tool: Json, keep_path: bool = False) -> bool:
    """Remove what could be secret from an `mcp` tool, in place, and return whether there was any.

    Some servers take a token in their path. It is kept only where a later turn has to reach the server again.
    """
    removed = [tool.pop(name, None) for name in ("authorization", "headers")]
    if url := get(tool, "server_url", str):
        tool["server_url"] = public_url(url, keep_path)
    return any(removed) or url != tool.get("server_url")


def public_url(url: str, keep_path: bool = False) -> str:
    """The URL without the parts that can hold a token."""
    return _URL.sub(r"\1\2\3" if keep_path else r"\1\2", url)


def _read_approval(rule: Json) -> tuple[ToolFilter | None, ToolFilter | None]:
    """A rule that has only `never` means that all other tools need approval."""
    always, never = inside(rule, "always", _read_filter), inside(rule, "never", _read_filter)
    return always or (never and ToolFilter()), never


def _read_filter(rule: Json) -> ToolFilter | None:
    names = tuple(strings(rule, "tool_names")) if rule.get("tool_names") is not None else None
    return ToolFilter(names, get(rule, "read_only", bool)) if rule else None


def read_mode(request: ClientRequest, holder: Json, name: str) -> None:
    # Mistral's and Anthropic's word for `required` is `any`.
    mode = "required" if holder.get(name) == "any" else one_of(holder, name, ("auto", "none", "required"))
    request.for_model.tool_choice = "none" if mode == "none" else "required" if mode == "required" else "auto"
