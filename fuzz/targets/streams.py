"""A provider's reply is split into frames, decoded, and shown to a client, in one piece and in many.

What it held is then sent back to the model, as in the next step of a turn.

A JSON array stands for a stream: its strings are sent as they are, and its other values are framed as the
wire frames them. Anything else is the reply's bytes. The choices are the model, the surface and the cuts.
"""

import json
from base64 import b64decode
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import pairwise
from random import Random
from typing import Any

import orjson

from fuzz.inputs import make_input, pick, split_input
from fuzz.material import recorded, shortened
from fuzz.targets.models import MODELS
from fuzz.targets.surfaces import SEAL, encode, finish, make_reply
from gateway import simulator
from gateway.simulator.framing import aws_frame, sse
from gateway.turn.output import shown
from translators.errors import Failure, Warnings
from translators.events import ClientCall
from translators.fit.profiles import Target
from translators.fit.prompt import Prompt, prepare
from translators.items import Item, Json
from translators.surfaces.registry import SURFACES
from translators.surfaces.request import ClientRequest
from translators.surfaces.surface import Surface
from translators.transcript.packing import pack
from translators.wires.reader import Reader
from translators.wires.registry import WIRES
from translators.wires.sse import EventSplitter
from translators.wires.step import Step
from translators.wires.wire import Wire

_TARGETS = [target for targets in MODELS.values() for target in targets]
_SCHEMA = {"type": "object", "properties": {"two words": {"type": "string"}}}
_HELLO = [{"role": "user", "content": "Hi"}]
_QUESTIONS: dict[str, Json] = {
    "chat": {
        "messages": _HELLO,
        "tools": [{"type": "function", "function": {"name": "look", "parameters": _SCHEMA}}],
    },
    "responses": {"input": _HELLO, "tools": [{"type": "custom", "name": "look"}, {"type": "apply_patch"}]},
    "messages": {"messages": _HELLO, "max_tokens": 99, "tools": [{"name": "look", "input_schema": _SCHEMA}]},
}
_REPLIES = (
    simulator.Reply(simulator.Thinking("Hm."), "Let me look.", simulator.Call("look", {"two words": "é"})),
    simulator.Reply(simulator.Thinking(redacted=True), "<think>Hm.</think>Half", stop="length"),
    simulator.Reply("Hi", error_after="content"),
)
_ODD_FRAMING = [": hello\r\n\r\n", "event: ping\ndata: 12:00\n\n", "id: 1\rretry: 5\r\r", "data: ping\n\n"]


def run(data: bytes) -> None:
    (model, client, cuts), text = split_input(data)
    target, surface = pick(_TARGETS, model), pick(SURFACES, client)
    content_type, body = _body(WIRES[target.profile.wire], text)
    points = sorted(Random(cuts).sample(range(len(body)), min(cuts % 32 + 1, len(body))))
    chunks = [body[start:end] for start, end in pairwise([0, *points, len(body)]) if start < end]
    stream = client < 128
    whole, split = (_read(target, surface, stream, content_type, each) for each in ([body], chunks))
    # The items are compared as they are stored, since an integer beyond 64 bits equals only itself.
    one, other = (
        orjson.dumps(pack(each)).decode() if isinstance(each, list) else each for each in (whole, split)
    )
    assert one == other, f"The outcome depends on how the bytes were split:\n{one}\n{other}"
    if isinstance(whole, list):
        request = _question(target, surface, stream)[0].for_model
        with suppress(Failure):
            encode(replace(request, items=[*request.items, *whole]), target, stream, Warnings())


def _body(wire: Wire, text: bytes) -> tuple[str, bytes]:
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        if not isinstance(value, list):
            return "application/json", text
        text = b"".join([_frame(wire, each) for each in value])
    return wire.stream_type, text


def _frame(wire: Wire, value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode(errors="replace")
    if wire.splitter is EventSplitter or not isinstance(value, dict):
        name = value.get("type") if isinstance(value, dict) else None
        return sse(value, name if isinstance(name, str) and name.isascii() else None)
    kind = ":exception-type" if "failure" in value else ":event-type"
    name = ascii(value.get("failure") or value.get("event")).strip("'")[:100]
    return aws_frame({kind: name}, json.dumps(value.get("data")).encode())


@cache
def _question(target: Target, surface: Surface, stream: bool) -> tuple[ClientRequest, Prompt]:
    body = {"model": "m", "stream": stream, **_QUESTIONS[surface.name]}
    request = surface.parse(body, Warnings(), SEAL, None)
    return request, prepare(request.for_model, target, stream, request.warnings)


def _read(
    target: Target, surface: Surface, stream: bool, content_type: str, chunks: list[bytes]
) -> list[Item] | str:
    """The reply's items, or the code of its failure."""
    request, prompt = _question(target, surface, stream)
    step, reply = Step(prompt), make_reply(surface, request)
    reader = Reader(WIRES[target.profile.wire], step, content_type, Warnings())
    try:
        for chunk in chunks:
            reader.feed(chunk)
            if step.events:
                reply.feed(shown(step.take_events(), step))
        reader.close()
    except Failure as failure:
        reply.feed(shown(step.take_events(), step))
        orjson.dumps(surface.error(failure))
        return failure.code
    tools = {tool.name: tool for tool in request.for_model.tools}
    reply.feed(shown(step.take_events(), step))
    reply.feed([ClientCall(call, tools.get(call.name)) for call in step.calls])
    finish(reply)
    return step.items


def seeds() -> list[bytes]:
    inputs: list[bytes] = []
    for name, targets in MODELS.items():
        for number, reply in enumerate(_replies(name)):
            inputs.append(make_input(reply, _TARGETS.index(pick(targets, number)), number * 37, number))
    return inputs


def _replies(name: str) -> list[Any]:
    wire = WIRES[name]
    streams = [_unframed(wire, b"".join(simulator.frames(reply, name))) for reply in _REPLIES]
    replies = [*streams, _ODD_FRAMING + streams[0]]
    replies += [orjson.loads(simulator.body(reply, name)) for reply in _REPLIES]
    for exchange in recorded(name):
        body = exchange.get("body", "").encode() or b64decode(exchange.get("body_base64", ""))
        with suppress(ValueError):
            is_stream = wire.stream_type in exchange["content_type"]
            replies.append(shortened(_unframed(wire, body) if is_stream else orjson.loads(body)))
    return replies


def _unframed(wire: Wire, stream: bytes) -> list[Any]:
    frames = wire.splitter().feed(stream)
    return ["data: [DONE]\n\n" if frame == b"[DONE]" else orjson.loads(frame) for frame in frames]
