"""Frame a reply's events as server-sent events, for the HTTP stream and for the background store."""

from itertools import starmap

from translators.surfaces.reply import ReplyEvent

# Some clients split lines at Unicode's separators too, which JSON leaves unescaped.
_SEPARATORS = {"\u2028": rb"\u2028", "\u2029": rb"\u2029", "\x85": rb"\u0085"}


def frame_events(events: list[ReplyEvent]) -> bytes:
    frames = b"".join(starmap(_frame, events))
    if not frames.isascii():
        for separator, escaped in _SEPARATORS.items():
            frames = frames.replace(separator.encode(), escaped)
    return frames


def _frame(name: bytes, data: bytes) -> bytes:
    if name:
        return b"event: %b\ndata: %b\n\n" % (name, data)
    return b"data: %b\n\n" % data if data else b": keep-alive\n\n"
