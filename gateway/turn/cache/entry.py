"""A finished step as a cache entry.

An entry is JSON, encrypted with the fingerprint of its request, and named by a hash of that fingerprint.
Whoever has only the cache can therefore neither read an entry, nor write or move one that would be believed.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, cast

import orjson

from translators import events as ev
from translators.events import Event, Stop
from translators.fit.prompt import Prompt
from translators.items import Call, Item, Json, Message, Reasoning, only_text, parse_arguments
from translators.json_text import loads_exact
from translators.transcript.packing import pack, unpack
from translators.wires.step import Step

_NONCE = 12
_DELTAS: dict[str, Any] = {"text": ev.TextDelta, "refusal": ev.RefusalDelta, "reasoning": ev.ReasoningDelta}
_DELTA_NAMES: dict[type, str] = {kind: name for name, kind in _DELTAS.items()}
_OF_ONE_CALL = ("id", "content", "usage")  # A replay has its own of these fields of a native reply.


@dataclass(frozen=True, slots=True)
class Entry:
    target: str
    items: list[Json]
    events: list[tuple[str, Any]]
    raw_stop: str | None
    length: int
    answered_by_tool: bool

    @classmethod
    def of(cls, step: Step, events: list[Event], target: str) -> "Entry":
        """`events` are all that the client is shown of a step that `is_repeatable`."""
        items = pack([_as_made(item) for item in step.items])
        packed = list(_pack_events(events, step.items))
        return cls(target, items, packed, step.raw_stop, step.length, step.answered_by_tool)

    def replay(self, prompt: Prompt) -> Step:
        step = Step(prompt)
        step.items = unpack(self.items)
        step.events = [_unpack_event(name, value, step.items) for name, value in self.events]
        step.stop, step.raw_stop, step.replayed = Stop.END, self.raw_stop, True
        step.length, step.answered_by_tool = self.length, self.answered_by_tool
        return step

    def seal(self, fingerprint: bytes) -> bytes:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        nonce = os.urandom(_NONCE)
        return nonce + AESGCM(fingerprint).encrypt(nonce, orjson.dumps(self), None)

    @classmethod
    def open(cls, sealed: bytes, fingerprint: bytes) -> "Entry | None":
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        try:
            return cls(**loads_exact(AESGCM(fingerprint).decrypt(sealed[:_NONCE], sealed[_NONCE:], None)))
        except (InvalidTag, ValueError):
            return None


def is_repeatable(step: Step, events: list[Event]) -> bool:
    """Whether the step is a whole answer, with no sign that its provider ran a tool."""
    if step.stop is not Stop.END or step.is_empty or step.left_out or step.side_usage:
        return False
    return all(map(_is_plain, step.items)) and not any(map(_is_from_outside, events))


def _is_plain(item: Item) -> bool:
    if isinstance(item, Call):
        return parse_arguments(item.arguments) is not None
    return isinstance(item, Reasoning) or (isinstance(item, Message) and only_text(item.parts))


def _is_from_outside(event: Event) -> bool:
    if isinstance(event, ev.NativeFrame):
        return event.block is None  # We don't know what such a frame means.
    return isinstance(event, ev.Hosted | ev.Citation | ev.Generated)


def _as_made(item: Item) -> Item:
    """A call that was streamed has already been given the id that its client saw."""
    return replace(item, id=item.native_id or item.id, native_id="") if isinstance(item, Call) else item


def _pack_events(events: list[Event], items: list[Item]) -> Iterator[tuple[str, Any]]:
    """A run of deltas becomes one, and a native block's frames become the block."""
    blocks: set[int] = set()
    for kind, run in groupby(events, type):
        if kind in _DELTA_NAMES:
            yield _DELTA_NAMES[kind], "".join([delta.text for delta in run])  # type: ignore[union-attr]
            continue
        for event in run:
            match event:
                case ev.ReasoningDone(item) if item in items:  # Its guards' receipts must reach the client.
                    yield "reasoning_item", items.index(item)
                case ev.ReasoningDone(item):  # The client is shown a signature in another form.
                    yield "reasoning_copy", pack([item])
                case ev.Phase(name):
                    yield "phase", name
                case ev.Logprobs(entries):
                    yield "logprobs", entries
                case ev.NativeFields(fields, in_delta):
                    kept = {name: value for name, value in fields.items() if name not in _OF_ONE_CALL}
                    yield "fields", (kept, sorted(in_delta))
                case ev.NativeFrame(block=block) | ev.NativeBlock(block) if id(block) not in blocks:
                    blocks.add(id(block))
                    yield "block", block


def _unpack_event(name: str, value: Any, items: list[Any]) -> Event:
    match name:
        case "reasoning_item":
            return ev.ReasoningDone(items[value])
        case "reasoning_copy":
            return ev.ReasoningDone(cast(Reasoning, unpack(value)[0]))
        case "phase":
            return ev.Phase(value)
        case "logprobs":
            return ev.Logprobs(value)
        case "fields":
            return ev.NativeFields(value[0], set(value[1]))
        case "block":
            return ev.NativeBlock(value)
    event: Event = _DELTAS[name](value)
    return event
