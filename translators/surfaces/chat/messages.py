"""Read Chat's messages. Their content can also be Anthropic's blocks or Responses' parts."""

from functools import partial

from translators.errors import Invalid
from translators.items import Call, Item, Json, Message, Part, Reasoning, Result, Text, to_json
from translators.surfaces import files
from translators.surfaces.chat import blocks
from translators.surfaces.chat.details import read_detail
from translators.surfaces.chat.functions import answered_call, read_function_call
from translators.surfaces.chat.tools import as_custom_calls
from translators.surfaces.common import read_cache
from translators.surfaces.fields import each, flag, get, inside, need
from translators.surfaces.request import ClientRequest
from translators.surfaces.responses.input import read_part

_USUAL = frozenset(("role", "content", "tool_calls"))  # `_read_extras` reads none of these.
REFUSED = {"audio": "is not supported: the gateway does not return speech"}


def read_messages(request: ClientRequest, body: Json) -> None:
    """Add the messages to the transcript, once the tools have been read."""
    items: list[Item] = []
    each(body, "messages", partial(_message, request, items))
    request.for_model.items += as_custom_calls(items, request.for_model.tools)


def read_system(request: ClientRequest, body: Json) -> None:
    """Add the system prompt that Anthropic's API has outside of the messages."""
    request.for_model.items.append(Message("system", _parts(request, body, "system")))


def _message(request: ClientRequest, items: list[Item], message: Json) -> None:
    role, content = message.get("role"), message.get("content")
    parts: list[Part]
    others: list[Item] = []
    if type(content) is str:
        parts = [Text(content)]
    elif type(content) is list:
        parts = []
        for block in each(message, "content", partial(_block, request, role)):
            if isinstance(block, Part):
                parts.append(block)
            else:
                others.append(block)
    elif content is None and role in ("assistant", "tool", "function"):
        parts = []
    else:
        need(message, "role", str)
        raise Invalid("content", "must be a string or an array of parts", "invalid_type")
    cache = read_cache(message) if "cache_control" in message else None

    if role == "tool":
        if parts or not others:
            items.append(_result(need(message, "tool_call_id", str), parts, cache))
        items += others
        return
    if role == "function":
        items.append(_result(answered_call(request, message), parts, cache))
        return
    if cache and parts:
        parts[-1].cache, cache = cache, None
    if role == "assistant":
        _assistant(request, items, message, parts, others, cache)
    elif role == "user":
        items += others
        if parts or not others:
            items.append(Message("user", parts, get(message, "name", str) or ""))
    elif role in ("system", "developer"):
        items.append(Message("system", parts))
    else:
        raise Invalid("role", "must be one of system, developer, user, assistant, tool, function")


def _assistant(
    request: ClientRequest,
    items: list[Item],
    message: Json,
    parts: list[Part],
    others: list[Item],
    cache: Json | None,
) -> None:
    if others or not _USUAL.issuperset(message):
        _read_extras(request, items, message, parts, others)
    if parts:
        items.append(Message("assistant", parts))
    calls = each(message, "tool_calls", _call) if message.get("tool_calls") is not None else []
    if others:  # A call can be there in both forms.
        listed = {call.id for call in calls}
        calls += [item for item in others if isinstance(item, Call) and item.id not in listed]
    if message.get("function_call") and not calls:  # Some servers repeat a tool call there.
        calls = read_function_call(request, len(items), message)
    if calls:
        calls[-1].cache = calls[-1].cache or cache
        items += calls


def _read_extras(
    request: ClientRequest, items: list[Item], message: Json, parts: list[Part], others: list[Item]
) -> None:
    """Add an assistant message's reasoning to `items`, and its refusal and images to `parts`."""
    if message.get("reasoning_details"):
        items += each(message, "reasoning_details", read_detail)
    elif type(thought := message.get("reasoning_content") or message.get("reasoning")) is str:
        items.append(Reasoning(thought))
    elif others:
        items += [item for item in others if isinstance(item, Reasoning)]
    if message.get("refusal"):
        parts.append(Text(need(message, "refusal", str)))
    if message.get("images"):
        parts += each(message, "images", partial(_part, request))
    if message.get("audio"):
        raise Invalid("audio", REFUSED["audio"], "unsupported_parameter")


def _call(call: Json) -> Call:
    if call.get("custom") is not None:
        tool, text = inside(
            call, "custom", lambda custom: (need(custom, "name", str), need(custom, "input", str))
        )
        return Call(need(call, "id", str), tool, to_json({"input": text}), cache=read_cache(call))
    function = need(call, "function", dict)
    name, arguments = function.get("name"), function.get("arguments") or ""
    if type(name) is not str:
        raise Invalid("function.name", "must be a string", "invalid_type")
    arguments = arguments if type(arguments) is str else to_json(arguments)
    made = Call(need(call, "id", str), name, arguments)  # A keyword argument makes this much slower.
    if "cache_control" in call:
        made.cache = read_cache(call)
    return made


def _part(request: ClientRequest, part: Json) -> Part:
    parsed: Part
    match kind := part.get("type"):
        case "text" | "refusal":
            parsed = Text(need(part, kind, str))
        case "image_url" | "video_url":
            mime = "image/jpeg" if kind == "image_url" else "video/mp4"
            if type(part.get(kind)) is str:
                parsed = files.from_address(request, part, kind, mime)
            else:
                parsed = inside(part, kind, lambda source: files.from_address(request, source, "url", mime))
                parsed.detail = inside(part, kind, lambda source: get(source, "detail", str)) or ""
        case "input_audio":
            parsed = inside(part, kind, files.read_audio)
        case "file":
            parsed = inside(part, kind, partial(files.read_file, request))
        case "image" | "document" if "source" in part:
            parsed = blocks.read_source(request, part)
        case "input_text" | "output_text" | "input_image" | "input_file":
            return read_part(request, part)
        case _:
            raise Invalid("type", "must be one of text, image_url, input_audio, file")
    parsed.cache = read_cache(part)
    return parsed


def _parts(request: ClientRequest, holder: Json, name: str) -> list[Part]:
    return (
        [Text(holder[name])] if type(holder.get(name)) is str else each(holder, name, partial(_part, request))
    )


def _block(request: ClientRequest, role: object, block: Json) -> Part | Item:
    """A part of a message, or one of Anthropic's blocks that stands for an item of its own."""
    match block.get("type"):
        case "text":
            return Text(need(block, "text", str), read_cache(block))
        case "tool_use" | "tool_call" if role == "assistant":
            return blocks.read_call(block)
        case "thinking" | "redacted_thinking" | "reasoning" if role == "assistant":
            return blocks.read_thinking(block)
        case "tool_result" if role in ("user", "tool"):
            parts, call_id = _parts(request, block, "content"), need(block, "tool_use_id", str)
            return _result(call_id, parts, read_cache(block), flag(block, "is_error"))
    return _part(request, block)


def _result(call_id: str, parts: list[Part], cache: Json | None, error: bool = False) -> Result:
    result = Result(call_id, parts, error)
    for part in parts:  # A cache marker on a part moves to the whole result.
        cache, part.cache = cache or part.cache, None
    result.cache = cache
    return result
