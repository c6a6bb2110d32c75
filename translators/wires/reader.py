"""Read a provider's 200, streamed or whole, and insist on its finish signal."""

import orjson

from translators.errors import ProviderFailure, Warnings
from translators.step import Step
from translators.wires.wire import Wire

MAX_BODY = 128 * 1024 * 1024
MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError)
_IDLE = ("ping", "keepalive", "response.in_progress", "response.queued")


class Reader:
    """The reply's content type decides how it is read, since some servers ignore `stream`."""

    def __init__(self, wire: Wire, step: Step, content_type: str, warnings: Warnings) -> None:
        self.step = step
        self.decoder = wire.decoder(step)
        self._content_type = content_type
        self._warnings = warnings
        self._splitter = wire.splitter() if wire.stream_type in content_type else None
        self._body = bytearray()
        self._damaged = False

    def feed(self, chunk: bytes) -> bool:
        """Returns whether the model made progress."""
        if self._splitter is None:
            self._body += chunk
            if len(self._body) > MAX_BODY:
                raise ProviderFailure("not_the_wire", f"the reply is over {MAX_BODY} bytes")
            return True
        progress = False
        decoder = self.decoder
        for data in self._splitter.feed(chunk):
            if decoder.done:
                break
            try:
                progress |= self._read(data)
            except MISSHAPEN:
                self._damaged = True
                self._warnings.note("the provider sent a frame that could not be read; it was skipped")
        return progress

    def _read(self, data: bytes) -> bool:
        if data == b"[DONE]":
            self.decoder.sentinel()
            return True
        frame = orjson.loads(data)
        self.decoder.frame(frame)
        return frame.get("type") not in _IDLE

    def close(self) -> None:
        """The bytes have ended. Raises unless the step is whole."""
        if self._splitter is None:
            self._read_whole()
        elif not self.decoder.done and (rest := self._splitter.rest()):
            try:  # noqa: SIM105
                self._read(rest)
            except MISSHAPEN:
                pass  # half a frame: the stream was cut
        if not self.decoder.finished or self.step.stop is None:
            raise ProviderFailure("cut", "the reply ended before the model had finished")
        if self._damaged and self.step.calls:
            raise ProviderFailure(
                "damaged", "a frame could not be read, so the model's tool calls can't be trusted"
            )
        try:
            self.step.close()
        except MISSHAPEN:
            raise ProviderFailure("damaged", "the model's tool calls could not be read") from None

    def _read_whole(self) -> None:
        try:
            self.decoder.whole(orjson.loads(self._body))
        except MISSHAPEN:
            self.step.events.clear()
            if self._body.lstrip()[:1] == b"{" and not self._body.rstrip().endswith(b"}"):
                raise ProviderFailure("cut", "the reply ended in the middle of its JSON") from None
            wire = self.step.prompt.target.profile.wire
            what = self._content_type.partition(";")[0][:60] or "an untyped body"
            message = f"it answered 200 with {what} that is not the {wire} wire. Check its base_url."
            raise ProviderFailure("not_the_wire", message) from None
        self.decoder.finished = True
