"""The Responses API, with its stored responses."""

import json
from collections.abc import Iterator
from itertools import count
from typing import Any

from ..exchange import Exchange
from ..framing import Frame, sse
from ..rules import Refused, between, matches, need, one_of, only, unique, words
from ..script import Block, Call, Json, Refuse, Reply, Text, Thinking, Usage
from . import built_in, gpt, vendors
from .gpt import error as error
from .gpt import listing as listing

STREAM_TYPE = "text/event-stream; charset=utf-8"
PING = b": keep-alive\n\n"
GARBAGE = b'event: response.output_text.delta\ndata: {"type":"response.output_text.delta","del\n\n'

FIELDS = words(
    "access_programs background background_options context_management conversation image include input "
    "instructions max_output_tokens max_tool_calls metadata model moderation parallel_tool_calls "
    "previous_response_id prompt prompt_cache_key prompt_cache_options prompt_cache_retention reasoning "
    "safety_identifier service_tier storage_routing store stream stream_options temperature text tool_choice "
    "tools top_logprobs top_p truncation user"
)
CALLS = ("function_call", "custom_tool_call")
OUTPUTS = ("function_call_output", "custom_tool_call_output")
LOADERS = ("additional_tools", "tool_search_output")
ID_PREFIXES = {"message": "msg", "function_call": "fc", "reasoning": "rs"}
ID_PREFIXES |= {"web_search_call": "ws", "code_interpreter_call": "ci", "file_search_call": "fs"}
ID_PREFIXES |= built_in.PREFIXES
# A hosted tool's item needs these fields when it comes back.
HOSTED_FIELDS = {
    "web_search_call": ("action",),
    "code_interpreter_call": ("id", "code", "container_id"),
    "file_search_call": ("id", "queries"),
}


def _kind(item: Json) -> str:
    return item.get("type") or ("message" if "role" in item else "item_reference")


def _texts(content: Any) -> list[str]:
    return [content] if isinstance(content, str) else [part["text"] for part in content if "text" in part]


def _input(body: Json) -> list[Json]:
    given = body.get("input") or []
    return [{"role": "user", "content": given}] if isinstance(given, str) else list(given)


def _stored_item(x: Exchange, item: Json) -> Json:
    if x.account.accept_foreign:
        return x.account.items.get(item["id"], item)
    if item["id"] not in x.account.items:
        hint = " Items are not persisted when `store` is set to false." * (x.seen.body.get("store") is False)
        raise Refused(f"Item with id '{item['id']}' not found.{hint}", 404, param="input")
    return x.account.items[item["id"]]


def _namespaces(x: Exchange, history: list[Json]) -> dict[str, str]:
    """Each function's namespace, if it has one. A function that was loaded is alone in one of its name."""
    declared = x.seen.body.get("tools") or []
    loaded = [tool for item in history if _kind(item) in LOADERS for tool in item["tools"]]
    found = {tool["name"]: tool["name"] for tool in loaded if tool["type"] == "function"}
    for tool in declared + loaded:
        if tool["type"] == "namespace":
            found |= {inner["name"]: tool["name"] for inner in tool["tools"]}
    for tool in declared:
        if tool["type"] == "function" and not tool.get("defer_loading"):
            found.pop(tool.get("name"), None)
    return found if gpt.version(x.seen.model) else {}


def read(x: Exchange) -> None:
    seen, body = x.seen, x.seen.body
    if previous := body.get("previous_response_id"):
        need(
            previous in x.account.responses or x.account.accept_foreign,
            f"Previous response with id '{previous}' not found.",
            code="previous_response_not_found",
            param="previous_response_id",
        )
        x.history += x.account.responses.get(previous, [])
    x.history += [_stored_item(x, i) if _kind(i) == "item_reference" else i for i in _input(body)]
    seen.tools = [tool.get("name", tool["type"]) for tool in body.get("tools") or []]
    if body.get("instructions"):
        seen.add_text("system", body["instructions"])
    for item in x.history:
        kind = _kind(item)
        if kind == "message":
            for text in _texts(item["content"]):
                seen.add_text(item["role"], text)
        elif kind in CALLS:
            seen.add_call(item["name"], item.get("arguments") or item.get("input", ""), item["call_id"])
        elif kind in OUTPUTS:
            seen.add_result("".join(_texts(item["output"])))
        elif kind in built_in.FIELDS:
            built_in.read(x, item)
        elif kind == "reasoning" and item.get("encrypted_content"):
            seen.signatures.append(item["encrypted_content"])


def check(x: Exchange) -> None:
    body, own = x.seen.body, gpt.version(x.seen.model) is not None
    if own:
        only(body, FIELDS)
    chained = body.get("previous_response_id")
    need(not (chained and body.get("conversation")), "'conversation' excludes 'previous_response_id'.")
    elsewhere = (
        body.get("conversation") or body.get("prompt") or (chained and chained not in x.account.responses)
    )
    need(x.history or elsewhere, "One of 'input' or 'previous_response_id' must be provided.", param="input")
    between(body.get("max_output_tokens"), 16, 10_000_000, "max_output_tokens")
    effort = (body.get("reasoning") or {}).get("effort")
    gpt.check_parameters(x.seen.model, body, effort)
    if x.seen.model.startswith("grok-"):
        vendors.check_effort(x.seen.model, effort)
    _check_tools(x)
    items = _input(body)
    unique((item["id"] for item in x.history if item.get("id")), "Duplicate item found with id")
    for i, item in enumerate(items):
        _check_item(item, f"input[{i}]", own)
        if _kind(item) == "reasoning":
            _check_reasoning(x, item, items[i + 1] if i + 1 < len(items) else None)
    _check_namespaces(x)
    if not elsewhere:
        _check_pairs(x)


def _check_tools(x: Exchange) -> None:
    body = x.seen.body
    functions = [tool for tool in body.get("tools") or [] if tool["type"] == "function"]
    for i, tool in enumerate(functions):
        need("name" in tool, f"Missing required parameter: 'tools[{i}].name'.", param=f"tools[{i}].name")
        matches(tool["name"], "[a-zA-Z0-9_-]{1,128}", f"tools[{i}].name")
    unique((tool["name"] for tool in functions), "Invalid 'tools': duplicate name")
    built_in.check_tools(body)
    choice = body.get("tool_choice") or "auto"
    if isinstance(choice, str):
        one_of(choice, ("auto", "none", "required"), "tool_choice")
        need(choice != "required" or x.seen.tools, "Tool choice 'required' must be specified with 'tools'.")
    elif choice["type"] == "allowed_tools":
        named = [tool.get("name", tool["type"]) for tool in choice["tools"]]
        gpt.check_allowed_tools(choice, named, [*x.seen.tools, *_namespaces(x, x.history)])
    elif choice["type"] in ("function", "custom"):
        need(
            choice["name"] in x.seen.tools, f"Tool choice '{choice['name']}' not found in 'tools' parameter."
        )
    elif choice["type"] in built_in.TOOLS:
        need(choice["type"] != "local_shell", "Invalid value: 'local_shell'.", param="tool_choice.type")
        need(
            choice["type"] in x.seen.tools, f"Tool choice '{choice['type']}' not found in 'tools' parameter."
        )
    loaded = [tool for item in _input(body) if _kind(item) in LOADERS for tool in item["tools"]]
    functions += [tool for tool in loaded if tool["type"] == "function"]
    gpt.check_schemas(x.seen.model, functions, (body.get("text") or {}).get("format") or {})


def _check_item(item: Json, where: str, own: bool) -> None:
    kind = _kind(item)
    if own and item.get("id") and kind in ID_PREFIXES:
        matches(item["id"], f"{ID_PREFIXES[kind]}.{{1,62}}", f"{where}.id")
    if kind == "message":
        one_of(item["role"], ("user", "assistant", "system", "developer"), f"{where}.role")
        said = ("output_text", "refusal")
        kinds = (
            said
            if item["role"] == "assistant"
            else ("input_text", "input_image", "input_file", "input_audio")
        )
        for j, part in enumerate([] if isinstance(item["content"], str) else item["content"]):
            one_of(part["type"], kinds, f"{where}.content[{j}].type")
    elif kind in CALLS + OUTPUTS:
        matches(item["call_id"], ".{1,64}", f"{where}.call_id")
    elif kind in built_in.FIELDS:
        built_in.check_item(item, where)
    for name in HOSTED_FIELDS.get(kind, ()):
        need(name in item, f"Missing required parameter: '{where}.{name}'.", param=f"{where}.{name}")
    parts = item.get("output" if kind in OUTPUTS else "content")
    for j, part in enumerate(parts if own and isinstance(parts, list) else []):
        gpt.check_file(part.get("image_url") or part.get("file_data") or "", f"{where}[{j}]")
    if kind == "function_call":
        matches(item["name"], "[a-zA-Z0-9_-]{1,128}", f"{where}.name")
        need(isinstance(item["arguments"], str), f"Invalid type for '{where}.arguments': expected a string.")
    elif kind in OUTPUTS and isinstance(item["output"], str):
        need(len(item["output"]) <= 10_485_760, f"Invalid '{where}.output': string too long.")


def _check_reasoning(x: Exchange, item: Json, following: Json | None) -> None:
    need(isinstance(item.get("summary"), list), "Missing required parameter: 'summary'.", param="input")
    if sealed := item.get("encrypted_content"):
        need(
            x.account.accept_foreign or x.verify(sealed, "reasoning") is not None,
            f"The encrypted content for item {item.get('id')} could not be verified.",
            code="invalid_encrypted_content",
        )
    elif item.get("id"):
        _stored_item(x, item)
    # OpenAI knows the item that followed by its id, unless nothing was stored.
    stateless = sealed and x.seen.body.get("store") is False
    attached = (
        following and following.get("role") in (None, "assistant") and (stateless or following.get("id"))
    )
    need(
        attached or not gpt.version(x.seen.model) or not item.get("id"),
        f"Item '{item.get('id')}' of type 'reasoning' was provided without its required following item.",
        param="input",
    )


def _check_namespaces(x: Exchange) -> None:
    namespaces = _namespaces(x, [])
    for i, item in enumerate(x.history):
        if _kind(item) in LOADERS:
            namespaces = _namespaces(x, x.history[: i + 1])
        elif _kind(item) == "function_call" and item["name"] in namespaces:
            need(
                item.get("namespace"),
                f"Missing namespace for function_call '{item['name']}'. It does not exist in the default "
                "namespace. Round-trip the model's function_call item with its namespace field included.",
                param="input",
            )


def _check_pairs(x: Exchange) -> None:
    waiting: dict[str, str] = {}  # Each unanswered call's type, by its id.
    for item in x.history:
        kind = _kind(item)
        if kind in CALLS + built_in.CALLS:
            need(item["call_id"] not in waiting, f"Duplicate call_id {item['call_id']}.", param="input")
            waiting[item["call_id"]] = kind
        elif kind in OUTPUTS + built_in.OUTPUTS:
            message = f"No tool call found for function call output with call_id {item['call_id']}."
            need(item["call_id"] in waiting, message, param="input")
            called = waiting.pop(item["call_id"])
            need(kind == f"{called}_output" or (called in CALLS and kind in OUTPUTS), message, param="input")
        elif waiting and kind == "message" and x.seen.model.startswith("deepseek"):
            break  # DeepSeek wants the outputs straight after their calls, while OpenAI takes them anywhere.
    need(not waiting, f"No tool output found for function call {', '.join(waiting)}.", param="input")


def _item(block: Block, index: int, x: Exchange) -> Json:
    match block:
        case Text(text):
            part = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
            fields = {"role": "assistant", "status": "completed", "content": [part]}
            return {"id": x.mint("msg_", index), "type": "message", **fields}
        case Thinking(text, redacted):
            id = x.mint("rs_", index)
            summary = [{"type": "summary_text", "text": text}] if text and not redacted else []
            sealed = x.sign("reasoning", id.encode())
            return {"id": id, "type": "reasoning", "summary": summary, "encrypted_content": sealed}
        case Call(name):
            if item := built_in.call_item(block, index, x):
                return item
            fields = {"status": "completed", "call_id": x.call_id(block, "call_", index), "name": name}
            if namespace := _namespaces(x, x.history).get(name):
                fields["namespace"] = namespace
            if _is_custom(name, x):
                text = json.loads(block.text)["input"]
                return {"id": x.mint("ctc_", index), "type": "custom_tool_call", **fields, "input": text}
            return {"id": x.mint("fc_", index), "type": "function_call", **fields, "arguments": block.text}


def _is_custom(name: str, x: Exchange) -> bool:
    return any(tool["type"] == "custom" and tool["name"] == name for tool in x.seen.body.get("tools") or [])


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input,
        "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.input + usage.output,
    }


def whole(reply: Reply, x: Exchange) -> Json:
    """A raw `stop` is a status, such as "failed", or else the reason for being incomplete."""
    body = x.seen.body
    stop = reply.stop_reason(
        end="completed", calls="completed", length="max_output_tokens", filter="content_filter"
    )
    status = stop if stop in ("completed", "failed", "cancelled") else "incomplete"
    response: Json = {
        "id": x.mint("resp_"),
        "object": "response",
        "created_at": gpt.CREATED,
        "model": x.seen.model,
        "status": status,
        "error": {"code": "server_error", "message": reply.faults.error.message}
        if status == "failed"
        else None,
        "incomplete_details": {"reason": stop} if status == "incomplete" else None,
        "output": [_item(block, index, x) for index, block in enumerate(reply.blocks)],
        "usage": _usage(reply.usage) if reply.usage else None,
        "previous_response_id": body.get("previous_response_id"),
        # A server that keeps nothing still echoes the request, so this field does not give it away.
        "store": body.get("store") is not False,
        "parallel_tool_calls": body.get("parallel_tool_calls") is not False,
        "tool_choice": body.get("tool_choice") or "auto",
        "tools": body.get("tools") or [],
    }
    if response["store"] and x.account.stores:
        x.account.responses.put(response["id"], x.history + response["output"])
        for item in response["output"]:
            x.account.items.put(item["id"], item)
    return response


def _item_events(reply: Reply, item: Json) -> Iterator[tuple[str, Json]]:
    at = {"item_id": item["id"]}
    if item["type"] == "function_call":
        yield "output_item.added", {"item": item | {"status": "in_progress", "arguments": ""}}
        for piece in reply.deltas(item["arguments"]):
            yield "function_call_arguments.delta", at | {"delta": piece}
        yield "function_call_arguments.done", at | {"name": item["name"], "arguments": item["arguments"]}
    elif item["type"] == "custom_tool_call":
        yield "output_item.added", {"item": item | {"status": "in_progress", "input": ""}}
        for piece in reply.deltas(item["input"]):
            yield "custom_tool_call_input.delta", at | {"delta": piece}
        yield "custom_tool_call_input.done", at | {"input": item["input"]}
    elif item["type"] in built_in.CALLS:
        yield "output_item.added", {"item": item | {"status": "in_progress"}}
    else:
        if item["type"] == "message":
            opened = item | {"status": "in_progress", "content": []}
            parts, part_name, text_name = item["content"], "content_part", "output_text"
            at, extra = at | {"content_index": 0}, dict[str, Any](logprobs=[])
        else:
            # Only the finished item's encrypted content is whole.
            opened = item | {"summary": [], "encrypted_content": item["encrypted_content"][:16]}
            parts, part_name, text_name = item["summary"], "reasoning_summary_part", "reasoning_summary_text"
            at, extra = at | {"summary_index": 0}, {}
        yield "output_item.added", {"item": opened}
        for part in parts:
            yield f"{part_name}.added", at | {"part": part | {"text": ""}}
            for piece in reply.deltas(part["text"]):
                yield f"{text_name}.delta", at | extra | {"delta": piece}
            yield f"{text_name}.done", at | extra | {"text": part["text"]}
            yield f"{part_name}.done", at | {"part": part}
    yield "output_item.done", {"item": item}


def stream(reply: Reply, x: Exchange) -> Iterator[Frame]:
    sequence = count()

    def event(name: str, /, **fields: Any) -> bytes:
        return sse(
            {"type": f"response.{name}", "sequence_number": next(sequence), **fields}, f"response.{name}"
        )

    response = whole(reply, x)
    blank: Json = {
        "status": "in_progress",
        "output": [],
        "usage": None,
        "error": None,
        "incomplete_details": None,
    }
    yield Frame(event("created", response=response | blank))
    yield Frame(event("in_progress", response=response | blank))
    for index, item in enumerate(response["output"]):
        for name, fields in _item_events(reply, item):
            yield Frame(
                event(name, output_index=index, **fields), "content" if "delta" in fields else "structure"
            )
    ending = "failed" if response["status"] == "cancelled" else response["status"]
    yield Frame(event(ending, response=response), "ending")


def error_frames(refuse: Refuse, position: int) -> list[bytes]:
    nested = error(refuse)["error"]
    nested["code"] = nested["code"] or nested["type"]
    return [sse({"type": "error", "sequence_number": position, "error": nested}, "error")]


def measure(x: Exchange) -> Json:
    return {"object": "response.input_tokens", "input_tokens": x.token_count()}
