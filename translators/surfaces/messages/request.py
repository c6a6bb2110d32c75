"""Read a Messages request twice: as the client wrote it for Claude, and in neutral words for the rest."""

from collections.abc import Callable
from functools import partial

from translators.errors import Invalid, Warnings
from translators.items import EFFORTS, Format, Json, Message, Native, Part, Text
from translators.surfaces.cache_control import NO_STORE
from translators.surfaces.common import public_url, read_server, read_user
from translators.surfaces.fields import each, get, inside, need, number, positive, strings
from translators.surfaces.messages.content import ContentReader, read_marker
from translators.surfaces.messages.references import note_references
from translators.surfaces.messages.signatures import DIALECT
from translators.surfaces.messages.tools import is_closed, read_choice, read_tool
from translators.surfaces.request import ClientRequest, History, RequestedServer
from translators.surfaces.tags import without_tags
from translators.surfaces.tools import without_repeats
from translators.transcript.packing import Seal

_GATEWAY_FIELDS = ("model", "provider_stream", "stream_arguments", "turn", "models", "store")
_TRANSLATED = frozenset(
    """messages system tools tool_choice max_tokens temperature top_p top_k stop_sequences thinking
    output_config output_format stream metadata cache_control""".split()  # noqa: SIM905
)
# Other providers do as these values say without being told, so leaving them out needs no warning.
_HARMLESS = {
    "service_tier": "auto",
    "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
}
# Claude Code's first system block is for Anthropic's billing. It changes often, and spoils other caches.
_BILLING = "x-anthropic-billing-header"
_HEADERS = ("anthropic-version", "anthropic-beta")


def parse(body: Json, warnings: Warnings, seal: Seal, history: History | None = None) -> ClientRequest:
    request = ClientRequest("messages", need(body, "model", str), body, warnings, needs_new_ids=True)
    _read_gateway_fields(request, body)
    for_model = request.for_model
    source = for_model.source = Native(
        without_tags({name: body[name] for name in body if name not in _GATEWAY_FIELDS}), DIALECT
    )
    for_model.client_loads_tools = True
    if body.get("tools"):
        each(body, "tools", partial(_read_tool, request))
        for_model.tools = without_repeats(for_model.tools)
        source.block["tools"] = [tool for tool in body["tools"] if tool.get("type") != "mcp"]
    inside(body, "tool_choice", partial(read_choice, request))

    if parts := _system(body):
        for_model.items.append(Message("system", parts, source=source))
    # A thread whose last reply paused is resumed with no new message.
    if not need(body, "messages", list) and not _is_continuation(body.get("thread")):
        raise Invalid("messages", "must not be empty")
    reader = ContentReader(request)
    reader.read_messages(body["messages"])
    for tool in for_model.tools if reader.loaded else ():
        tool.deferred &= tool.name not in reader.loaded

    _read_settings(request, body)
    for name in [name for name in source.block if name not in _TRANSLATED]:
        _read_untranslated(request, name, source.block)
    return request


def read_headers(request: ClientRequest, header: Callable[[str], str]) -> None:
    for name in _HEADERS:
        value = header(name)
        if not (value.isascii() and value.isprintable()):
            raise Invalid(name, "must be a line of ASCII")
        if value:
            request.for_model.source_headers[name] = value


def _read_gateway_fields(request: ClientRequest, body: Json) -> None:
    request.stream = get(body, "stream", bool) or False
    upstream = get(body, "provider_stream", bool)
    request.provider_stream = request.stream if upstream is None else upstream
    request.limits, request.fallbacks = get(body, "turn", dict) or {}, strings(body, "models")
    request.stream_arguments, request.streams_arguments_by_default = get(body, "stream_arguments", bool), True
    request.runs_partial_json = True
    request.store = get(body, "store", bool)
    if "thread" in body or "diagnostics" in body:  # The client needs the id of a message that Claude holds.
        request.cache_control = NO_STORE
    request.user = inside(body, "metadata", lambda metadata: read_user(metadata, "user_id"))


def _read_tool(request: ClientRequest, entry: Json) -> None:
    if entry.get("type") == "mcp":
        request.servers.append(read_server(entry))
    else:
        tool = read_tool(request, entry)
        tool.cache = read_marker(entry)
        request.for_model.tools.append(tool)


def _system(body: Json) -> list[Part]:
    if type(body.get("system")) is str:
        return [Text(body["system"])]
    texts = each(body, "system", lambda block: Text(get(block, "text", str) or "", read_marker(block)))
    return [text for text in texts if not text.text.startswith(_BILLING)]


def _read_settings(request: ClientRequest, body: Json) -> None:
    for_model = request.for_model
    # A limit of 0 asks Claude only to fill its cache. The nearest that others take is one token.
    for_model.max_tokens = 1 if body.get("max_tokens") == 0 else positive(body, "max_tokens")
    params = {
        "temperature": number(body, "temperature", 0, 2),
        "top_p": number(body, "top_p", 0, 1),
        "top_k": get(body, "top_k", int),
        "stop": [stop for stop in strings(body, "stop_sequences") if stop] or None,
        "cache_control": read_marker(body),
    }
    for_model.params |= {name: value for name, value in params.items() if value is not None}
    inside(body, "output_config", partial(_read_output_config, request))
    inside(body, "output_format", partial(_read_format, request))
    for message in body["messages"]:  # A system message can change these from its place onwards.
        if "output_config" in message:
            inside(message, "output_config", partial(_read_output_config, request))
    inside(body, "thinking", partial(_read_thinking, request))


def _read_output_config(request: ClientRequest, config: Json) -> None:
    for name, value in config.items():
        if name == "effort" and value in EFFORTS:
            request.for_model.effort = value
        elif name == "format":
            inside(config, name, partial(_read_format, request))
        elif value is not None:
            request.for_model.untranslated[f"output_config.{name[:100]}"] = False


def _read_format(request: ClientRequest, wanted: Json) -> None:
    if schema := get(wanted, "schema", dict):
        request.for_model.format = Format(schema, strict=is_closed(schema))
    elif wanted:
        request.for_model.untranslated["output_config.format"] = True


def _read_thinking(request: ClientRequest, thinking: Json) -> None:
    for_model, kind = request.for_model, thinking.get("type")
    # A client that did not ask for thinking may read the first block as text, so others' is hidden.
    request.hide_reasoning = kind in (None, "disabled")
    request.returns_signatures = not request.hide_reasoning
    if kind == "disabled":
        for_model.effort = "none"
    elif kind == "enabled":
        for_model.budget = positive(thinking, "budget_tokens")
    if not request.hide_reasoning and thinking.get("display") != "omitted":
        for_model.params["reasoning.summary"] = "auto"


def _read_untranslated(request: ClientRequest, name: str, fields: Json) -> None:
    value = fields[name]
    if name == "mcp_servers":
        request.provider_servers = each(fields, name, _provider_server)
        # The body may be kept in the turn's record, and no credential must be.
        request.body[name] = [{"name": s.label, "url": public_url(s.url)} for s in request.provider_servers]
    elif name == "fallbacks" and isinstance(value, str):
        request.other_models.append("*")  # Anthropic chooses the models, so the key must allow any.
    else:
        note_references(request, {name: value})
    if value and value != _HARMLESS.get(name):
        # A thread that is continued has its history at Anthropic, so no other provider could answer it.
        request.for_model.untranslated[name[:100]] = name == "thread" and _is_continuation(value)


def _is_continuation(thread: object) -> bool:
    return isinstance(thread, dict) and thread.get("type") == "continue"


def _provider_server(server: Json) -> RequestedServer:
    return RequestedServer(need(server, "name", str), need(server, "url", str))
