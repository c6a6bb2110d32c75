"""A client's request, parted into the model's share and the gateway's, and the fields common to surfaces."""

from dataclasses import dataclass, field

from translators.errors import Invalid, Warnings
from translators.items import EFFORTS, Format, Json, Request, Tool
from translators.surfaces.fields import get, inside, need, number, one_of, positive, strings


@dataclass(frozen=True, slots=True)
class ToolFilter:
    names: tuple[str, ...] | None = None
    read_only: bool | None = None

    def matches(self, name: str, read_only: bool) -> bool:
        return (self.names is None or name in self.names) and self.read_only in (None, read_only)


@dataclass(slots=True)
class ServerAsk:
    """An `mcp` tool in a request."""

    label: str
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    allowed: ToolFilter | None = None
    approval: ToolFilter | None = None  # the tools that need it
    no_approval: ToolFilter | None = None  # short of these
    deferred: bool = False


@dataclass(slots=True)
class Ask:
    surface: str
    model: str
    request: Request
    body: Json
    warnings: Warnings
    stream: bool = False
    provider_stream: bool = False
    include_usage: bool = False
    hide_reasoning: bool = False
    servers: list[ServerAsk] = field(default_factory=list)
    limits: Json = field(default_factory=dict)
    fallbacks: list[str] = field(default_factory=list)
    user: str | None = None
    stored_ids: list[str] = field(default_factory=list)  # things kept at a provider that it names
    store: bool | None = None
    max_tool_calls: int | None = None
    preamble: int = 0  # how many items are this turn's own system prompt, which goes before any history
    exact: set[int] = field(default_factory=set)  # by id(), items that are just as the model made them
    approvals: dict[str, str | None] = field(default_factory=dict)  # by call id: None, or why it is denied
    truncate: bool = False  # the client's own tool rounds may be reclaimed too


COMMON = frozenset(
    """model stream stream_options provider_stream turn models user safety_identifier store metadata
    parallel_tool_calls tools tool_choice reasoning reasoning_effort temperature top_p top_k top_logprobs
    service_tier moderation prompt_cache_key prompt_cache_retention prompt_cache_options
    cache_control""".split()  # noqa: SIM905
)
_PARAMS: dict[str, type] = {
    "top_k": int,
    "top_logprobs": int,
    "service_tier": str,
    "moderation": dict,
    "prompt_cache_key": str,
    "prompt_cache_retention": str,
    "prompt_cache_options": dict,
}


def begin(surface: str, body: Json, known: frozenset[str], warnings: Warnings) -> Ask:
    request = Request([])
    ask = Ask(surface, need(body, "model", str), request, body, warnings)
    ask.stream = ask.provider_stream = get(body, "stream", bool) or False
    for name, value in body.items():
        if value is None:
            continue
        if name not in known:
            request.extra[name] = value
        elif name in _PARAMS:
            if get(body, name, _PARAMS[name]):
                request.params[name] = value
        elif name in _READERS:
            _READERS[name](ask, body, name)
    ask.user = read_user(body, "safety_identifier") or read_user(body, "user")
    return ask


def read_user(holder: Json, name: str) -> str | None:
    user = get(holder, name, str)
    if user and (len(user) > 512 or "\0" in user):
        raise Invalid(name, "must be at most 512 characters, none of them NUL")
    return user or None


def _sampling(ask: Ask, body: Json, name: str) -> None:
    ask.request.params[name] = number(body, name, 0, 2 if name == "temperature" else 1)


def _reasoning(ask: Ask, body: Json, name: str) -> None:
    request = ask.request

    def read(reasoning: Json) -> None:
        enabled = get(reasoning, "enabled", bool)
        ask.hide_reasoning = get(reasoning, "exclude", bool) or False
        request.budget = positive(reasoning, "max_tokens")
        request.effort = one_of(reasoning, "effort", EFFORTS) or one_of(body, "reasoning_effort", EFFORTS)
        if enabled is False:
            request.effort, request.budget = "none", None
        elif enabled and not (request.effort or request.budget):
            request.effort = "medium"
        for key in ("summary", "mode", "context"):
            if (value := get(reasoning, key, str)) and value != "none":
                request.params[f"reasoning.{key}"] = value
        for key in reasoning.keys() - {
            "enabled",
            "exclude",
            "max_tokens",
            "effort",
            "summary",
            "mode",
            "context",
        }:
            if reasoning[key]:
                ask.warnings.adapted(f"reasoning.{key}", "the gateway does not take it")

    one_of(body, "reasoning_effort", EFFORTS)
    inside(body, "reasoning", read)


def _options(ask: Ask, body: Json, name: str) -> None:
    match name:
        case "provider_stream":
            ask.provider_stream = need(body, name, bool)
        case "stream_options":
            ask.include_usage = (
                inside(body, name, lambda options: get(options, "include_usage", bool)) or False
            )
        case "turn":
            ask.limits = need(body, name, dict)
        case "models":
            ask.fallbacks = strings(body, name)
        case "store":
            ask.store = need(body, name, bool)
        case "metadata":
            read_metadata(body)
        case "parallel_tool_calls":
            ask.request.parallel_calls = need(body, name, bool)
        case "cache_control":
            ask.request.params[name] = read_cache(body)


_READERS = {
    "temperature": _sampling,
    "top_p": _sampling,
    "reasoning": _reasoning,
    "reasoning_effort": _reasoning,
    "provider_stream": _options,
    "stream_options": _options,
    "turn": _options,
    "models": _options,
    "store": _options,
    "metadata": _options,
    "parallel_tool_calls": _options,
    "cache_control": _options,
}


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


def read_function(function: Json) -> Tool:
    if not (name := need(function, "name", str)):
        raise Invalid("name", "must not be empty")
    return Tool(
        name,
        get(function, "description", str) or "",
        get(function, "parameters", dict) or {"type": "object", "properties": {}},
        get(function, "strict", bool) or False,
        deferred=get(function, "defer_loading", bool) or False,
        cache=read_cache(function),
    )


def read_schema_format(holder: Json) -> Format:
    name, about = get(holder, "name", str) or "answer", get(holder, "description", str) or ""
    return Format(get(holder, "schema", dict) or None, name, about, get(holder, "strict", bool) or False)


def read_server(tool: Json) -> ServerAsk:
    for name in ("connector_id", "tunnel_id"):
        if tool.get(name):
            raise Invalid(name, "is not supported. Name one of the gateway's tool servers in server_label")
    server = ServerAsk(need(tool, "server_label", str), get(tool, "server_url", str) or "")
    server.headers = dict(get(tool, "headers", dict) or {})
    if token := get(tool, "authorization", str):
        server.headers["Authorization"] = token if " " in token else f"Bearer {token}"
    for name, value in server.headers.items():
        if not (
            type(value) is str
            and value.isascii()
            and value.isprintable()
            and name.replace("-", "_").isidentifier()
        ):
            raise Invalid("headers", "must map header names to lines of ASCII")
    server.deferred = get(tool, "defer_loading", bool) or False
    if isinstance(tool.get("allowed_tools"), list):
        server.allowed = ToolFilter(tuple(strings(tool, "allowed_tools")))
    else:
        server.allowed = inside(tool, "allowed_tools", _read_filter)
    if isinstance(tool.get("require_approval"), dict):
        always, server.no_approval = inside(
            tool,
            "require_approval",
            lambda rule: [inside(rule, key, _read_filter) for key in ("always", "never")],
        )
        server.approval = always or (server.no_approval and ToolFilter())
    elif one_of(tool, "require_approval", ("always", "never")) == "always":
        server.approval = ToolFilter()
    return server


def _read_filter(rule: Json) -> ToolFilter | None:
    names = tuple(strings(rule, "tool_names")) if rule.get("tool_names") is not None else None
    return ToolFilter(names, get(rule, "read_only", bool)) if rule else None


def read_mode(ask: Ask, holder: Json, name: str) -> None:
    mode = one_of(holder, name, ("auto", "none", "required"))
    ask.request.tool_choice = "none" if mode == "none" else "required" if mode == "required" else "auto"


def check_names(tools: list[Tool]) -> None:
    seen: set[str] = set()
    for tool in tools:
        if tool.name in seen:
            raise Invalid("tools", f"has two tools that would both be named '{tool.name}'")
        seen.add(tool.name)
