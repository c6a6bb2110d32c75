from collections import Counter

from translators.errors import provider_error
from translators.events import Hosted, Stop, Usage
from translators.items import Json, Media, to_json
from translators.step import Step, count, logprobs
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
_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled")
_RECORDS = {  # hosted tools whose records clients can show, and the fields that they must have
    "code_interpreter_call": ("code", "container_id", "outputs"),
    "file_search_call": ("queries", "results"),
}


class ResponsesDecoder(Decoder):
    """Deltas are passed on, and each finished item supplies what its deltas did not.

    Ids and indexes are no help: some servers leave them out, and some change them on every event.
    """

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self._text: list[str] = []  # streamed, and not yet matched to a finished item
        self._thought = False
        self._finished_items: Counter[str] = Counter()
        self._calls: dict[str, list[str]] = {}  # begun and not finished, by call id
        self._call_keys: dict[object, list[str]] = {}

    def whole(self, body: Json) -> None:
        if not body.get("error"):
            body["output"]  # anything without this is not the wire
        self._finish(body, "completed")

    def frame(self, frame: Json) -> None:
        step, kind = self.step, frame.get("type")
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            step.text(frame["delta"], refusal=kind == "response.refusal.delta")
            self._text.append(frame["delta"])
            if frame.get("logprobs"):
                step.events.append(logprobs(frame["logprobs"]))
        elif kind in ("response.reasoning_summary_text.delta", "response.reasoning_text.delta"):
            step.think(frame["delta"])
            self._thought = True
        elif kind == "response.reasoning_summary_part.added":
            if self._thought:
                step.think("\n\n")
        elif kind == "response.function_call_arguments.delta":
            pieces = self._call_keys.get(frame.get("output_index"), self._call_keys.get(None))
            pieces.append(frame["delta"])  # type: ignore[union-attr]
        elif kind == "response.output_item.added":
            self._begin(frame["item"] or {}, frame.get("output_index"))
        elif kind == "response.output_item.done":
            self._item(frame["item"])
        elif kind in _ENDINGS:
            self._finish(frame["response"], kind.removeprefix("response."))
        elif kind == "error" or frame.get("error"):
            raise provider_error(frame)

    def _begin(self, item: Json, index: object) -> None:
        if item.get("type") == "message":
            self.step.phase(item.get("phase"))
        elif item.get("type") == "function_call":
            pieces = self.step.call(item.get("call_id"), item["name"], item.get("arguments"))
            self._calls[item.get("call_id") or ""] = self._call_keys[index] = self._call_keys[None] = pieces

    def _item(self, item: Json) -> None:
        step, kind = self.step, item["type"]
        self._finished_items[kind] += 1
        if kind == "message":
            self._message(item)
        elif kind == "reasoning":
            if not self._thought:
                step.think(
                    "\n\n".join([part["text"] for part in item.get("summary") or item.get("content") or ()])
                )
            step.end_thought(item.get("encrypted_content"), item.get("id") or "")
            self._thought = False
        elif kind == "function_call":
            call_id = item.get("call_id") or ""
            if not self._calls:
                step.call(call_id, item["name"], item.get("arguments"))
                return
            pieces = self._calls.pop(call_id if call_id in self._calls else next(iter(self._calls)))
            if arguments := item.get("arguments"):
                pieces[:] = [arguments if isinstance(arguments, str) else to_json(arguments)]
        elif kind == "custom_tool_call":
            step.call(item.get("call_id"), item["name"], {"input": item["input"]})
        elif kind == "tool_search_call" and item.get("execution") == "client":
            step.call(item.get("call_id"), "tool_search", item.get("arguments"))
        elif kind == "image_generation_call" and item.get("result"):
            step.media(Media(f"image/{item.get('output_format') or 'png'}", item["result"]))
        elif kind == "web_search_call":
            action = item.get("action") or {}
            step.events.append(
                Hosted.search(action.get("queries") or [action.get("query") or action.get("url")])
            )
        elif kind in _RECORDS:
            record = {field: item.get(field) for field in _RECORDS[kind]}
            step.events.append(Hosted({"type": kind, "status": "completed", **record}))

    def _message(self, item: Json) -> None:
        step = self.step
        streamed = "".join(self._text)
        if not streamed:
            step.phase(item.get("phase"))
        for part in item.get("content") or ():
            refusal = part.get("type") == "refusal"
            text = part.get("refusal" if refusal else "text") or ""
            start = step.length - len(streamed)
            if text.startswith(streamed):
                step.text(text[len(streamed) :], refusal)
            if not streamed and part.get("logprobs"):
                step.events.append(logprobs(part["logprobs"]))
            streamed = streamed[len(text) :] if streamed.startswith(text) else ""
            for note in part.get("annotations") or ():
                offsets = (start + count(note, "start_index"), start + count(note, "end_index"))
                step.cite(note.get("url"), note.get("title"), *offsets)
        self._text = [streamed]

    def _finish(self, response: Json, status: str) -> None:
        step = self.step
        if counts := response.get("usage"):
            details = counts.get("input_tokens_details")
            step.usage = Usage(
                input=count(counts, "input_tokens"),
                output=count(counts, "output_tokens"),
                cache_read=count(details, "cached_tokens"),
                cache_write=count(details, "cache_write_tokens"),
                reasoning=count(counts.get("output_tokens_details"), "reasoning_tokens"),
            )
        if status == "completed":
            status = response.get("status") or status
        if status == "failed" or response.get("error"):
            raise provider_error({"error": response.get("error") or "the response failed"})
        already = self._finished_items.copy()
        for item in response.get("output") or ():
            already[item.get("type")] -= 1
            if item.get("type") and already[item["type"]] < 0:
                self._item(item)
        if status == "incomplete":
            status = (response.get("incomplete_details") or {}).get("reason") or status
        step.finish(status, _STOPS)
        step.upstream_id = str(response.get("id") or "")
        self.finished = self.done = True
