"""Write a turn's events as a response, or as its stream events."""

from collections.abc import Iterable

from orjson import dumps

from translators import events as ev
from translators.built_in import CALLS
from translators.errors import Failure
from translators.events import Ending, Outcome
from translators.items import Json, Reasoning, Result
from translators.surfaces.reply import (
    Reply,
    ReplyEvent,
    call_event,
    openai_error,
    output_event,
    output_text,
    turn_json,
    usage_json,
)
from translators.surfaces.request import ClientRequest
from translators.surfaces.responses.envelope import ending_fields, new_response
from translators.surfaces.responses.tools import call_item
from translators.transcript.packing import Seal

# Each kind of call has one field with events of its own. These are the field and the stem of their names.
_STREAMED_FIELD = {
    "function_call": ("arguments", "function_call_arguments"),
    "custom_tool_call": ("input", "custom_tool_call_input"),
    "mcp_call": ("arguments", "mcp_call_arguments"),
}
_CALL_PREFIXES = {"function_call": "fc", "custom_tool_call": "ctc", "tool_search_call": "tsc"} | CALLS


class _OpenItem:
    """The message or reasoning item that deltas are going into."""

    __slots__ = ("index", "item", "kind", "name", "part", "pieces", "place", "template")

    def __init__(self, kind: str, item: Json, index: int, part: Json) -> None:
        self.kind = kind  # The stem of the names of its delta and done events.
        self.item = item
        self.index = index
        self.part = part
        self.pieces: list[str] = []
        position = "summary_index" if item["type"] == "reasoning" else "content_index"
        self.place = {"item_id": item["id"], "output_index": index, position: 0}
        name = f"response.{kind}.delta"
        fixed = {"type": name, **self.place, **({"logprobs": []} if kind == "output_text" else {})}
        self.name = name.encode()
        self.template = dumps(fixed)[:-1] + b',"delta":%b,"sequence_number":%d}'


class ResponsesReply(Reply):
    """A turn is one response with one list of output items, however many steps it takes."""

    calls_have_status = True

    def __init__(self, request: ClientRequest, token: str, created: int, seal: Seal) -> None:
        super().__init__(request, f"resp_{token}", created)
        self.output: list[Json] = []
        self._seal = seal
        self._open: _OpenItem | None = None
        self._open_calls: dict[str, tuple[int, list[str]]] = {}  # Each one's index and pieces, by its id.
        self._compaction: int | None = None  # This is the index of the item whose summary is being written.
        self._phase = ""
        self._length = 0  # The number of characters in finished messages.
        self._running: dict[str, int] = {}  # Each running server call's index in the output, by its id.
        self._fixed = new_response(request.body, self.id, created, request.model)
        self._event("created", response=self._fixed)
        self.heartbeat()

    def heartbeat(self) -> None:
        """Send a real event, since some clients' idle timers ignore SSE comments."""
        self._event("in_progress", response=self._fixed)

    def opening(self) -> Json:
        return self._fixed

    def text(self) -> str:
        parts = [part for item in self.output if item["type"] == "message" for part in item["content"]]
        current = self._open.pieces if self._open and self._open.kind == "output_text" else []
        return "".join([part.get("text", "") for part in parts] + current)

    def feed(self, events: Iterable[ev.Event]) -> None:
        for event in events:
            match event:
                case ev.TextDelta():
                    self._delta("output_text", event.text)
                case ev.ReasoningDelta() if not self.request.hide_reasoning:
                    self._delta("reasoning_summary_text", event.text)
                case _:
                    self._feed(event)

    def _feed(self, event: ev.Event) -> None:
        match event:
            case ev.RefusalDelta(text):
                self._delta("refusal", text)
            case ev.ReasoningDone(item):
                self._end_reasoning(item)
            case ev.Phase(name):
                self._close_item()
                self._phase = name
            case ev.Citation():
                self._cite(event)
            case ev.Logprobs(entries) if self._open and self._open.kind == "output_text":
                self._open.part["logprobs"] += entries
                if self.pending:  # The last event is the delta that they belong to.
                    kind, data = self.pending[-1]
                    data = data.replace(b'"logprobs":[]', b'"logprobs":%b' % dumps(entries), 1)
                    self.pending[-1] = (kind, data)
            case ev.Generated(media, details):
                image = {"result": media.data or media.url, "output_format": media.mime.partition("/")[2]}
                self._add_whole("ig", {"type": "image_generation_call", **details, **image})
            case ev.Hosted(item):
                self._done(self._add(ev.HOSTED_ITEMS[item["type"]], item), item["status"])
            case ev.ClientCallStart(call, tool):
                shown = call_item(call, tool)
                self._open_calls[call.id] = self._add(_CALL_PREFIXES[shown["type"]], shown, whole=False), []
            case ev.ClientCallDelta(call_id, piece):
                self._extend_call(call_id, piece)
            case ev.ClientCall(call, _, str(unsent)):
                self._end_call(call.id, unsent)
            case ev.ClientCall(call, tool):
                shown = call_item(call, tool)
                self._add_whole(_CALL_PREFIXES[shown["type"]], shown)
            case ev.ToolsListed(server, tools):
                index = self._add("mcpl", {"type": "mcp_list_tools", "server_label": server, "tools": tools})
                self._item_event("mcp_list_tools.in_progress", index)
                self._item_event("mcp_list_tools.completed", index)
                self._done(index)
            case ev.ApprovalRequest(call, name):
                fields = {"server_label": call.server, "name": name, "arguments": call.arguments}
                named = {"id": _item_id("mcpr", call.id), "type": "mcp_approval_request"}
                self._add_whole("mcpr", named | fields)
            case ev.HiddenItems(items):
                sealed = self._seal.close(items)
                self._add_whole("rs", {"type": "reasoning", "summary": [], "encrypted_content": sealed})
            case ev.Compacting():
                self._item_event("compaction.compacting", self._open_compaction())
            case ev.Compacted(summary):
                index, self._compaction = self._open_compaction(), None
                self.output[index]["encrypted_content"] = self._seal.close([summary])
                self._done(index)
            case ev.ToolCall():
                self._begin_server_call(event)
            case ev.ToolOutput():
                self._end_server_call(event)

    def _event(self, name: str, /, **fields: object) -> None:
        if self.streaming:
            self.pending.append(_numbered(f"response.{name}", self.sequence, fields))
            self.sequence += 1

    def _item_event(self, name: str, index: int, /, **fields: object) -> None:
        self._event(name, item_id=self.output[index]["id"], output_index=index, **fields)

    def _add(self, prefix: str, fields: Json, whole: bool = True) -> int:
        """Open an item. Its id holds the response's token, so that a reference to it can be found."""
        self._close_item()
        index = len(self.output)
        item = {"id": f"{prefix}_{self.id.removeprefix('resp_')}_{index}", **fields, "status": "in_progress"}
        self.output.append(item)
        field, stem = _STREAMED_FIELD.get(item["type"], ("", ""))
        self._event("output_item.added", output_index=index, item={**item, field: ""} if field else item)
        if field and whole:
            self._item_event(f"{stem}.delta", index, delta=item[field])
            self._item_event(f"{stem}.done", index, **{field: item[field]}, name=item["name"])
        return index

    def _add_whole(self, prefix: str, fields: Json) -> None:
        self._done(self._add(prefix, fields))

    def _open_compaction(self) -> int:
        if self._compaction is None:
            self._compaction = self._add("cmp", {"type": "compaction", "encrypted_content": ""})
        return self._compaction

    def _extend_call(self, call_id: str, piece: str) -> None:
        index, pieces = self._open_calls[call_id]
        pieces.append(piece)
        _, stem = _STREAMED_FIELD[self.output[index]["type"]]
        self._item_event(f"{stem}.delta", index, delta=piece)

    def _end_call(self, call_id: str, unsent: str) -> None:
        if unsent:
            self._extend_call(call_id, unsent)
        index, pieces = self._open_calls.pop(call_id)
        item = self.output[index]
        field, stem = _STREAMED_FIELD[item["type"]]
        item[field] = "".join(pieces)
        self._item_event(f"{stem}.done", index, **{field: item[field]}, name=item["name"])
        self._done(index)

    def _final_output(self) -> list[Json]:
        """An unfinished call gets no `done` event, since Codex would run it on that."""
        left_out = set()
        for index, pieces in self._open_calls.values():
            if self.output[index]["type"] == "function_call":
                self.output[index] |= {"arguments": "".join(pieces), "status": "incomplete"}
            else:  # Unlike part of an object, part of a free text could be run.
                left_out.add(index)
        return [item for index, item in enumerate(self.output) if index not in left_out]

    def _done(self, index: int, status: str = "completed") -> None:
        self.output[index]["status"] = status
        self._event("output_item.done", output_index=index, item=self.output[index])

    def _delta(self, kind: str, text: str) -> None:
        current = self._open
        if current is None or current.kind != kind:
            current = self._open_item(kind)
        current.pieces.append(text)
        if self.streaming:
            self.pending.append((current.name, current.template % (dumps(text), self.sequence)))
            self.sequence += 1

    def _open_item(self, kind: str) -> _OpenItem:
        part: Json
        if kind == "reasoning_summary_text":
            index = self._add("rs", {"type": "reasoning", "summary": []})
            part, holder, stem = {"type": "summary_text", "text": ""}, "summary", "reasoning_summary_part"
        else:
            phase = {"phase": self._phase} if self._phase else {}
            index = self._add("msg", {"type": "message", "role": "assistant", "content": [], **phase})
            fields = {"refusal": ""} if kind == "refusal" else {"text": "", "annotations": [], "logprobs": []}
            part, holder, stem = {"type": kind, **fields}, "content", "content_part"
        current = self._open = _OpenItem(kind, self.output[index], index, part)
        current.item[holder].append(part)
        self._event(f"{stem}.added", **current.place, part=part)
        return current

    def _close_item(self, status: str = "completed") -> None:
        if (current := self._open) is None:
            return
        self._open = None
        field = "refusal" if current.kind == "refusal" else "text"
        current.part[field] = "".join(current.pieces)
        whole = {name: current.part[name] for name in (field, "logprobs") if name in current.part}
        self._event(f"{current.kind}.done", **current.place, **whole)
        if current.item["type"] == "reasoning":
            self._event("reasoning_summary_part.done", **current.place, part=current.part)
        else:
            self._event("content_part.done", **current.place, part=current.part)
            self._length += len(current.part[field])
        self._done(current.index, status)

    def _end_reasoning(self, item: Reasoning) -> None:
        # With nothing stored, the AI SDK drops any reasoning item that has no sealed copy, signed or not.
        needed = item.signature or self.request.store is False
        sealed = {"encrypted_content": self._seal.close([item])} if needed else {}
        if self._open and self._open.item["type"] == "reasoning":
            self._open.item.update(sealed)
            self._close_item()
        elif sealed:
            self._add_whole("rs", {"type": "reasoning", "summary": [], **sealed})

    def _cite(self, citation: ev.Citation) -> None:
        if self._open is None or self._open.kind != "output_text":
            self.request.warnings.note(
                f"a citation came after its text had ended, and was left out: {citation.url[:200]}"
            )
            return
        current = self._open
        annotation = {"type": "url_citation", **citation.to_json(sum(map(len, current.pieces)))}
        place = {**current.place, "annotation_index": len(current.part["annotations"])}
        self._event("output_text.annotation.added", **place, annotation=annotation)
        current.part["annotations"].append(annotation)

    def _begin_server_call(self, event: ev.ToolCall) -> None:
        index = self._running[event.call.id] = self._add("mcp", server_call_item(event))
        self._item_event("mcp_call.in_progress", index)
        self.tool_events.append(call_event(event, self._length))

    def _end_server_call(self, event: ev.ToolOutput) -> None:
        index = self._running.pop(event.result.call_id)
        self.output[index] |= server_call_result(event.result)
        status = self.output[index]["status"]
        self._item_event(f"mcp_call.{status}", index)
        self._done(index, status)
        self.tool_events.append(output_event(event))

    def body(self, ending: Ending) -> Json:
        self._close_item("completed" if ending.answered else "incomplete")
        if self._compaction is not None:  # Without its summary, the item could not be sent back.
            del self.output[self._compaction :]
        while self._running:
            self._done(self._running.popitem()[1], "incomplete")
        body = {
            **self._fixed,
            "output": self._final_output(),
            **ending_fields(ending),
            **self._summary(ending),
        }
        if body["background"] and ending.error and ending.error.status == 499:
            return {**body, "status": "cancelled"}
        if error := ending.error:
            # The schema allows only a few codes here. The exact code is in the error event.
            code = {429: "rate_limit_exceeded", 400: "invalid_prompt"}.get(error.status, "server_error")
            return {**body, "status": "failed", "error": {"code": code, "message": error.message}}
        if ending.answered:
            return {**body, "status": "completed"}
        reason = "content_filter" if ending.outcome is Outcome.CONTENT_FILTER else "max_output_tokens"
        reason = ending.outcome.value if ending.outcome in (Outcome.STEERED, Outcome.INTERRUPTED) else reason
        return {**body, "status": "incomplete", "incomplete_details": {"reason": reason}}

    def error_body(self, ending: Ending, error: Failure) -> Json:
        """A stored response's id is included, so that a client can continue from the tools that ran."""
        stored = self.tool_events and self._fixed["store"] and error.code != "store_unavailable"
        body = openai_error(error, self.tool_events) | self._summary(ending)
        return {**body, "id": self.id} if stored else body

    def conversation_items(self, ending: Ending, entry_id: str) -> list[Json]:
        return [{**item, "outcome": ending.outcome.value} for item in self.body(ending)["output"]]

    def _summary(self, ending: Ending) -> Json:
        return {"usage": usage_json(ending.usage, "input", "output"), "turn": turn_json(ending)}

    def close(self, ending: Ending) -> None:
        last = closing_events(self.body(ending), ending.error, self.sequence)
        self.pending += last
        self.sequence += len(last)


def server_call_item(event: ev.ToolCall) -> Json:
    call = event.call
    return {
        "id": _item_id("mcp", call.id),
        "type": "mcp_call",
        "server_label": call.server,
        "name": event.name,
        "arguments": call.arguments,
        "output": None,
        "error": None,
        "step": event.step,
        "approval_request_id": _item_id("mcpr", event.approved_as) if event.approved_as else None,
    }


def server_call_result(result: Result) -> Json:
    """The fields that a server call's item gains when the call ends."""
    text = output_text(result)
    if result.error:
        return {"error": {"type": "mcp_tool_execution_error", "content": text}, "status": "failed"}
    return {"output": text, "status": "completed"}


def closing_events(body: Json, failure: Failure | None, sequence: int) -> list[ReplyEvent]:
    if failure is None:
        return [_numbered(f"response.{body['status']}", sequence, {"response": body})]
    # The flat fields are the schema's. The nested object is what makes SDKs raise.
    error = openai_error(failure)["error"]
    flat = {name: error[name] for name in ("code", "message", "param")}
    return [
        _numbered("error", sequence, {**flat, "error": error}),
        _numbered("response.failed", sequence + 1, {"response": body}),
    ]


def _numbered(name: str, sequence: int, fields: Json) -> ReplyEvent:
    return name.encode(), dumps({"type": name, **fields, "sequence_number": sequence})


def _item_id(prefix: str, call_id: str) -> str:
    return f"{prefix}_{call_id.removeprefix('call_')}"
