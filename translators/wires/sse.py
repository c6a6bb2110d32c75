"""Split a provider's stream of server-sent events."""

import re

from translators.errors import ProviderFailure

MAX_FRAME = 64 * 1024 * 1024
_CR, _LF = b"\r\n"  # Python finds a number in bytes several times faster than it finds bytes.
_ONE_EVENT = re.compile(rb"(?:event: ?[\w.]+\n)?data: ?(\{[^\r\n]*+(?<=\}))\n\n").fullmatch
_ONLY_A_NAME = re.compile(rb"event: ?[\w.]+\n").fullmatch
# These are the remains of a torn frame.
_TORN = re.compile(
    rb"^(?!data:).*data: ?\{"  # Data begins in the middle of a line.
    rb'|^(?!data:|id:|:).*(?:["}]|.event:)'  # A line that is not data holds JSON, or another's name.
    rb"|^event:.*\nevent:",  # An event has two names.
    re.MULTILINE,
)


class EventSplitter:
    """Turns bytes, split anywhere, into each event's data. Only CR and LF end a line."""

    __slots__ = ("_after_cr", "_ends_line", "_pending", "_size")

    def __init__(self) -> None:
        self._pending: list[bytes] = []
        self._size = 0
        self._after_cr = False
        self._ends_line = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if not (self._pending or self._after_cr) and (whole := _ONE_EVENT(chunk)):
            return [whole[1]]  # This is how nearly every delta of a live stream arrives.
        if self._after_cr and chunk[:1] == b"\n":
            chunk = chunk[1:]
        self._after_cr = chunk[-1:] == b"\r"
        if _CR in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if self._pending:
            if not chunk:
                return []
            self._pending.append(chunk)
            if b"\n\n" not in chunk and not (self._ends_line and chunk[:1] == b"\n"):
                # Chunks are joined only when an event ends, so a long event takes linear time.
                self._ends_line = chunk[-1:] == b"\n"
                self._size += len(chunk)
                if self._size > MAX_FRAME:
                    raise ProviderFailure("not_the_wire", f"one frame is over {MAX_FRAME} bytes")
                return []
            chunk = b"".join(self._pending)
        *events, rest = chunk.split(b"\n\n")
        self._pending = [rest] if rest else []
        self._size = len(rest)
        self._ends_line = rest[-1:] == b"\n"
        return [data for event in events if (data := _data(event))]

    def rest(self) -> bytes:
        """The data of a last event that had no blank line after it."""
        return _data(b"".join(self._pending))


def _data(event: bytes) -> bytes:
    """An event's data. A torn event is returned whole, so that it fails to parse and is not overlooked."""
    head, found, data = event.partition(b"data:")
    if found and _LF not in data and (not head or (data[-1:] == b"}" and _ONLY_A_NAME(head))):
        return data.strip()
    event = event.removeprefix(b"\xef\xbb\xbf").strip()
    if event.startswith((b"{", b"[")):  # Gemini writes a mid-stream error as bare JSON.
        return event
    if event.startswith(b"error:"):  # llama.cpp has written one in a field of its own.
        return b'{"error":%b}' % event[6:]
    if _TORN.search(event):
        return event
    lines = event.split(b"\n")
    data = b"\n".join([line[5:] for line in lines if line.startswith(b"data:")]).strip()
    # sse-starlette's pings have held the time, as plain text.
    return b"" if lines[0] in (b"event: ping", b"event:ping") and b"{" not in data else data
