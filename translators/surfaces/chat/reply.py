"""Write a turn's events as a Chat completion, or as its chunks."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from orjson import dumps

from translators import events as ev
from translators.errors import Failure
from translators.events import Ending, Outcome
from translators.items import Json
from translators.surfaces.chat.details import write_detail
from translators.surfaces.chat.tools import write_call
from translators.surfaces.reply import Reply, call_event, openai_error, output_event, turn_json, usage_json
from translators.surfaces.request import ClientRequest

_CHUNK_TAIL = b',"logprobs":null,"finish_reason":null}]}'


class ChatReply(Reply):
    others: Sequence["ChatReply"]

    def __init__(self, request: ClientRequest, token: str, created: int, index: int = 0) -> None:
        super().__init__(request, f"chatcmpl-{token}", created)
        self._index = index
        self._strings: dict[str, list[str]] = {"content": []}  # These fields of the message grow by pieces.
        self._lists: dict[str, list[Json]] = {}
        self._calls: list[Json] = []
        self._calls_field = "function_call" if request.for_model.one_call else "tool_calls"
        self._logprobs: list[Json] = []
        self._text_reported = 0  # This many characters of the text are in `tool_events`.
        if self.streaming:
            self._head = dumps(self._envelope("chat.completion.chunk"))[:-1] + b","
            self._delta_head = self._head + b'"choices":[{"index":%d,"delta":' % index
            self._text_chunk = self._delta_head.replace(b"%", b"%%") + b'{"content":%b}' + _CHUNK_TAIL
            self._delta({"role": "assistant", "content": ""})
        if request.choices > 1 and not index:
            self.others = [ChatReply(request, token, created, other) for other in range(1, request.choices)]
            for other in self.others:  # The SDK's accumulator needs the choices to begin in order.
                self.pending += other.pending
                other.pending = self.pending

    def feed(self, events: Iterable[ev.Event]) -> None:
        content = self._strings["content"]
        for event in events:
            if type(event) is not ev.TextDelta:
                self._feed(event)
                continue
            content.append(event.text)
            if self.streaming:
                self.pending.append((b"", self._text_chunk % dumps(event.text)))

    def _feed(self, event: ev.Event) -> None:
        match event:
            case ev.ReasoningDelta() | ev.ReasoningDone() if self.request.hide_reasoning:
                pass
            case ev.ReasoningDelta(text):
                self._extend("reasoning_content", text)
            case ev.RefusalDelta(text):
                self._extend("refusal", text)
            case ev.ReasoningDone(item) if item.signature:
                self._add("reasoning_details", write_detail(item, self._count("reasoning_details")))
            case ev.ClientCallStart(call, tool):
                self._call_delta(0, write_call(replace(call, arguments=""), tool, {}))
            case ev.ClientCallDelta(_, piece):
                self._call_delta(0, {"function": {"arguments": piece}})
            case ev.ClientCall(call, tool, str(unsent)):
                self._call_delta(0, {"function": {"arguments": unsent}})
                self._calls.append(write_call(call, tool, {}))
            case ev.ClientCall(call, tool):
                self._calls.append(write_call(call, tool, self.request.body))
                self._call_delta(len(self._calls) - 1, self._calls[-1])
            case ev.Citation():
                citation = event.to_json(len(self.text()))
                self._add("annotations", {"type": "url_citation", "url_citation": citation})
            case ev.Generated(media):
                self._add("images", {"type": "image_url", "image_url": {"url": media.address}})
            case ev.Logprobs(entries):
                self._logprobs += entries
                self._chunk(logprobs={"content": entries, "refusal": None})
            case ev.ToolCall():
                text = self.text()
                if len(text) > self._text_reported:
                    self.tool_events.append({"type": "text", "value": text[self._text_reported :]})
                    self._text_reported = len(text)
                self._tool_event(call_event(event, len(text)))
            case ev.ToolOutput():
                self._tool_event(output_event(event))

    def text(self) -> str:
        content = self._strings["content"]
        content[:] = ["".join(content)]
        return content[0]

    def _envelope(self, kind: str) -> Json:
        return {"id": self.id, "object": kind, "created": self.created, "model": self.request.model}

    def _count(self, field: str) -> int:
        return len(self._lists.get(field, ()))

    def _extend(self, field: str, text: str) -> None:
        self._strings.setdefault(field, []).append(text)
        self._delta({field: text})

    def _call_delta(self, index: int, piece: Json) -> None:
        self._delta(self._spell_calls([{"index": index, **piece}]))

    def _spell_calls(self, calls: list[Json]) -> Json:
        """The legacy form has one call, and only its function."""
        return {self._calls_field: calls[0]["function"] if self.request.for_model.one_call else calls}

    def _add(self, field: str, entry: Json) -> None:
        # The SDK's accumulator needs an index on each entry of a list.
        self._delta({field: [{"index": self._count(field), **entry}]})
        self._lists.setdefault(field, []).append(entry)

    def _delta(self, delta: Json) -> None:
        if self.streaming:
            self.pending.append((b"", self._delta_head + dumps(delta) + _CHUNK_TAIL))

    def _tool_event(self, event: Json) -> None:
        self.tool_events.append(event)
        self._chunk(tool_events=[event])

    def _chunk(self, finish: str | None = None, logprobs: Json | None = None, **extra: object) -> None:
        if self.streaming:
            choice = {"index": self._index, "delta": {}, "logprobs": logprobs, "finish_reason": finish}
            self._write({"choices": [choice], **extra})

    def _write(self, fields: Json) -> None:
        self.pending.append((b"", self._head + dumps(fields)[1:]))

    def _choice(self, ending: Ending) -> Json:
        message: Json = {"role": "assistant", "content": None, "refusal": None, "annotations": []}
        for field, pieces in self._strings.items():
            message[field] = "".join(pieces)
        message.update(self._lists)
        if self._calls:
            message.update(self._spell_calls(self._calls))
        if not message["content"] and (message["refusal"] or self._calls):
            message["content"] = None
        logprobs = {"content": self._logprobs, "refusal": None} if self._logprobs else None
        finish = self._finish(ending)
        return {"index": self._index, "message": message, "logprobs": logprobs, "finish_reason": finish}

    def _endings(self, ending: Ending) -> list[tuple["ChatReply", Ending]]:
        """Each choice with its own ending."""
        return [*zip((self, *self.others), ending.choices or (ending,), strict=True)]

    def body(self, ending: Ending) -> Json:
        choices = [reply._choice(own) for reply, own in self._endings(ending)]
        body = {**self._envelope("chat.completion"), "choices": choices, **self._summary(ending)}
        if self.tool_events:
            body["tool_events"] = self.tool_events
        return body

    def error_body(self, ending: Ending, error: Failure) -> Json:
        return openai_error(error, self.tool_events) | self._summary(ending)

    def close(self, ending: Ending) -> None:
        summary = self._summary(ending)
        if ending.error:
            self.pending.append((b"", dumps(openai_error(ending.error) | summary)))
        else:
            self._finish_choices(ending, summary)
        self.pending.append((b"", b"[DONE]"))

    def _finish_choices(self, ending: Ending, summary: Json) -> None:
        """No choice finishes before the turn does, since another could still fail it."""
        *earlier, (last, last_ending) = self._endings(ending)
        for reply, own in earlier:
            reply._chunk(reply._finish(own))
        if self.request.include_usage:
            last._chunk(last._finish(last_ending))
            self._write({"choices": [], **summary})
        else:
            del summary["usage"]
            last._chunk(last._finish(last_ending), **summary)

    def _summary(self, ending: Ending) -> Json:
        summary = {"usage": usage_json(ending.usage, "prompt", "completion"), "turn": turn_json(ending)}
        return {**summary, "_conversation": ending.conversation} if ending.conversation else summary

    def _finish(self, ending: Ending) -> str:
        if ending.answered:
            return self._calls_field if self._calls else "stop"
        return "content_filter" if ending.outcome is Outcome.CONTENT_FILTER else "length"
