"""A summary that stands for a history: what it holds, and the history that continues from it.

It is a `Native` item, so an older release that finds one in the store leaves it out and sends the whole
history. Its block is a stored format.
"""

from itertools import takewhile
from typing import TypeGuard

from translators.items import (
    CLIENT_COPY,
    Call,
    Item,
    Json,
    Message,
    Native,
    Origin,
    Part,
    Reasoning,
    Result,
    Text,
    only_text,
    text_of,
    to_json,
)
from translators.transcript.packing import pack, unpack
from translators.transcript.rounds import head_and_tail, size

_GATEWAY = Origin("", "turngate", "")
_OPENAIS = ("compaction", "compaction_trigger")
_INTRODUCTION = (
    "The conversation so far was replaced by this summary, to save room. "
    "Go on from where it ends, and do not repeat finished work."
)
_HOSTED_LENGTH = 4000  # A provider's own block is mostly opaque data, so only this much of it is read.


def as_message(text: str) -> Message:
    return Message("user", [Text(f"{_INTRODUCTION}\n\n<summary>\n{text}\n</summary>")])


def is_summary_message(message: Message) -> bool:
    return text_of(message.parts).startswith(_INTRODUCTION)


def make_summary(
    items: list[Item], *, system: list[Item], user: list[Item], tools: list[Json], beside_messages: bool
) -> Native:
    """`items` replace the history. The `system` and `user` messages go first, unless the client has its own.

    So do `tools`, which are the history's `additional_tools` items.
    Without `beside_messages`, user messages that come before the summary are among those that it replaces.
    """
    block = {"items": pack(items), "system": pack(system), "user": pack(user), "tools": tools}
    return Native({"type": "summary", **block, "beside_messages": beside_messages}, _GATEWAY)


def _is_summary(item: Item) -> TypeGuard[Native]:
    return type(item) is Native and item.origin == _GATEWAY


def summary_in(items: list[Item]) -> Native | None:
    """The newest summary among a turn's items."""
    return next(filter(_is_summary, reversed(items)), None)


def since_summary(items: list[Item]) -> list[Item]:
    """Those of a turn's items that no summary has replaced."""
    return [*takewhile(lambda item: not _is_summary(item), reversed(items))][::-1]


def without_summary(items: list[Item]) -> list[Item]:
    return [item for item in items if not _is_summary(item)]


def split_newest(items: list[Item]) -> tuple[list[Item], list[Item]]:
    """A history apart from the messages that the model has yet to answer, and the user's among those."""
    # If the model has not spoken yet, only the last message is known to be new.
    start = next((n for n in range(len(items), 0, -1) if _is_models(items[n - 1])), max(len(items) - 1, 0))
    results = [item for item in items[start:] if not isinstance(item, Message)]
    return [*items[:start], *results], [*_messages(items[start:], "user")]


def _is_models(item: Item) -> bool:
    return not (isinstance(item, Result) or (isinstance(item, Message) and item.role != "assistant"))


def is_openais(item: Item) -> bool:
    """Whether this is a compaction that OpenAI made, or the request for one. Nobody else can read those."""
    return type(item) is Native and item.origin == CLIENT_COPY and item.block.get("type") in _OPENAIS


def openais(block: Json) -> Native:
    # With a source, it is never taken for a signature that a retry may leave out.
    return Native(block, CLIENT_COPY, source=Native(block))


def newest_user_messages(items: list[Item], room: int) -> list[Item]:
    """As many as fit in `room` characters."""
    kept: list[Item] = []
    for message in reversed(_messages(items, "user")):
        if (room := room - size(message)) >= 0:
            kept.append(message)
    return kept[::-1]


def system_messages(items: list[Item]) -> list[Item]:
    """The client's own. An exact one is a note that the gateway wrote for one step."""
    return [item for item in _messages(items, "system") if not item.exact and only_text(item.parts)]


def continue_from(summary: Native, before: list[Item], stored: bool = False) -> list[Item]:
    """What takes the place of the items `before` a summary. A `stored` one follows all that it covers."""
    system = system_messages(before)
    kept = system
    if summary.block["beside_messages"] and not stored:
        chosen = {id(item) for item in (*system, *_messages(before, "user")) if not item.exact}
        kept = [item for item in before if id(item) in chosen]
    items = unpack(summary.block["items"])
    if len(kept) == len(system):
        items[:0] = unpack(summary.block["user"])
    items = [openais(item.block) if isinstance(item, Native) else item for item in items]
    for item in items:
        item.exact = True
    # A client that still sends system messages may have changed them, so its own win.
    return [*(() if system else unpack(summary.block["system"])), *kept, *items]


def _messages(items: list[Item], role: str) -> list[Message]:
    return [item for item in items if isinstance(item, Message) and item.role == role]


def open_calls(items: list[Item]) -> list[Item]:
    """The calls of the model's last step that have no result yet. It has moved on from any earlier ones."""
    waiting: list[Call] = []
    in_step = False
    for item in items:
        by_model = _is_models(item)
        if by_model and not in_step:
            waiting = []
        in_step = by_model
        if isinstance(item, Call):
            waiting.append(item)
        elif isinstance(item, Result) and item.call_id in (ids := [call.id for call in waiting]):
            del waiting[ids.index(item.call_id)]
    return [*waiting]


def as_text(items: list[Item]) -> str:
    """A history as plain text, which needs no tools or signatures and can be cut anywhere."""
    return "\n\n".join(filter(None, map(_entry, items)))


def _entry(item: Item) -> str:
    match item:
        case Message():
            return f"[{item.role}]\n{_words(item.parts)}"
        case Reasoning() if item.text:
            return f"[assistant's reasoning]\n{item.text}"
        case Call():
            return f"[call {item.id} to {item.name}]\n{item.arguments}"
        case Result():
            return f"[{'error' if item.error else 'result'} of call {item.call_id}]\n{_words(item.parts)}"
        case Native() if not is_openais(item):
            return f"[tool that the provider ran]\n{head_and_tail(to_json(item.block), _HOSTED_LENGTH)}"
    return ""


def _words(parts: list[Part]) -> str:
    return "\n".join(p.text if isinstance(p, Text) else f"[file: {p.name or p.mime}]" for p in parts)
