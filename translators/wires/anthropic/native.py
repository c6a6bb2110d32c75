"""Report Claude's reply in its own words too, for a client that speaks them."""

from translators.events import CallStart, NativeBlock, NativeFields, NativeFrame
from translators.items import Json, parse_arguments
from translators.wires.anthropic.reply import AnthropicDecoder
from translators.wires.step import Step

_APPENDED = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_BLOCK_FRAMES = ("content_block_delta", "content_block_start", "content_block_stop")


def decoder_for(step: Step) -> AnthropicDecoder:
    return NativeDecoder(step) if step.prompt.source else AnthropicDecoder(step)


def _checked(block: Json) -> Json:
    """A block passes on as it is, so the fields that the client's reply reads must have their usual types."""
    text, citations = block.get("text") or "", block.get("citations") or []
    if not (type(block["type"]) is str and type(text) is str and type(citations) is list):
        raise TypeError("a block has the wrong shape")
    return block


class _OpenBlock:
    def __init__(self, start: Json, held: bool) -> None:
        self.block: Json = dict(_checked(start["content_block"]))
        self.start: Json | None = {
            **start,
            "content_block": dict(self.block),
        }  # It is None once it is reported.
        self.held = held
        self.pieces: dict[str, list[str]] = {}
        self.citations: list[Json] = []

    def add(self, delta: Json) -> None:
        if field := _APPENDED.get(delta["type"]):
            self.pieces.setdefault(field, []).append(delta.get(field) or "")
        elif delta["type"] == "citations_delta":
            self.citations.append(delta["citation"])
        else:
            self.block |= {name: value for name, value in _checked(delta).items() if name != "type"}

    def finish(self) -> None:
        if self.citations:
            self.block["citations"] = [*(self.block.get("citations") or ()), *self.citations]
        for field, pieces in self.pieces.items():
            if field != "partial_json":
                self.block[field] = (self.block.get(field) or "") + "".join(pieces)
            elif (arguments := parse_arguments("".join(pieces))) is not None:
                self.block["input"] = arguments


class NativeDecoder(AnthropicDecoder):
    """Blocks are reported frame by frame until the first call. Later ones wait for the finish signal."""

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self._fields: Json = {}  # The events share this, so the message's later fields reach the client too.
        self._in_delta: set[str] = set()
        self._announced = False
        self._blocks: dict[int, _OpenBlock] = {}
        self._held: list[Json] = []

    def whole(self, body: Json) -> None:
        super().whole(body)
        self._read_message(body)

    def close(self) -> None:
        self._report(*map(NativeBlock, self._held))

    def frame(self, frame: Json) -> None:
        kind = frame.get("type")
        if kind in _BLOCK_FRAMES:
            frame.setdefault("index", 0)
        if kind == "content_block_start":  # It is copied first, since the neutral reading changes it.
            is_held = bool(self._held) or frame["content_block"]["type"] == "tool_use"
            opened = self._blocks[frame["index"]] = _OpenBlock(frame, is_held)
            self._held += [opened.block] if is_held else []
        super().frame(frame)
        if (
            kind == "content_block_start"
            and self.step.events
            and type(last := self.step.events[-1]) is CallStart
        ):
            last.block = dict(frame["content_block"])
            self._report()
        if kind == "content_block_delta":
            self._on_delta(frame)
        elif kind == "content_block_stop":
            self._on_stop(frame)
        elif kind == "message_start" and not self._fields:
            self._read_message(frame["message"])
        elif kind == "message_delta":
            counts = {
                name: n
                for name, n in (frame.get("usage") or {}).items()
                if n or name not in self._fields["usage"]
            }
            self._fields |= {name: value for name, value in frame.items() if name not in ("delta", "usage")}
            self._fields |= {**(frame.get("delta") or {}), "usage": self._fields["usage"] | counts}
            self._in_delta.update(frame.get("delta") or ())
        elif kind == "message_stop":
            for index in list(self._blocks):
                self._on_stop({"type": "content_block_stop", "index": index})
        elif (
            isinstance(kind, str)
            and kind.isidentifier()
            and kind not in ("ping", "message_start", "content_block_start")
        ):
            self._report(NativeFrame(frame, None))

    def _read_message(self, message: Json) -> None:
        self._fields |= {**message, "usage": dict(message.get("usage") or {})}
        self._held += map(_checked, message.get("content") or ())

    def _on_delta(self, frame: Json) -> None:
        index, delta = frame["index"], frame["delta"]
        if index not in self._blocks:  # Some servers begin text with no start.
            kind = delta["type"].removesuffix("_delta")
            start = {"type": "content_block_start", "index": index, "content_block": {"type": kind, kind: ""}}
            self._blocks[index] = _OpenBlock(start, held=False)
        self._blocks[index].add(delta)
        self._pass_on(self._blocks[index], frame)

    def _on_stop(self, frame: Json) -> None:
        if opened := self._blocks.pop(frame["index"], None):
            opened.finish()
            self._pass_on(opened, frame)
            if frame.get("incomplete") and opened.held:
                self._held = [block for block in self._held if block is not opened.block]

    def _pass_on(self, opened: _OpenBlock, frame: Json) -> None:
        """A start waits for what follows it, so that a stream which is cut right there can be retried."""
        if not opened.held:
            if opened.start:
                self._report(NativeFrame(opened.start, opened.block))
                opened.start = None
            self._report(NativeFrame(frame, opened.block))

    def _report(self, *events: NativeFrame | NativeBlock) -> None:
        if not self._announced:
            self._announced = True
            self.step.events.append(NativeFields(self._fields, self._in_delta))
        self.step.events += events
