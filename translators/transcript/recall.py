"""Find the model's replies in a client's history, and restore the parts that the client did not send back.

A turn has a random token. Its reply is recognised by a call id that holds the token, or by a digest of what
any client keeps: the text and the client's own calls, from the start of the history to the end of that reply.
"""

import re
from dataclasses import dataclass, field, replace
from hashlib import sha256
from itertools import accumulate

import orjson

from translators.items import (
    CALL_ID_PREFIX,
    Anchor,
    Call,
    Item,
    Json,
    Message,
    Reasoning,
    Result,
    Text,
    contents_of,
)

# pydantic-ai sends reasoning back inside the text.
_THOUGHT = re.compile(r"<think>\n.*?(?:\n</think>|\Z)", re.DOTALL)
_OUR_CALL = re.compile(CALL_ID_PREFIX + r"([0-9a-f]{24})_\d+").fullmatch


def denial(call_id: str, reason: str) -> Result:
    text = f"Not run: the user denied this call. {reason}".rstrip()
    return Result(call_id, [Text(text)], error=True, resumed="denied")


def our_call_id(token: str, number: int) -> str:
    return f"{CALL_ID_PREFIX}{token}_{number}"


@dataclass(slots=True)
class ReplySpan:
    """The position of one reply, `items[start:end]`, and the tokens and digest that identify it."""

    start: int
    end: int
    tokens: dict[str, None] = field(default_factory=dict)
    digest: str = ""


def has_our_calls(items: list[Item]) -> bool:
    return any(map(_OUR_CALL, [item.id for item in items if type(item) is Call]))


def find_replies(items: list[Item]) -> list[ReplySpan]:
    spans: list[ReplySpan] = []
    server_calls: set[str] = set()
    for index, item in enumerate(items):
        if isinstance(item, Message) and item.role != "assistant":
            continue
        if isinstance(item, Result) and item.call_id not in server_calls:
            continue
        if not spans or spans[-1].end != index or (_resumed(item) and not _resumed(items[index - 1])):
            spans.append(ReplySpan(index, index))
        spans[-1].end = index + 1
        if isinstance(item, Call) and item.server:
            server_calls.add(item.id)
        if match := _OUR_CALL(item.id if isinstance(item, Call) else _resumed(item)):
            spans[-1].tokens[match[1]] = None
    return spans


def _resumed(item: Item) -> str:
    return item.resumed if isinstance(item, Result) else ""


class Digest:
    """A running hash of a history. It sets each span's digest, and `next` gives that of a new reply."""

    def __init__(self, items: list[Item], spans: list[ReplySpan]) -> None:
        self._hash = sha256()
        position = 0
        for span in spans:
            self._add_inputs(items[position : span.start])
            reply = items[span.start : span.end]
            span.digest = self.add_reply(reply_text(reply), _client_calls(reply))
            position = span.end
        self._add_inputs(items[position:])

    def add_reply(self, text: str, calls: list[Call]) -> str:
        keys = [_call_key(call) for call in calls]
        self._hash.update(orjson.dumps([_THOUGHT.sub("", text).strip(), keys], option=orjson.OPT_SORT_KEYS))
        return self._hash.hexdigest()

    def _add_inputs(self, items: list[Item]) -> None:
        for item in items:
            if isinstance(item, Message | Result):
                role = item.role if isinstance(item, Message) else "tool"
                self._hash.update(orjson.dumps([role, contents_of(item.parts)]))


def restore_reply(sent: list[Item], saved: list[Item]) -> list[Item]:
    """The saved reply, with any changes that the client made to the parts that it saw."""
    sent = [replace(item, source=None) if item.source else item for item in sent]
    sent_calls = {call.id: call for call in _client_calls(sent)}
    items: list[Item] = []
    for item in saved:
        if isinstance(item, Call) and not item.server:
            if (call := sent_calls.pop(item.id, None)) is None:
                continue
            same = _call_key(call) == _call_key(item)
            item = replace(item, cache=call.cache) if same else call
        items.append(item)
    if _edited(sent, saved):
        items = [item for item in items if not (isinstance(item, Message) and item.role == "assistant")]
        calls_start = next((i for i in range(len(items), 0, -1) if not isinstance(items[i - 1], Call)), 0)
        items[calls_start:calls_start] = [item for item in sent if isinstance(item, Message)]
    return [*items, *sent_calls.values()]


def with_ids_of(sent: list[Item], saved: list[Item]) -> list[Item]:
    """The saved reply, with the ids by which a history knows its calls. The provider still gets its own."""
    ids = {id(own): call.id for own, call in zip(_client_calls(saved), _client_calls(sent), strict=False)}
    return [
        replace(item, id=ids[id(item)], native_id=item.native_id or item.id)
        if isinstance(item, Call) and id(item) in ids
        else item
        for item in saved
    ]


def is_unedited(sent: list[Item], saved: list[Item]) -> bool:
    """Whether a client sent back a reply's text and calls as it got them."""
    calls = [[(call.id, _call_key(call)) for call in _client_calls(items)] for items in (sent, saved)]
    return calls[0] == calls[1] and not _edited(sent, saved)


def _edited(sent: list[Item], saved: list[Item]) -> bool:
    """Whether the client changed the text of a reply.

    Clients drop the text beside calls, rejoin it, or put the reasoning in front. None of those is an edit.
    """
    text, messages = _no_spaces(reply_text(sent)), [_no_spaces(reply_text([item])) for item in saved]
    original = "".join(messages)
    if original.endswith(text) and len(text) in accumulate(map(len, reversed(messages)), initial=0):
        return False
    thoughts = [_no_spaces(item.text) for item in saved if isinstance(item, Reasoning) and item.text.strip()]
    return not (all(message in text for message in messages) and any(thought in text for thought in thoughts))


def merge_sealed(sent: list[Item], sealed: list[Item]) -> list[Item]:
    """Replace the items that the client saw with the sealed ones, but keep messages that it wrote itself."""
    known = _no_spaces(reply_text(sealed))
    own = [item for item in sent if isinstance(item, Message) and _no_spaces(reply_text([item])) not in known]
    # Anchors are left out, since the turn may have failed after these items were sealed.
    kept = [item for item in sealed if not isinstance(item, Anchor)]
    return [*own, *kept]


def _call_key(call: Call) -> tuple[str, Json | None]:
    """A call's name and parsed arguments, which stay the same when a client re-serialises the JSON."""
    return call.name, call.input()


def _no_spaces(text: str) -> str:
    return "".join(text.split())


def _client_calls(items: list[Item]) -> list[Call]:
    return [item for item in items if isinstance(item, Call) and not item.server]


def reply_text(items: list[Item]) -> str:
    replies = [item for item in items if isinstance(item, Message) and item.role == "assistant"]
    return "".join([part.text for reply in replies for part in reply.parts if isinstance(part, Text)])
