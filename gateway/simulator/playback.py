"""Turns a script entry into exactly what goes over the connection, faults included. No I/O."""

import json
from dataclasses import dataclass, field

from . import relayed
from .exchange import Exchange
from .framing import Frame, dump
from .script import Answer, Faults, Position, Raw, Refuse, Reply, Seen
from .wires import BY_NAME, bedrock


@dataclass
class Playback:
    status: int
    headers: dict[str, str]
    frames: list[bytes]
    length: int | None = None  # The declared content-length, or None for a stream.
    faults: Faults = field(default_factory=Faults)
    stall_after: int | None = None
    ping: bytes = b""


def frames(reply: Reply, wire: str, *, model: str = "simulated", **request: object) -> list[bytes]:
    """The frames of `reply` as a stream, with every fault that is not a matter of timing."""
    seen = Seen(wire, model, stream=True, body={"stream_options": {"include_usage": True}, **request})
    return prepare(reply, Exchange(seen)).frames


def body(reply: Answer, wire: str, *, model: str = "simulated") -> bytes:
    """The body of `reply` when it is sent whole."""
    return b"".join(prepare(reply, Exchange(Seen(wire, model))).frames)


def prepare(answer: Answer, x: Exchange) -> Playback:
    if isinstance(answer, Reply):
        if x.seen.action in relayed.ROUTES:
            return _streamed(answer, x, *relayed.answer(answer, x.seen))
        wire = BY_NAME[x.seen.wire]
        if x.seen.stream:
            return _streamed(answer, x, wire.STREAM_TYPE, list(wire.stream(answer, x)))
        return _whole(answer, x)
    if isinstance(answer, Refuse):
        answer = _refusal(answer, x.seen.wire)
    data = answer.body.encode() if isinstance(answer.body, str) else answer.body
    return Playback(answer.status, {"content-type": answer.content_type, **answer.headers}, [data], len(data))


def _refusal(refuse: Refuse, wire: str) -> Raw:
    headers = dict(refuse.headers)
    if (wait := refuse.retry_after) is not None:
        headers["retry-after"] = wait if isinstance(wait, str) else f"{wait:g}"
    if wire == "bedrock":
        headers["x-amzn-errortype"] = bedrock.exception_name(refuse)
    return Raw(dump(BY_NAME[wire].error(refuse)), refuse.status, headers=headers)


def _whole(reply: Reply, x: Exchange) -> Playback:
    faults = reply.faults
    if faults.error_after is not None:
        return prepare(faults.error, x)
    full = dump(BY_NAME[x.seen.wire].whole(reply, x))
    halved = faults.cut_after is not None or faults.garbage_at is not None
    data = full[: len(full) // 2 if halved else faults.cut_at_byte]
    # An abort shows only if the headers promised more than came.
    length = max(len(full), len(data) + 1) if faults.abort else len(data)
    headers = {"content-type": "application/json", **reply.headers}
    return Playback(200, headers, [data], length, faults, None if faults.stall_after is None else 0)


def _index(position: Position, source: list[Frame]) -> int:
    if isinstance(position, int):
        return len(source[:position])
    kinds = [frame.kind for frame in source]
    if position == "content" and "content" in kinds:
        return kinds.index("content") + 1
    return kinds.index("ending")


def _streamed(reply: Reply, x: Exchange, content_type: str, source: list[Frame]) -> Playback:
    wire, faults = BY_NAME[x.seen.wire], reply.faults
    out = [frame.data for frame in source]
    if faults.repeat_ending:
        out += out[_index("ending", source) :]
    if faults.cut_after is not None:
        del out[_index(faults.cut_after, source) :]
    if faults.error_after is not None:
        at = _index(faults.error_after, source)
        bare = json.dumps(wire.error(faults.error), indent=2).encode() + b"\n"
        textual = x.seen.wire != "bedrock"
        out[at:] = [bare] if faults.bare_error and textual else wire.error_frames(faults.error, at)
    if faults.garbage_at is not None:
        out.insert(_index(faults.garbage_at, source), wire.GARBAGE)
    if faults.crlf and x.seen.wire != "bedrock":
        out = [frame.replace(b"\n", b"\r\n") for frame in out]
    if faults.cut_at_byte is not None:
        out = _truncate(out, faults.cut_at_byte)
    stall_after = None if faults.stall_after is None else min(_index(faults.stall_after, source), len(out))
    headers = {"content-type": content_type, **reply.headers}
    return Playback(200, headers, out, None, faults, stall_after, wire.PING)


def _truncate(frames: list[bytes], size: int) -> list[bytes]:
    left = size if size >= 0 else sum(map(len, frames)) + size
    kept = []
    for frame in frames:
        if left > 0:
            kept.append(frame[:left])
        left -= len(frame)
    return kept
