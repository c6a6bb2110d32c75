"""Decode a Converse reply or its binary event stream."""

from base64 import b64decode, b64encode

import orjson

from translators.events import Stop, Usage
from translators.items import Json
from translators.wires.empty import is_set
from translators.wires.errors import provider_error
from translators.wires.step import OpenCall, Step, count, image_of
from translators.wires.wire import Decoder

_STOPS = {
    "end_turn": Stop.END,
    "tool_use": Stop.END,
    "stop_sequence": Stop.END,
    "max_tokens": Stop.LENGTH,
    "model_context_window_exceeded": Stop.CONTEXT,
    "guardrail_intervened": Stop.FILTER,
    "content_filtered": Stop.FILTER,
    "refusal": Stop.FILTER,
}
_MALFORMED = ("malformed_model_output", "malformed_tool_use")


def _filled(union: Json) -> Json:
    """A block has one member. Some servers write the others too, with empty values."""
    return union if len(union) == 1 else {name: value for name, value in union.items() if is_set(value)}


class BinarySplitter:
    """Gives each message of AWS's event stream as `{"event": its type, "data": its payload}`."""

    def __init__(self) -> None:
        from botocore.eventstream import EventStreamBuffer  # botocore is an optional dependency.

        self._buffer = EventStreamBuffer()

    def feed(self, chunk: bytes) -> list[bytes]:
        from botocore.eventstream import ParserError

        self._buffer.add_data(chunk)
        frames = []
        try:
            for message in self._buffer:
                frames.append(self._frame(message.headers, message.payload))
        except ParserError:
            frames.append(b"{")  # This fails to parse, but only after the sound frames have been read.
        return frames

    @staticmethod
    def _frame(headers: Json, payload: bytes) -> bytes:
        if headers.get(":message-type") == "error":
            payload = orjson.dumps({"message": headers.get(":error-message")})
        failure = headers.get(":exception-type") or headers.get(":error-code")
        event = orjson.dumps(failure or headers.get(":event-type"))
        return b'{"%b":%b,"data":%b}' % (b"failure" if failure else b"event", event, payload or b"{}")

    def rest(self) -> bytes:
        return b""


class BedrockDecoder(Decoder):
    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self._calls: dict[int, OpenCall | None] = {}  # None stands for a tool that Bedrock runs itself.
        self._signature = ""
        self._redacted = b""
        self._image = ("", bytearray())  # The format and the bytes of the image that is arriving.
        self._block_start = 0
        self._citations: list[Json] = []

    def whole(self, body: Json) -> None:
        step = self.step
        self._usage(body.get("usage"))
        step.served_at((body.get("serviceTier") or {}).get("type"))
        if body.get("error"):
            raise provider_error(body)
        for block in body["output"]["message"]["content"]:
            block = _filled(block)
            if "text" in block:
                step.text(block["text"])
            elif reasoning := block.get("reasoningContent"):
                self._reasoning(reasoning.get("reasoningText") or reasoning)
            elif (use := block.get("toolUse")) and use.get("type") != "server_tool_use":
                step.call(use.get("toolUseId"), use["name"], use.get("input"))
            elif cited := block.get("citationsContent"):
                for piece in cited.get("content") or ():
                    step.text(piece.get("text"))
                self._citations += cited.get("citations") or ()
            elif image := block.get("image"):
                step.media(image_of(image["format"], image["source"]["bytes"]))
            self._end_block()
        step.finish(body.get("stopReason") or "end_turn", _STOPS, _MALFORMED)

    def frame(self, frame: Json) -> None:
        event, data = frame.get("event"), frame["data"]
        if "failure" in frame:
            raise provider_error({"type": frame["failure"], "message": data.get("message")})
        if event == "metadata":
            self._usage(data.get("usage"))
            self.step.served_at((data.get("serviceTier") or {}).get("type"))
            self.done = self.finished
        elif self.finished:
            return
        elif event == "contentBlockDelta":
            self._delta(data.get("contentBlockIndex", 0), _filled(data["delta"]))
        elif event == "contentBlockStart":
            start = _filled(data["start"])
            if use := start.get("toolUse"):
                ours = use.get("type") != "server_tool_use"
                call = self.step.call(use.get("toolUseId"), use["name"]) if ours else None
                self._calls[data.get("contentBlockIndex", 0)] = call
            elif image := start.get("image"):
                self._image = (image["format"], bytearray())
        elif event == "contentBlockStop":
            self._end_block()
        elif event == "messageStop":
            self._end_block()
            self.step.finish(data["stopReason"], _STOPS, _MALFORMED)
            self.finished = True

    def _delta(self, index: int, delta: Json) -> None:
        if "text" in delta:
            self.step.text(delta["text"])
        elif "toolUse" in delta and (call := self._calls[index]):
            call.add(delta["toolUse"].get("input") or "")
        elif "reasoningContent" in delta:
            self._reasoning(delta["reasoningContent"])
        elif "citation" in delta:
            self._citations.append(delta["citation"])
        elif "image" in delta:
            self._image[1].extend(b64decode(delta["image"].get("source", {}).get("bytes", "")))

    def _reasoning(self, piece: Json) -> None:
        self.step.reasoning(piece.get("text"))
        self._signature += piece.get("signature") or ""
        self._redacted += b64decode(piece.get("redactedContent") or "")

    def _end_block(self) -> None:
        step = self.step
        if self._redacted:
            step.end_reasoning(b64encode(self._redacted).decode(), "redacted")
        else:
            step.end_reasoning(self._signature)
        form, image = self._image
        if image:
            step.media(image_of(form, b64encode(image).decode()))
            image.clear()
        for citation in self._citations:
            url = citation.get("location", {}).get("web", {}).get("url")
            step.cite(url, citation.get("title"), self._block_start, step.length)
        self._signature, self._redacted, self._citations, self._block_start = "", b"", [], step.length

    def _usage(self, counts: Json | None) -> None:
        if not counts:
            return
        read, written = count(counts, "cacheReadInputTokens"), count(counts, "cacheWriteInputTokens")
        tiers = counts.get("cacheDetails") or ()
        self.step.usage = Usage(
            input=count(counts, "inputTokens") + read + written,
            output=count(counts, "outputTokens"),
            cache_read=read,
            cache_write=written,
            cache_write_1h=sum(count(tier, "inputTokens") for tier in tiers if tier.get("ttl") == "1h"),
        )
