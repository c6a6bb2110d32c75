"""Rewrite the texts of a finished step, of which the client has seen nothing yet."""

from collections.abc import Iterator
from dataclasses import replace

from translators import events as ev
from translators.events import Event
from translators.items import Item, Json, Media, Message, Reasoning, Text, text_of
from translators.surfaces.messages.signatures import write_signature
from translators.texts.body import rewrite_content
from translators.texts.data import Change
from translators.texts.transcript import rewrite_items
from translators.wires.step import Step


def rewrite_step(step: Step, change: Change) -> tuple[list[Item], list[Event]]:
    """If a text changes, the events are made anew. Deltas, logprobs and citations would give away the old."""
    items = _items(step.items, change)
    if step.prompt.source:
        return items, _native_events(step.events, change)
    events = [_event(event, change) for event in step.events]
    if items == step.items:
        return items, events
    refused = ev.RefusalDelta in map(type, events)
    hosted = [event for event in events if isinstance(event, ev.Hosted)]
    return items, [*hosted, *_events_of(items, refused, events)]


def _items(items: list[Item], change: Change) -> list[Item]:
    """Clients join a phase's messages, so those are one text. If it changes, the first holds all of it."""
    phases: dict[str, list[Message]] = {}
    for item in items:
        if isinstance(item, Message) and text_of(item.parts):
            phases.setdefault(item.phase, []).append(item)
    rewritten: dict[int, list[Item]] = {}
    for first, *rest in phases.values():
        whole = "".join([text_of(message.parts) for message in (first, *rest)])
        if (text := change("model", whole)) == whole:
            rewritten |= {id(message): [message] for message in (first, *rest)}
        else:
            rewritten |= {id(message): [] for message in rest}
            rewritten[id(first)] = [replace(first, parts=[Text(text)])] if text else []
    return [
        new
        for item in items
        for new in (rewritten[id(item)] if id(item) in rewritten else rewrite_items([item], change))
    ]


def _event(event: Event, change: Change) -> Event:
    match event:
        case ev.Citation(url, title):
            return replace(event, url=change("model", url), title=change("model", title))
        case ev.Hosted(item):
            return ev.Hosted(rewrite_content(item, "model", change))
        case ev.Generated(media, details):
            return ev.Generated(media, rewrite_content(details, "model", change))
        case ev.Logprobs(entries):  # The tokens that the model did not choose are in no text.
            return ev.Logprobs([entry | {"top_logprobs": []} for entry in entries])
    return event


def _events_of(items: list[Item], refused: bool, before: list[Event]) -> Iterator[Event]:
    details = {event.media.data: event.details for event in before if isinstance(event, ev.Generated)}
    phase = ""
    for item in items:
        if isinstance(item, Reasoning):
            if item.text:
                yield ev.ReasoningDelta(item.text)
            yield ev.ReasoningDone(item)
        elif isinstance(item, Message):
            if item.phase not in ("", phase):
                yield ev.Phase(phase := item.phase)
            for part in item.parts:
                if isinstance(part, Media):
                    yield ev.Generated(part, details.get(part.data, {}))
                else:
                    yield ev.RefusalDelta(part.text) if refused else ev.TextDelta(part.text)


def _native_events(events: list[Event], change: Change) -> list[Event]:
    """Each block is sent whole, since a frame can hold what its finished block does not."""
    with_blocks = [event for event in events if isinstance(event, ev.NativeFrame | ev.NativeBlock)]
    blocks = list({id(event.block): event.block for event in with_blocks if event.block}.values())
    texts = [block for block in blocks if block["type"] == "text"]
    whole = "".join([block.get("text") or "" for block in texts])
    text = change("model", whole)
    shown: list[Event] = [event for event in events if isinstance(event, ev.NativeFields)]
    for block in blocks:
        if block["type"] != "text":
            shown.append(ev.NativeBlock(_block(block, change)))
        elif text == whole:
            beside = rewrite_content(block | {"text": ""}, "model", change)
            shown.append(ev.NativeBlock(beside | {"text": block.get("text") or ""}))
        elif text and block is texts[0]:
            shown.append(ev.NativeBlock({"type": "text", "text": text}))
    return shown


def _block(block: Json, change: Change) -> Json:
    new: Json = rewrite_content(block, "model", change)
    if block["type"] == "thinking" and new != block:
        new["signature"] = write_signature(Reasoning(new["thinking"]))
    return new
