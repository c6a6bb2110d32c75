"""Decode a response or its stream events."""

from collections import Counter
from dataclasses import dataclass

import orjson

from translators import built_in
from translators.events import HOSTED_ITEMS, Generated, Hosted, Stop, Usage, runs_in_container
from translators.items import Json
from translators.wires.empty import is_set
from translators.wires.errors import provider_error
from translators.wires.step import OpenCall, Step, count, image_of, logprobs
from translators.wires.wire import Decoder

_STOPS = {
    "completed": Stop.END,
    "complete": Stop.END,
    "max_output_tokens": Stop.LENGTH,
    "max_tokens": Stop.LENGTH,
    "max_messages": Stop.LENGTH,
    "reasoning_deadline_exceeded": Stop.LENGTH,
    "incomplete": Stop.LENGTH,
    "content_filter": Stop.FILTER,
}
_CALLS = ("function_call", "custom_tool_call")
_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled")
# The schema requires these fields of a hosted tool's item. The values stand in for missing ones.
_REQUIRED: dict[str, Json] = {
    "web_search_call": {"action": {"type": "search", "query": ""}},
    "code_interpreter_call": {"code": None, "container_id": "", "outputs": None},
    "file_search_call": {"queries": [], "results": None},
}
# These items are requests that only the provider's own clients can answer, unless ours declared the tool.
_UNANSWERABLE = (*built_in.CALLS, "mcp_approval_request")


@dataclass(slots=True)
class _PendingCall:
    item: Json
    index: int | None
    arguments: OpenCall


class ResponsesDecoder(Decoder):
    """Deltas are passed on, and each finished item supplies what its deltas did not.

    Item ids and indexes are only hints: some servers leave them out, and some change them on every event.
    """

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self._text: list[str] = []  # Streamed text that is not yet matched to a finished item.
        self._reasoning_streamed = False
        self._finished: Counter[str | None] = Counter()  # How many items of each type are done.
        self._seen: set[bytes] = set()
        self._open: list[_PendingCall] = []

    def whole(self, body: Json) -> None:
        if "output" not in body and not body.get("error"):
            raise ValueError("not a reply")
        self._finish(body, "completed")

    def frame(self, frame: Json) -> None:
        step, kind = self.step, frame.get("type")
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            text = frame.get("delta") or ""
            step.text(text, refusal=kind == "response.refusal.delta")
            self._text.append(text)
            if frame.get("logprobs"):
                step.events.append(logprobs(frame["logprobs"]))
        elif kind in ("response.reasoning_summary_text.delta", "response.reasoning_text.delta"):
            step.reasoning(frame.get("delta") or "")
            self._reasoning_streamed = True
        elif kind == "response.reasoning_summary_part.added":
            if self._reasoning_streamed:
                step.reasoning("\n\n")
        elif kind == "response.function_call_arguments.delta":
            self._call_for(frame).arguments.add(frame.get("delta") or "")
        elif kind == "response.function_call_arguments.done":
            if self._open and frame.get("arguments"):
                self._call_for(frame).arguments.set(frame["arguments"])
        elif kind == "response.custom_tool_call_input.delta":
            if self._open:  # Without its start, the call is taken from its finished item.
                self._call_for(frame).arguments.add_input(frame.get("delta") or "")
        elif kind == "response.custom_tool_call_input.done":
            if self._open and frame.get("input"):
                self._call_for(frame).arguments.set({"input": frame["input"]})
        elif kind == "response.output_item.added":
            self._begin(frame["item"] or {}, frame.get("output_index"))
        elif kind == "response.output_item.done":
            self._item(frame["item"] or {}, frame.get("output_index"))
        elif kind in _ENDINGS:
            self._finish(frame["response"], kind.removeprefix("response."))
        elif kind == "error" or frame.get("error"):
            raise provider_error(frame)

    def _begin(self, item: Json, index: int | None) -> None:
        if item.get("type") == "message":
            self.step.phase(item.get("phase"))
        elif item.get("type") in _CALLS:
            call = self.step.call(item.get("call_id"), item["name"], item.get("arguments"))
            if item["type"] == "custom_tool_call":
                call.add_input(item.get("input") or "")
            _note_namespace(call, item)
            self._open.append(_PendingCall(item, index, call))

    def _call_for(self, frame: Json) -> _PendingCall:
        item_id, index = frame.get("item_id"), frame.get("output_index")
        by_id = [call for call in self._open if item_id and item_id == call.item.get("id")]
        by_index = [call for call in self._open if index is not None and index == call.index]
        return (by_id if len(by_id) == 1 else by_index or self._open)[-1]

    def _end_call(self, item: Json, index: int | None) -> None:
        call_id = item.get("call_id")
        arguments = {"input": item["input"]} if item["type"] == "custom_tool_call" else item.get("arguments")
        named = [call for call in self._open if call.item["name"] == item["name"]]
        by_id = [call for call in named if call_id and call_id == call.item.get("call_id")]
        by_place = [call for call in named if index is None or call.index in (None, index)]
        if not (found := by_id or by_place):
            _note_namespace(self.step.call(call_id, item["name"], arguments), item)
            return
        _note_namespace(found[0].arguments, item)
        self._open = [call for call in self._open if call is not found[0]]
        if arguments:
            found[0].arguments.set(arguments)

    def _item(self, item: Json, index: int | None = None) -> None:
        step, kind = self.step, item.get("type")
        if item.get("id") or item.get("call_id"):
            if (spelled := orjson.dumps(item, option=orjson.OPT_SORT_KEYS)) in self._seen:
                return
            self._seen.add(spelled)
        self._finished[kind] += 1
        if kind == "message":
            self._message(item)
        elif kind == "reasoning":
            if not self._reasoning_streamed:
                parts = item.get("summary") or item.get("content") or ()
                step.reasoning("\n\n".join([part["text"] for part in parts]))
            step.end_reasoning(item.get("encrypted_content"), item.get("id") or "")
            self._reasoning_streamed = False
        elif kind in _CALLS:
            self._end_call(item, index)
        elif kind == "tool_search_call" and item.get("execution") == "client":
            step.call(item.get("call_id"), "tool_search", item.get("arguments"))
        elif kind == "image_generation_call" and item.get("result"):
            image = image_of(item.get("output_format") or "png", item["result"])
            step.media(image)
            step.events[-1] = Generated(image, _without_id(item))
        elif kind in HOSTED_ITEMS and (kind != "shell_call" or runs_in_container(item)):
            step.native(item)
            required = {"status": "completed", **_REQUIRED.get(kind, {})}
            missing = {name: default for name, default in required.items() if item.get(name) is None}
            step.events.append(Hosted(_without_id(item) | missing))
        elif kind in built_in.CALLS and self._has_built_in(name := kind.removesuffix("_call")):
            step.call(item.get("call_id"), name, built_in.arguments_of(item))
        elif kind == "compaction":
            step.native(item)
        elif kind in _UNANSWERABLE:
            step.left_out.append(kind)

    def _has_built_in(self, name: str) -> bool:
        return any(tool.declaration and tool.name == name for tool in self.step.prompt.toolset.tools)

    def _message(self, item: Json) -> None:
        step = self.step
        streamed = "".join(self._text)
        if not streamed:
            step.phase(item.get("phase"))
        for part in item.get("content") or ():
            refusal = part.get("type") == "refusal"
            text = _text_of(part)
            start = step.length - len(streamed)
            if text.startswith(streamed):
                step.text(text[len(streamed) :], refusal)
            if not streamed and part.get("logprobs"):
                step.events.append(logprobs(part["logprobs"]))
            streamed = streamed[len(text) :] if streamed.startswith(text) else ""
            for citation in part.get("annotations") or ():
                offsets = (start + count(citation, "start_index"), start + count(citation, "end_index"))
                step.cite(citation.get("url"), citation.get("title"), *offsets)
        self._text = [streamed]

    def _finish(self, response: Json, status: str) -> None:
        step = self.step
        step.served_at(response.get("service_tier"))
        if counts := response.get("usage"):
            details = counts.get("input_tokens_details")
            lifetimes = isinstance(details, dict) and details.get("cache_write_tokens_details")
            prompt = count(counts, "input_tokens")
            step.usage = Usage(
                input=prompt,
                # xAI counts reasoning only in the total.
                output=max(count(counts, "output_tokens"), count(counts, "total_tokens") - prompt),
                cache_read=count(details, "cached_tokens"),
                cache_write=count(details, "cache_write_tokens"),
                cache_write_12h=count(lifetimes, "ttl_12h_tokens"),
                reasoning=count(counts.get("output_tokens_details"), "reasoning_tokens"),
            )
        if status == "completed":
            status = response.get("status") or status
        if status == "failed" or is_set(response.get("error")):
            raise provider_error({"error": response.get("error") or "the response failed"})
        self._catch_up(response.get("output") or [])
        if status == "incomplete":
            status = (response.get("incomplete_details") or {}).get("reason") or status
        step.finish(status, _STOPS)
        step.upstream_id = str(response.get("id") or "")
        self.finished = self.done = True

    def _catch_up(self, output: list[Json]) -> None:
        """Take from the final output the items that the stream never finished."""
        finished = self._finished.copy()
        messages = [item for item in output if item.get("type") == "message"]
        text = "".join([_text_of(part) for item in messages for part in item.get("content") or ()])
        if finished["message"] and not any(self._text) and text == self.step.text_so_far():
            finished["message"] = len(messages)  # It is the streamed text, divided differently.
        for item in output:
            finished[item.get("type")] -= 1
            if finished[item.get("type")] < 0:
                self._item(item)


def _note_namespace(call: OpenCall, item: Json) -> None:
    if isinstance(namespace := item.get("namespace"), str):
        call.item.namespace = namespace


def _without_id(item: Json) -> Json:
    return {name: value for name, value in item.items() if name != "id"}


def _text_of(part: Json) -> str:
    return part.get("refusal" if part.get("type") == "refusal" else "text") or ""
