"""Read a Chat Completions request.

Cursor sends this route the fields of Responses and of Anthropic's API too, in any mixture.
"""

from functools import partial

from translators.errors import Invalid, Warnings
from translators.items import Json, Message, Request, Text
from translators.surfaces.chat.conversation import join_history
from translators.surfaces.chat.functions import pair_results, read_function_choice, read_functions
from translators.surfaces.chat.messages import REFUSED, read_messages, read_system
from translators.surfaces.chat.tools import as_custom_calls, read_choice, read_tools
from translators.surfaces.common import COMMON_FIELDS, read_common, read_format, read_mode
from translators.surfaces.fields import get, inside, need, number, one_of, positive, strings
from translators.surfaces.request import ClientRequest, History
from translators.surfaces.responses import request as responses
from translators.surfaces.responses.input import read_input
from translators.surfaces.tools import read_search
from translators.transcript.packing import Seal

MAX_CHOICES = 16  # Each is a call to the provider, though rate limits count the request once.
_SETTINGS = frozenset(
    """max_tokens max_completion_tokens stop seed n presence_penalty frequency_penalty logit_bias logprobs
    prediction verbosity modalities audio response_format web_search_options functions
    function_call stop_sequences""".split()  # noqa: SIM905
)
_KNOWN = (
    COMMON_FIELDS | _SETTINGS | responses.SETTINGS | {"messages", "system", "conversation_id", "parent_id"}
)
_KNOWN_WITH_INPUT = _KNOWN | {"input", "instructions", *responses.STATEFUL}

# Beside `messages`, a field of one of these names but of another type is some other server's own.
_BORROWED = {
    "text": (dict,),
    "include": (list,),
    "truncation": (str,),
    "context_management": (list,),
    "system": (str, list),
}


def parse(body: Json, warnings: Warnings, seal: Seal, history: History | None = None) -> ClientRequest:
    has_input = body.get("input") is not None and not body.get("messages")
    if has_input or _BORROWED.keys().isdisjoint(body):
        request = read_common("chat", body, _KNOWN_WITH_INPUT if has_input else _KNOWN, warnings)
    else:
        foreign = {name for name in _BORROWED if name in body and type(body[name]) not in _BORROWED[name]}
        request = read_common("chat", body, _KNOWN - foreign, warnings)
        body = {name: value for name, value in body.items() if name not in foreign}
    if body.get("tools") is not None:
        read_tools(request, body, any_kind=has_input)
    if body.get("functions"):
        read_functions(request, body)
    if body.get("system"):
        read_system(request, body)
    if has_input:
        _read_input(request, body, seal)
    elif need(body, "messages", list) or body.get("conversation_id"):
        read_messages(request, body)
    else:
        raise Invalid("messages", "must not be empty")
    if body.get("web_search_options") is not None:  # A choice of allowed tools must know of the search.
        search = inside(body, "web_search_options", read_search)
        request.for_model.web_search = (request.for_model.web_search or {}) | search
    if isinstance(body.get("tool_choice"), dict):
        inside(body, "tool_choice", partial(read_choice, request))
    elif "tool_choice" in body:
        read_mode(request, body, "tool_choice")
    if not responses.SETTINGS.isdisjoint(body):
        responses.read_settings(request, body)
    _read_settings(request, body)
    if history:
        join_history(request, history, seal)
    elif request.calls_lack_ids:
        pair_results(request.for_model.items)
    return request


def parse_settings(fields: Json) -> Request:
    """Read fields such as `temperature` alone, with no model and no messages."""
    request = read_common("chat", {"model": "", **fields}, _KNOWN_WITH_INPUT, Warnings())
    _read_settings(request, fields)
    return request.for_model


def _read_settings(request: ClientRequest, body: Json) -> None:
    for name in body:
        if name in _SETTINGS and body[name] is not None:
            _setting(request, body, name)


def _read_input(request: ClientRequest, body: Json, seal: Seal) -> None:
    for name in (*responses.STATEFUL, "conversation_id"):
        if body.get(name):
            raise Invalid(
                name, "can't go with 'input' on this route. Use /v1/responses", "unsupported_parameter"
            )
    if body["input"] == []:
        raise Invalid("input", "must not be empty")
    if instructions := get(body, "instructions", str):
        request.for_model.items.append(Message("system", [Text(instructions)]))
    items = read_input(request, body, "input", seal)
    if request.approvals:
        raise Invalid("input", "has an approval, which can be given only on /v1/responses")
    request.for_model.items += as_custom_calls(items, request.for_model.tools)


def _setting(request: ClientRequest, body: Json, name: str) -> None:
    for_model, params = request.for_model, request.for_model.params
    match name:
        case "max_tokens" | "max_completion_tokens":
            for_model.max_tokens = positive(body, "max_completion_tokens") or positive(body, name)
        case "stop" | "stop_sequences":
            stops = [body[name]] if isinstance(body[name], str) else strings(body, name)
            if stops := [stop for stop in stops if stop]:
                params["stop"] = [*params.get("stop", ()), *stops]
        case "seed":
            params[name] = need(body, name, int)
        case "n":
            request.choices = need(body, name, int)
            if not 1 <= request.choices <= MAX_CHOICES:
                raise Invalid(name, f"must be from 1 to {MAX_CHOICES}")
            request.needs_new_ids |= request.choices > 1  # Some servers number each reply's calls from zero.
        case "function_call" if body[name]:
            read_function_choice(request, body)
        case "presence_penalty" | "frequency_penalty":
            params[name] = number(body, name, -2, 2)
        case "logit_bias" | "prediction" if need(body, name, dict):
            params[name] = body[name]
        case "logprobs" if need(body, name, bool):
            params[name] = True
        case "verbosity":
            params[name] = one_of(body, name, ("low", "medium", "high"))
        case "modalities" if "audio" in strings(body, name):
            raise Invalid(
                name, "can't include audio: the gateway does not return speech", "unsupported_parameter"
            )
        case "modalities" if "image" in body[name]:
            params[name] = body[name]
        case "response_format":
            for_model.format = inside(body, name, partial(read_format, schema_field="json_schema"))
        case "audio" if body[name]:
            raise Invalid(name, REFUSED[name], "unsupported_parameter")
