from collections.abc import Iterable

from orjson import dumps

from translators import events as ev
from translators.events import Ending, Outcome
from translators.items import Json
from translators.surfaces.ask import Ask
from translators.surfaces.chat.details import write_detail
from translators.surfaces.reply import Reply, call_event, output_event, turn_json, usage_json

_DONE = b"data: [DONE]\n\n"
_UNFINISHED = b',"logprobs":null,"finish_reason":null}]}\n\n'


class ChatReply(Reply):
    def __init__(self, ask: Ask, reply_id: str, created: int) -> None:
        super().__init__(ask, reply_id, created)
        self._strings: dict[str, list[str]] = {"content": []}  # the message's fields, by how they add up
        self._lists: dict[str, list[Json]] = {}
        self._logprobs: list[Json] = []
        self._told = 0  # how much of the text is in tool_events
        if self.streaming:
            head = {"id": reply_id, "object": "chat.completion.chunk", "created": created, "model": ask.model}
            self._head = b"data: " + dumps(head)[:-1] + b","
            self._delta_head = self._head + b'"choices":[{"index":0,"delta":'
            self._text_frame = self._delta_head.replace(b"%", b"%%") + b'{"content":%b}' + _UNFINISHED
            self.frames.append(self._delta_head + b'{"role":"assistant","content":""}' + _UNFINISHED)

    def feed(self, events: Iterable[ev.Event]) -> None:
        content = self._strings["content"]
        for event in events:
            if type(event) is not ev.TextDelta:
                self._feed(event)
                continue
            content.append(event.text)
            if self.streaming:
                self.frames.append(self._text_frame % dumps(event.text))

    def _feed(self, event: ev.Event) -> None:
        match event:
            case ev.ReasoningDelta() | ev.ReasoningDone() if self.ask.hide_reasoning:
                pass
            case ev.ReasoningDelta(text):
                self._extend("reasoning_content", text)
            case ev.RefusalDelta(text):
                self._extend("refusal", text)
            case ev.ReasoningDone(item) if item.signature:
                self._add("reasoning_details", write_detail(item, self._count("reasoning_details")))
            case ev.ClientCall(call):
                function = {"name": call.name, "arguments": call.arguments}
                self._add("tool_calls", {"id": call.id, "type": "function", "function": function})
            case ev.Citation(url, title, start, end):
                length = len(self.text())
                span = {"start_index": max(0, length - start), "end_index": max(0, length - end)}
                self._add(
                    "annotations",
                    {"type": "url_citation", "url_citation": {"url": url, "title": title, **span}},
                )
            case ev.Generated(media):
                self._add("images", {"type": "image_url", "image_url": {"url": media.address}})
            case ev.Logprobs(entries):
                self._logprobs += entries
                self._chunk(logprobs={"content": entries, "refusal": None})
            case ev.ToolCall():
                text = self.text()
                if len(text) > self._told:
                    self.tool_events.append({"type": "text", "value": text[self._told :]})
                    self._told = len(text)
                self._tool_event(call_event(event, len(text)))
            case ev.ToolOutput():
                self._tool_event(output_event(event))

    def text(self) -> str:
        content = self._strings["content"]
        content[:] = ["".join(content)]
        return content[0]

    def _count(self, field: str) -> int:
        return len(self._lists.get(field, ()))

    def _extend(self, field: str, text: str) -> None:
        self._strings.setdefault(field, []).append(text)
        self._delta({field: text})

    def _add(self, field: str, entry: Json) -> None:
        # The SDK's accumulator needs an index on each entry of a list.
        self._delta({field: [{"index": self._count(field), **entry}]})
        self._lists.setdefault(field, []).append(entry)

    def _delta(self, delta: Json) -> None:
        if self.streaming:
            self.frames.append(self._delta_head + dumps(delta) + _UNFINISHED)

    def _tool_event(self, event: Json) -> None:
        self.tool_events.append(event)
        self._chunk(extra={"tool_events": [event]})

    def _chunk(
        self, finish: str | None = None, logprobs: Json | None = None, extra: Json | None = None
    ) -> None:
        if self.streaming:
            choice = {"index": 0, "delta": {}, "logprobs": logprobs, "finish_reason": finish}
            self._write({"choices": [choice], **(extra or {})})

    def _write(self, fields: Json) -> None:
        self.frames.append(self._head + dumps(fields)[1:] + b"\n\n")

    def heartbeat(self) -> None:
        self.frames.append(b": keep-alive\n\n")

    def body(self, ending: Ending) -> Json:
        message: Json = {"role": "assistant", "content": None, "refusal": None}
        for field, pieces in self._strings.items():
            message[field] = "".join(pieces)
        message.update(self._lists)
        if not message["content"] and (message["refusal"] or "tool_calls" in message):
            message["content"] = None
        logprobs = {"content": self._logprobs, "refusal": None} if self._logprobs else None
        body = {
            "id": self.id,
            "object": "chat.completion",
            "created": self.created,
            "model": self.ask.model,
            "choices": [
                {"index": 0, "message": message, "logprobs": logprobs, "finish_reason": self._finish(ending)}
            ],
            **self.about(ending),
        }
        if self.tool_events:
            body["tool_events"] = self.tool_events
        return body

    def close(self, ending: Ending) -> None:
        about = self.about(ending)
        if ending.error:
            self.frames.append(b"data: " + dumps({"error": ending.error.to_json(), **about}) + b"\n\n")
        elif self.ask.include_usage:
            self._chunk(self._finish(ending))
            self._write({"choices": [], **about})
        else:
            del about["usage"]
            self._chunk(self._finish(ending), extra=about)
        self.frames.append(_DONE)

    def about(self, ending: Ending) -> Json:
        about = {"usage": usage_json(ending.usage, "prompt", "completion"), "turn": turn_json(ending)}
        return {**about, "_conversation": ending.conversation} if ending.conversation else about

    def _finish(self, ending: Ending) -> str:
        if ending.answered:
            return "tool_calls" if "tool_calls" in self._lists else "stop"
        return "content_filter" if ending.outcome is Outcome.CONTENT_FILTER else "length"
