"""Read a provider's 200, streamed or whole, and insist on its finish signal."""

import re
from typing import Any

from translators.errors import ProviderFailure, Warnings
from translators.events import Stop
from translators.json_text import TooManyValues, loads_exact
from translators.wires.empty import is_set
from translators.wires.errors import check_envelope
from translators.wires.step import Step
from translators.wires.surrogates import SurrogateJoiner
from translators.wires.wire import Splitter, Wire

MAX_BODY = 128 * 1024 * 1024
# A stream spends about 300 bytes on each token, so these allow over 600,000 tokens.
MAX_STREAM = 192 * 1024 * 1024
MAX_FRAMES = 1_000_000
MAX_REPLY_VALUES = 10_000_000  # 2,048 embeddings of 4,096 numbers fit.
SHAPE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
_IDLE = ("ping", "keepalive", "response.in_progress", "response.queued")
# Some servers keep a stream alive with data that is not JSON. None of these can be part of a real frame.
_KEEP_ALIVE = re.compile(rb'null|""|[:\[" ]*(ping|keep.?alive|heartbeat)[\]"]?', re.IGNORECASE).fullmatch
_HAS_OUTPUT = re.compile(rb'"(content|text|name|arguments)": ?"[^"]').search
_HAS_JSON = re.compile(rb'[{}"]').search
_BLANK = b" \t\r\n\xef\xbb\xbf"  # White space, and the bytes of a byte order mark.


class Reader:
    """The reply itself decides how it is read, since servers ignore `stream` and mislabel what they send."""

    def __init__(self, wire: Wire, step: Step, content_type: str, warnings: Warnings) -> None:
        self.step = step
        self.decoder = wire.decoder(step)
        self._content_type = content_type
        self._warnings = warnings
        self._wire = wire
        self._splitter: Splitter | None = None
        self._joiner = SurrogateJoiner()
        self._begun = False
        self._body = bytearray()
        self._streamed = self._frames = 0

    @property
    def survives_a_break(self) -> bool:
        """Whether the reply is whole even if its connection breaks now."""
        decoder = self.decoder
        return decoder.finished and (decoder.done or not decoder.endings.on_every_frame)

    def feed(self, chunk: bytes) -> bool:
        """Read a chunk, and return whether the model made progress."""
        if not self._begun and (first := chunk.lstrip(_BLANK)[:1]):
            self._begun = True
            if self._is_stream(first):
                self._splitter = self._wire.splitter()
                chunk = chunk.lstrip(_BLANK)
        if self._splitter is None:
            self._body += chunk
            if len(self._body) > MAX_BODY:
                raise ProviderFailure("not_the_wire", f"the reply is over {MAX_BODY} bytes")
            return True
        frames = self._splitter.feed(chunk)
        self._streamed += len(chunk)
        self._frames += len(frames)
        if self._streamed > MAX_STREAM or self._frames > MAX_FRAMES:
            raise ProviderFailure(
                "not_the_wire", f"the stream is over {MAX_STREAM} bytes or {MAX_FRAMES} frames"
            )
        return self._read_frames(self._joiner.feed(frames))

    def _read_frames(self, frames: list[bytes]) -> bool:
        progress = False
        decoder = self.decoder
        for data in frames:
            if decoder.done:
                break
            try:
                progress |= self._read(data)
            except SHAPE_ERRORS:
                if _KEEP_ALIVE(data):
                    continue
                if not self.survives_a_break or _HAS_JSON(data):
                    raise ProviderFailure("damaged", "a frame of its stream could not be read") from None
                self._warnings.note("the provider sent a stray frame after its reply; it was skipped")
        return progress

    def _is_stream(self, first: bytes) -> bool:
        if self._wire.stream_type in self._content_type:
            return first != b"<"
        # A mislabelled SSE stream begins with "data:", "event:" or a comment.
        return self._wire.stream_type == "text/event-stream" and first in (b"d", b"e", b":")

    def _read(self, data: bytes) -> bool:
        if data == b"[DONE]":
            self.decoder.sentinel()
            return True
        frame = self._parse(data)
        self.decoder.frame(frame)
        return frame.get("type") not in _IDLE

    def _parse(self, data: bytes) -> Any:
        """Parse a frame or a whole body, and deal with what is the same on every wire."""
        try:
            value = loads_exact(data, MAX_REPLY_VALUES)
        except TooManyValues:
            raise too_many_values() from None
        if type(value) is dict:
            if "base_resp" in value or "success" in value or "code" in value or "msg" in value:
                check_envelope(value)
            if "error" in value and not is_set(value["error"]):
                del value["error"]
        return value

    def close(self) -> None:
        """Finish reading after the last byte. Raise unless the step is complete."""
        if not self._begun:
            raise ProviderFailure("cut", "the reply was empty")
        if self._splitter is None:
            self._read_whole()
        else:
            self._read_frames(self._joiner.release())
            if not self.decoder.done and (rest := self._splitter.rest()):
                self._read_rest(rest)
        if not self.decoder.finished or self.step.stop is None:
            raise ProviderFailure("cut", "the reply ended before the model had finished")
        try:
            self.decoder.close()
            self.step.close()
        except SHAPE_ERRORS:
            raise ProviderFailure("damaged", "the model's reply could not be read") from None
        for what in self.step.left_out:
            self._warnings.note(f"the model's {what} can't be passed on; it was left out")
        # It is not tried again, since a model may rightly have nothing to add to a tool's result.
        if self.step.stop is Stop.END and self.step.is_empty:
            self._warnings.note("turn: the model stopped with no answer and no tool call")

    def _read_rest(self, rest: bytes) -> None:
        try:
            self._read(rest)
        except SHAPE_ERRORS:
            # Half a frame means that the stream was cut. After the finish signal that costs only the usage,
            # unless this server goes on writing after its finish signals.
            may_be_output = self.decoder.endings.with_output or _HAS_OUTPUT(rest)
            if may_be_output and not (b"[DONE]".startswith(rest) or _KEEP_ALIVE(rest)):
                self.decoder.finished = False

    def _read_whole(self) -> None:
        body = bytes(self._body).strip(_BLANK)
        try:
            self.decoder.whole(self._parse(body))
        except SHAPE_ERRORS:
            self.step.events.clear()
            if body[:1] == b"{" and not _is_json(body):
                if _is_json(body.decode(errors="replace").encode()):
                    raise ProviderFailure("damaged", "the reply is not valid UTF-8") from None
                raise ProviderFailure("cut", "the reply ended in the middle of its JSON") from None
            wire = self.step.prompt.target.profile.wire
            what = self._content_type.partition(";")[0][:60] or "an untyped body"
            message = f"it answered 200 with {what} that is not the {wire} wire. Check its base_url."
            raise ProviderFailure("not_the_wire", message) from None
        self.decoder.finished = True


def too_many_values() -> ProviderFailure:
    return ProviderFailure("not_the_wire", f"the reply has over {MAX_REPLY_VALUES} JSON values")


def _is_json(data: bytes) -> bool:
    try:
        loads_exact(data, MAX_REPLY_VALUES)
    except SHAPE_ERRORS:
        return False
    return True
