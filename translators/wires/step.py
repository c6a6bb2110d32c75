"""Assemble a model's reply. Every wire's decoder reports to a `Step`, which makes the events and items."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from translators import events as ev
from translators.errors import ProviderFailure
from translators.events import Event, Stop, Usage
from translators.fit.prompt import Prompt
from translators.items import (
    Call,
    Item,
    Json,
    Media,
    Message,
    Native,
    Origin,
    Reasoning,
    Text,
    parse_arguments,
    text_of,
    to_json,
    without_blanks,
)
from translators.json_text import mended_arguments
from translators.wires.stops import common_stop
from translators.wires.think_tags import ThinkTags

# A server's parser can leave parts of the model's template around a name: a namespace, a number, a token.
_TEMPLATE = re.compile(r"\s*(?:(?:functions|default_api)[.:])?([\w-]+)(?::\d+)?\s*(?:<\|.*)?", re.DOTALL)


class OpenCall:
    """A call whose arguments may still be arriving."""

    def __init__(self, index: int, item: Call, events: list[Event]) -> None:
        self.index = index
        self.item = item
        self.pieces: list[str] = []
        self.withdrawn = False
        self._events = events
        self._in_input = False  # The pieces end inside the string that holds a custom tool's input.
        self._restart = 0  # This is the index of the last piece that repeated all that came before it.

    @property
    def latest(self) -> str:
        """The arguments so far, supposing that a piece which repeats the earlier ones replaces them."""
        return "".join(self.pieces[self._restart :])

    def add(self, piece: Any) -> None:
        if _string(piece):
            if self.pieces and piece.startswith(self.pieces[self._restart]) and piece.startswith(self.latest):
                self._restart = len(self.pieces)
            self.pieces.append(piece)
            self._events.append(ev.CallDelta(self.index, piece))

    def add_input(self, text: Any) -> None:
        """Add to a custom tool's free text, which a transcript holds as the one argument of a function."""
        opening, self._in_input = "" if self.pieces else '{"input":"', True
        self.add(opening + to_json(_string(text))[1:-1])

    def whole(self) -> str:
        """Some servers send the arguments so far in each piece. That shows when the pieces don't join."""
        joined = "".join(self.pieces) + ('"}' if self._in_input else "")
        return self.latest if self._restart and parse_arguments(joined) is None else joined

    def set(self, arguments: Any) -> None:
        """Replace the arguments so far. If the new ones only extend them, the rest is a delta."""
        text, so_far = as_text(arguments), "".join(self.pieces)
        self._in_input = False
        if text.startswith(so_far):
            self.add(text[len(so_far) :])
        else:
            self.pieces, self._restart = [text] if text else [], 0


class Step:
    """One model reply. Its content becomes events at once, but no call ends before the step does."""

    def __init__(self, prompt: Prompt) -> None:
        self.prompt = prompt
        self.events: list[Event] = []
        self.items: list[Item] = []
        self.usage: Usage | None = None
        # The provider did this work beside the reply. Each has its model, if that is not the target's.
        self.side_usage: list[tuple[str, Usage]] = []
        self.served_by = ""  # This is the model that answered, if the provider fell back from the target.
        self.service_tier = ""
        self.stop: Stop | None = None
        self.raw_stop: str | None = None
        self.upstream_id = ""
        self.answered_by_tool = False
        self.replayed = False  # It came from the response cache, so another turn has had its calls' ids.
        self.length = 0  # The number of characters of text so far.
        self.left_out: list[str] = []  # The kinds of output that no client can be shown.
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._phase = ""
        self._calls: list[OpenCall] = []
        self._think_tags = ThinkTags() if prompt.target.profile.think_tags else None
        self.tagged = 0  # The number of characters of the provider's text that a think block took.
        self.begun = False  # The provider has sent some text, reasoning or call.

    def served_at(self, tier: Any) -> None:
        """Note the service tier that the provider reports, which can differ from the one asked for."""
        if tier and isinstance(tier, str):
            self.service_tier = tier[:40].lower()

    def text(self, delta: Any, refusal: bool = False) -> None:
        if delta:
            self.begun = True
            if self._think_tags and not refusal:
                return self._tagged_text(self._think_tags, _string(delta))
            if self._reasoning:
                self.end_reasoning()
            self._text.append(_string(delta))
            self.length += len(delta)
            self.events.append(ev.RefusalDelta(delta) if refusal else ev.TextDelta(delta))

    def _tagged_text(self, tags: ThinkTags, delta: str | None) -> None:
        """Pass text through the search for a think block. None releases what that has held back."""
        thought, answer = tags.release() if delta is None else tags.feed(delta)
        self.tagged += len(delta or "") - len(answer)
        if tags.in_answer:
            self._think_tags = None
        self.reasoning(thought)
        self.text(answer)

    def phase(self, name: Any) -> None:
        """Begin a new message, if it has another phase than the last."""
        if name in ("commentary", "final_answer") and name != self._phase:
            self.flush()
            self._phase = name
            self.events.append(ev.Phase(name))

    def reasoning(self, delta: Any) -> None:
        if delta:
            self.begun = True
            self._end_text()
            self._reasoning.append(_string(delta))
            self.events.append(ev.ReasoningDelta(delta))

    def end_reasoning(self, signature: Any = "", form: str = "") -> None:
        if self._reasoning or signature:
            self._end_text()
            origin = self._origin if signature else None
            item = Reasoning("".join(self._reasoning), _string(signature or ""), form, origin)
            self._reasoning = []
            self.items.append(item)
            self.events.append(ev.ReasoningDone(item))

    def call(self, call_id: Any, name: Any, arguments: Any = None) -> OpenCall:
        if not _string(name):
            raise ValueError("a call needs a name")
        self.flush()
        self.begun = True
        item = Call(as_text(call_id or ""), self.tool_name(name), "")
        call = OpenCall(len(self._calls), item, self.events)
        self.items.append(item)
        self._calls.append(call)
        self.events.append(ev.CallStart(call.index, item.id, item.name))
        call.add(as_text(arguments))
        return call

    @cached_property
    def declared(self) -> frozenset[str]:
        """The names that the model was given for its tools."""
        return frozenset([tool.name for tool in self.prompt.toolset.tools])

    def tool_name(self, written: str) -> str:
        """The real name of the tool that the model means."""
        found = _TEMPLATE.fullmatch(written)
        if found and found[1] != written and found[1] in self.declared:
            written = found[1]
        return self.prompt.toolset.names.get(written, written)

    def withdraw(self, call: OpenCall) -> None:
        """Take a call out of the reply. It gets no end."""
        call.withdrawn = True
        self.items = [item for item in self.items if item is not call.item]

    def media(self, media: Media) -> None:
        for field in (media.mime, media.data, media.url):
            _string(field)
        self.flush()
        self.items.append(Message("assistant", [media]))
        self.events.append(ev.Generated(media))

    def native(self, block: Json) -> None:
        self.flush()
        self.items.append(Native(block, self._origin))

    def cite(self, url: Any, title: Any, start: int, end: int) -> None:
        """`start` and `end` are offsets in this step's text."""
        if url and self.length:
            back = [max(0, self.length - offset) for offset in (start, end)]
            self.events.append(ev.Citation(_string(url), _string(title or url), *back))

    def finish(
        self, raw: Any, stops: Mapping[str, Stop], malformed: tuple[str, ...] = (), detail: Any = ""
    ) -> None:
        """Record the provider's stop reason. One that we don't know is not success."""
        self.raw_stop = str(raw)
        self.stop = stops.get(self.raw_stop) or common_stop(raw)
        if self.stop is None:
            reason = "malformed_call" if raw in malformed else "bad_stop"
            raise ProviderFailure(reason, f"the model stopped with '{raw}'. {detail or ''}".rstrip()[:500])

    def release_text(self) -> None:
        """Pass on the text that was held back as the possible start of a tag."""
        if self._think_tags:
            self._tagged_text(self._think_tags, None)

    def flush(self) -> None:
        self.release_text()
        self.end_reasoning()
        self._end_text()

    def close(self) -> None:
        """Complete the items, once the provider has finished."""
        self.flush()
        tags, self._think_tags = self._think_tags, None
        if tags and tags.unclosed and self.stop is Stop.END and not self._calls:
            # A finished answer that only begins with the tag must not be left empty.
            self.text(tags.unclosed)
            self.flush()
        for call in self._calls:
            arguments = call.whole().strip()
            arguments = "{}" if arguments in ("", "null") else arguments
            if parse_arguments(arguments) is None:
                arguments = mended_arguments(arguments)
            call.item.arguments = self.prompt.toolset.restore_arguments(call.item.name, arguments)
            if self.stop is Stop.END and not call.withdrawn:
                self.prompt.toolset.check_call(call.item)
        if self.prompt.toolset.answer_tool:
            self._take_answer(self.prompt.toolset.answer_tool)
        self.events += [ev.CallEnd(call.index, call.item) for call in self._calls if not call.withdrawn]

    def take_events(self) -> list[Event]:
        """Remove and return the events that have not been taken yet."""
        events = self.events.copy()
        self.events.clear()
        return events

    @property
    def calls(self) -> list[Call]:
        return [item for item in self.items if isinstance(item, Call)]

    @property
    def is_empty(self) -> bool:
        """Whether the closed step holds nothing but reasoning and white space."""
        for item in self.items:
            if without_blanks(item.parts) if isinstance(item, Message) else not isinstance(item, Reasoning):
                return False
        return True

    def call_at(self, index: int) -> OpenCall:
        return self._calls[index]

    @property
    def output_tokens(self) -> int:
        return self.usage.output if self.usage else 0

    def text_so_far(self) -> str:
        """The text so far."""
        ended = [text_of(item.parts) for item in self.items if isinstance(item, Message)]
        return "".join(ended + self._text)

    def _take_answer(self, answer_tool: str) -> None:
        """Turn a call of the answer tool into the reply's text. Drop it if other calls must run first."""
        answers = [call for call in self._calls if call.item.name == answer_tool and not call.withdrawn]
        for call in answers:
            self.withdraw(call)
        if answers and not self.calls:
            self.items = [item for item in self.items if not isinstance(item, Message)]
            self.events[:] = [e for e in self.events if not isinstance(e, ev.TextDelta | ev.Citation)]
            self.text(answers[0].item.arguments)
            self.flush()
            self.answered_by_tool = True

    def _end_text(self) -> None:
        if self._text:
            self.items.append(Message("assistant", [Text("".join(self._text))], phase=self._phase))
            self._text = []

    @cached_property
    def _origin(self) -> Origin:
        return self.prompt.origin()


def _string(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError("expected a string")
    return value


def image_of(form: Any, data: Any) -> Media:
    """An image whose format a provider names by itself, such as "png"."""
    return Media(f"image/{_string(form)}", data)


def as_text(arguments: Any) -> str:
    """A call's arguments, which servers give as a string, as an object or not at all."""
    return arguments if isinstance(arguments, str) else "" if arguments is None else to_json(arguments)


def count(counts: Any, *names: str) -> int:
    """The first of these token counts that is given. Servers leave them out, or send null."""
    if isinstance(counts, dict):
        for name in names:
            if (value := counts.get(name)) and isinstance(value, int | float) and value > 0:
                return int(value)
    return 0


def logprob(token: str, value: float, raw: list[int] | None = None) -> Json:
    return {"token": token, "logprob": value, "bytes": raw or list(token.encode())}


def logprobs(entries: list[Json]) -> ev.Logprobs:
    """Read OpenAI's logprobs, and fill in the fields that some servers leave out."""

    def whole(entry: Json) -> Json:
        return logprob(entry["token"], entry["logprob"], entry.get("bytes"))

    return ev.Logprobs(
        [{**whole(e), "top_logprobs": [*map(whole, e.get("top_logprobs") or ())]} for e in entries]
    )
