"""Items as the stateful routes list them: with ids, and in their long form."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from math import inf
from typing import Self

import orjson

from translators.errors import Invalid
from translators.events import HOSTED_ITEMS
from translators.items import Call, Item, Json, Message, Part, Result, Text, only_text, text_of, to_json
from translators.surfaces.common import read_server
from translators.surfaces.responses.envelope import without_nulls

_STANDARD_PREFIXES = {
    "message": "msg",
    "function_call": "fc",
    "function_call_output": "fco",
    "reasoning": "rs",
}
_PREFIXES = _STANDARD_PREFIXES | HOSTED_ITEMS
_STATUSES = ("in_progress", "completed", "incomplete")
_DETAILS = ("low", "high", "auto", "original")
_OUR_ITEM = re.compile(r"[a-z]+_([0-9a-f]{24})(_i?\d+)?").fullmatch


def token_of(item_id: str) -> str | None:
    """The token of the turn that made an item, if the id is one of the gateway's."""
    match = _OUR_ITEM(item_id)
    return match[1] if match else None


def reference_in(item: object) -> str | None:
    """The id that an `item_reference` names. Its type can be left out."""
    if isinstance(item, dict) and isinstance(item.get("id"), str):
        kind = item.get("type")
        return item["id"] if kind == "item_reference" or (kind is None and "role" not in item) else None
    return None


def as_items(given: str | list[Json] | None) -> list[Json]:
    return [{"role": "user", "content": given}] if isinstance(given, str) else given or []


def listed(items: list[Json], token: str, keep_ids: bool = True) -> list[Json]:
    """Give valid input items the ids and fields that the schema requires of stored ones."""
    out: dict[str, Json] = {}
    for index, given in enumerate(items):
        item = {"status": "completed", **without_nulls(given), "type": given.get("type") or "message"}
        client_id = item.get("id")
        # Some clients give every item the same id, and paging needs each to be different.
        if not (keep_ids and client_id and isinstance(client_id, str)) or client_id in out:
            item["id"] = f"{_PREFIXES.get(item['type'], 'item')}_{token}_i{index}"
            # The old id of these items is also their call's id, so it must be kept.
            if item["type"] in ("mcp_call", "mcp_approval_request"):
                item.setdefault("source_id", client_id)
            elif item["type"] == "local_shell_call_output":
                item.setdefault("call_id", client_id)
        out[item["id"]] = _in_full(item)
    return list(out.values())


def _in_full(item: Json) -> Json:
    item = item | _long_fields(item)
    if item["type"] in _STANDARD_PREFIXES and item.get("status") not in _STATUSES:
        item["status"] = "completed"
    if item["type"] == "message" and item.get("phase") not in (None, "commentary", "final_answer"):
        del item["phase"]  # Only an assistant's phase is read, so another role's can be anything.
    return item


def _long_fields(item: Json) -> Json:
    match item["type"]:
        case "message":
            content = item["content"]
            parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
            return {"content": [_long_part(part, item["role"]) for part in parts]}
        case "function_call_output" | "custom_tool_call_output" if isinstance(item["output"], list):
            return {"output": [_long_part(part, "tool") for part in item["output"]]}
        case "reasoning":
            fields = {"summary": _typed(item.get("summary"), "summary_text")}
            return fields | (
                {"content": _typed(item["content"], "reasoning_text")} if "content" in item else {}
            )
        case "function_call" if type(arguments := item.get("arguments")) is not str:
            return {"arguments": to_json(arguments) if arguments else ""}
        case "code_interpreter_call":
            return {"code": item.get("code"), "outputs": item.get("outputs")}
        case "shell_call":
            action = {"timeout_ms": None, "max_output_length": None, **(item.get("action") or {})}
            return {"action": action, "environment": item.get("environment")}
        case "shell_call_output":
            return {"max_output_length": item.get("max_output_length")}
        case "mcp_approval_response":
            # The schema requires the id under both names.
            return {"request_id": item["approval_request_id"]}
    return {}


def _typed(parts: object, kind: str) -> list[Json]:
    """The parts of a reasoning item, which a request may give without their type."""
    return [{**part, "type": kind} for part in _objects(parts)]


def _objects(given: object) -> list[Json]:
    """The objects in a list that the request's reader did not have to check."""
    return [each for each in given if isinstance(each, dict)] if isinstance(given, list) else []


def _long_part(part: Json, role: str) -> Json:
    part = without_nulls(part)
    if part["type"] == "input_image":
        return {
            "image_url": None,
            **part,
            "detail": part["detail"] if part.get("detail") in _DETAILS else "auto",
        }
    if part["type"] not in ("text", "input_text", "output_text"):
        return part
    if role == "assistant":
        annotations = [*map(_long_annotation, _objects(part.get("annotations")))]
        logprobs = [*map(_long_logprob, _objects(part.get("logprobs")))]
        return {**part, "type": "output_text", "annotations": annotations, "logprobs": logprobs}
    return {**part, "type": "input_text"}


def _long_annotation(given: Json) -> Json:
    if given.get("type") != "url_citation":
        return given
    return {"url": "", "title": "", "start_index": 0, "end_index": 0, **without_nulls(given)}


def _long_logprob(given: Json) -> Json:
    entry, *top = (
        {"token": "", "logprob": 0, "bytes": [], **without_nulls(each)}
        for each in (given, *_objects(given.get("top_logprobs")))
    )
    return entry | {"top_logprobs": top}


def from_transcript(items: list[Item]) -> list[Json]:
    """What a Chat client sent, as input items."""
    out: list[Json] = []
    for item in items:
        if isinstance(item, Message):
            content = [*map(_part, item.parts)]
            for part, written in zip(item.parts, content, strict=True):
                # Only a system prompt keeps its markers. Those of other messages would pile up.
                if part.cache and item.role == "system":
                    written["cache_control"] = part.cache
            out.append({"role": item.role, "content": content, **({"name": item.name} if item.name else {})})
        elif isinstance(item, Call):
            out.append(
                {"type": "function_call", "call_id": item.id, "name": item.name, "arguments": item.arguments}
            )
        elif isinstance(item, Result):
            output = text_of(item.parts) if only_text(item.parts) else [*map(_part, item.parts)]
            out.append({"type": "function_call_output", "call_id": item.call_id, "output": output})
    return out


def _part(part: Part) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    if part.file_id:
        return {"type": "input_file", "file_id": part.file_id}
    if part.kind == "image":
        return {"type": "input_image", "image_url": part.address, "detail": part.detail}
    # A URL does not always show what it holds.
    source = {"file_url": part.url, "media_type": part.mime} if part.url else {"file_data": part.address}
    return {"type": "input_file", "filename": part.name, **source}


@dataclass(frozen=True, slots=True)
class Page:
    """The part of a list that a client asks for."""

    ascending: bool
    after: str | None
    limit: int

    @classmethod
    def read(cls, order: str | None, after: str | None, limit: str | None) -> Self:
        if order not in (None, "asc", "desc"):
            raise Invalid("order", "must be asc or desc")
        if limit is not None and not (re.fullmatch("[0-9]{1,3}", limit) and 1 <= int(limit) <= 100):
            raise Invalid("limit", "must be from 1 to 100")
        return cls(order == "asc", after, int(limit or 20))

    def cut(self, items: Iterable[Json], max_bytes: float = inf) -> Json:
        """`items` are in the order that was asked for, and are read only as far as the page needs."""
        rest, taken = iter(items), list[Json]()
        if self.after and not any(item["id"] == self.after for item in rest):
            raise Invalid("after", "is not the id of one of these items")
        for item in rest:
            if len(taken) == self.limit or max_bytes <= 0:
                return list_of(taken, more=True)
            taken.append(item)
            max_bytes -= len(orjson.dumps(item))
        return list_of(taken)


def page(items: list[Json], order: str | None, after: str | None, limit: str | None) -> Json:
    """One page of a list, given `items` with the oldest first."""
    wanted = Page.read(order, after, limit)
    return wanted.cut(items if wanted.ascending else reversed(items))


def as_served(item: Json) -> Json:
    """A stored item in today's shape. An earlier release's can lack fields, and hold credentials."""
    if item["type"] in ("additional_tools", "tool_search_output"):
        for tool in item.get("tools") or ():
            if tool["type"] == "mcp":
                read_server(tool, in_history=True)
    return _in_full(item)


def list_of(items: list[Json], more: bool = False) -> Json:
    return page_of([*map(as_served, items)], more)


def page_of(data: list[Json], more: bool) -> Json:
    first, last = (data[0]["id"], data[-1]["id"]) if data else ("", "")
    return {"object": "list", "data": data, "first_id": first, "last_id": last, "has_more": more}


def outlasts_summary(item: Json) -> bool:
    """Whether an input item can still matter once a summary has replaced the history that holds it."""
    may_bring_tools = item.get("type") in ("additional_tools", "tool_search_output", "compaction")
    return may_bring_tools or item.get("role") in ("system", "developer")
