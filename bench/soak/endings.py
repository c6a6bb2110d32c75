"""Read a stream's last object and its text. Each reader raises unless there is one ending, and it is last."""

import orjson

from bench.loads import Json

LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def read_stream(raw: bytes, path: str) -> tuple[Json, str]:
    data = [line[6:] for line in raw.split(b"\n") if line.startswith(b"data: ")]
    if "chat" in path and data.pop() != b"[DONE]":
        raise ValueError("no [DONE]")
    read = {"/v1/chat/completions": _read_chunks, "/v1/messages": _read_message, "/v1/responses": read_events}
    return read[path]([orjson.loads(each) for each in data])


def _read_chunks(frames: list[Json]) -> tuple[Json, str]:
    # A frame with only usage may follow the ending.
    content = [frame for frame in frames if frame.get("choices") != []]
    _check([frame for frame in content if "error" in frame or frame["choices"][0]["finish_reason"]], content)
    deltas = [choice["delta"].get("content", "") for frame in content for choice in frame.get("choices", ())]
    return frames[-1], "".join(deltas)


def read_events(frames: list[Json]) -> tuple[Json, str]:
    _check([frame for frame in frames if frame["type"] in LAST_EVENTS], frames)
    if [frame["sequence_number"] for frame in frames] != [*range(len(frames))]:
        raise ValueError("an event is missing, or came twice")
    deltas = [frame["delta"] for frame in frames if frame["type"] == "response.output_text.delta"]
    return frames[-1]["response"], "".join(deltas)


def _check(ends: list[Json], frames: list[Json]) -> None:
    if ends != frames[-1:]:
        raise ValueError(f"{len(ends)} endings, or frames after one")


def _read_message(frames: list[Json]) -> tuple[Json, str]:
    ends = [frame for frame in frames if frame["type"] in ("message_delta", "message_stop", "error")]
    kinds = [frame["type"] for frame in ends]
    if kinds not in (["message_delta", "message_stop"], ["error"]) or ends != frames[-len(ends) :]:
        raise ValueError(f"the endings were {kinds}, or frames came after one")
    deltas = [frame["delta"] for frame in frames if frame["type"] == "content_block_delta"]
    return ends[0], "".join(delta.get("text", "") for delta in deltas)
