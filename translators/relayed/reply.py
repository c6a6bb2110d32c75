"""Read a relayed reply as it passes, for its usage, its errors and its finish signal."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import orjson

from translators.errors import ProviderFailure, Warnings
from translators.items import Json
from translators.json_text import loads
from translators.relayed.request import RelayedRequest
from translators.relayed.usage import MediaUsage, read_usage
from translators.surfaces.sse import frame_events
from translators.texts.data import Change
from translators.wires.errors import check_lookup
from translators.wires.reader import MAX_BODY
from translators.wires.sse import EventSplitter
from translators.wires.step import count

EVENTS = "text/event-stream; charset=utf-8"
Whole = Json | str  # This is a reply that is not streamed: JSON, or a transcript as plain text.
_DONE = b"[DONE]"
_is_audio = re.compile(r"(audio/[\w.+-]+|application/(octet-stream|ogg))(;[ -~]*)?", re.ASCII).fullmatch
_is_event_name = re.compile(r"[\w.]+", re.ASCII).fullmatch
_TEXTS = ("text", "revised_prompt")
_LISTS = ("choices", "data")  # Their members hold texts too.


def not_the_route() -> ProviderFailure:
    return ProviderFailure("not_the_wire", "its reply is not the route's. Check its base_url.")


class ReplyReader:
    """One attempt's reply. Its content type decides how it is read, since servers ignore `stream`."""

    def __init__(self, request: RelayedRequest) -> None:
        self.stream_type = ""  # A reply that is passed on piece by piece has one.
        self.done = False  # No more events are expected.
        self._request = request
        self._finished: dict[
            int, bool
        ] = {}  # For each choice of an event stream: has its finish signal come?
        self._usage = request.known_usage()
        self._written = 0
        self._content_type = ""
        self._body = bytearray()
        self._splitter = EventSplitter()

    def begin(self, content_type: str) -> None:
        self._content_type = content_type
        if content_type.startswith("text/event-stream"):
            self.stream_type = EVENTS
        elif self._request.route.speaks and _is_audio(content_type):
            self.stream_type = content_type

    def feed(self, chunk: bytes) -> bytes:
        """Returns what can go to the client now."""
        if self.stream_type == EVENTS:
            return b"".join(map(self._event, self._splitter.feed(chunk)))
        if self.stream_type:
            self._written += len(chunk)
            return chunk
        self._body += chunk
        if len(self._body) > MAX_BODY:
            raise ProviderFailure("not_the_wire", f"its reply is over {MAX_BODY} bytes")
        return b""

    def close(self) -> Whole | bytes:
        """The whole reply, or the last bytes of a streamed one."""
        if self.stream_type == EVENTS:
            last = self._event(self._splitter.rest())
            if not (self.done or (self._finished and all(self._finished.values()))):
                raise ProviderFailure("cut", "its stream ended before the reply did")
            return last + (frame_events([(b"", _DONE)]) if self.done else b"")
        if self.stream_type:
            if not self._written:
                raise ProviderFailure("cut", "it sent no sound")
            return b""
        return self._whole()

    def usage(self) -> MediaUsage:
        """A completion with no usage is estimated, as a turn's step is."""
        if self._usage.has_tokens or self._request.route.is_media:
            return self._usage
        return replace(self._request.estimate, output=(self._written + 3) // 4)

    def _whole(self) -> Whole:
        reply = _parsed(bytes(self._body))
        is_plain = self._request.body.get("response_format") in ("text", "srt", "vtt")
        is_json = reply is not None and "json" in self._content_type
        if is_plain and self._request.route.writes_text and not (is_json or "html" in self._content_type):
            return self._body.decode(errors="replace")
        check_lookup(reply)
        if reply is None or reply.get(self._request.route.answer) is None:
            raise not_the_route()
        return self._read(reply)

    def _event(self, data: bytes) -> bytes:
        if data == _DONE:
            self.done = True
        if self.done or not data:
            return b""
        if (event := _parsed(data)) is None:
            raise ProviderFailure("damaged", "a frame of its stream can't be read")
        check_lookup(event)
        kind = event["type"] if isinstance(event.get("type"), str) else ""
        self._note_finish(event, kind)
        self._read(event)
        if event.get("choices") == [] and not (self._request.wants_usage or self._request.route.is_media):
            return b""  # Only the gateway asked for usage, and a client may index `choices` in every event.
        return frame_events([(kind.encode() if _is_event_name(kind) else b"", orjson.dumps(event))])

    def _note_finish(self, event: Json, kind: str) -> None:
        if kind.endswith((".done", ".completed")):
            self._finished[0] = True
        for choice in _objects(event, "choices"):
            index = count(choice, "index")
            self._finished[index] = self._finished.get(index) or bool(choice.get("finish_reason"))

    def _read(self, reply: Json) -> Json:
        read_usage(reply, self._usage)
        self._written += sum(len(str(choice.get("text") or "")) for choice in _objects(reply, "choices"))
        if "model" in reply:
            reply["model"] = self._request.client.model
        return reply


def rewrite_reply(reply: Whole, change: Change, warnings: Warnings) -> Whole:
    """A copy with the model's texts changed.

    Any other list or object around a changed text is left out. Segments, words and logprobs spell the text
    out again, and so do some servers' own fields, such as `token_ids`.
    """

    def rewritten(holder: Any) -> Any:
        if not isinstance(holder, dict):
            return holder
        texts = [name for name in _TEXTS if isinstance(holder.get(name), str)]
        lists = [name for name in _LISTS if isinstance(holder.get(name), list)]
        copy = holder | {name: change("model", holder[name]) for name in texts}
        copy |= {name: [*map(rewritten, holder[name])] for name in lists}
        if copy == holder:
            return copy
        for name, value in holder.items():
            if value and isinstance(value, list | dict) and name not in (*lists, "usage"):
                copy[name] = [] if isinstance(value, list) else None
                warnings.note(f"guards: the reply was changed, so '{name[:100]}' was left out")
        return copy

    return change("model", reply) if isinstance(reply, str) else dict(rewritten(reply))


def _parsed(data: bytes) -> Json | None:
    with suppress(ValueError):
        if isinstance(value := loads(data), dict):
            return value
    return None


def _objects(holder: Json, name: str) -> list[Json]:
    given = holder.get(name)
    return [each for each in given if isinstance(each, dict)] if isinstance(given, list) else []
