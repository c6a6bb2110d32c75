"""Tool rounds as units: finding them in a transcript, sizing them, and applying its reclaims."""

from dataclasses import dataclass, field, replace

from orjson import dumps

from translators.items import (
    Anchor,
    Call,
    Item,
    Media,
    Message,
    Native,
    Reasoning,
    Reclaim,
    Request,
    Result,
    Text,
    is_signed,
    text_of,
)

SHORTENED_LENGTH = 600  # A shortened result keeps this many characters.
_BOOKKEEPING = frozenset((Reclaim, Anchor))  # These items are never sent to a model.
# Every file counts as this many characters, since its cost has little to do with its bytes.
_MEDIA_SIZE = 4000


@dataclass(slots=True)
class Round:
    """One step that made calls, and their results, as positions in the transcript."""

    positions: list[int] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)


def find_rounds(items: list[Item]) -> list[Round]:
    rounds: list[Round] = []
    owners: dict[str, Round] = {}
    current = Round()
    for index, item in enumerate(items):
        if isinstance(item, Result) and item.call_id in owners:
            owners[item.call_id].positions.append(index)
            owners[item.call_id].results.append(item)
        if isinstance(item, Result) or (isinstance(item, Message) and item.role != "assistant"):
            current = Round()
            continue
        if isinstance(item, Native) and item.block.get("type") == "compaction":
            continue  # It stands for the history before it, and must outlive the round that follows.
        current.positions.append(index)
        if isinstance(item, Call):
            if not current.calls:
                rounds.append(current)
            current.calls.append(item)
            owners[item.id] = current
    return rounds


def reclaimed(items: list[Item]) -> list[Item]:
    """The transcript as the model is to see it. The full one stays as it was, for the store."""
    if _BOOKKEEPING.isdisjoint(map(type, items)):
        return items
    return [item for item in apply_reclaims(items) if type(item) is not Anchor]


def apply_reclaims(items: list[Item]) -> list[Item]:
    """Shorten and drop what the reclaims name. Applying them one by one or all at once gives the same."""
    if Reclaim not in map(type, items):
        return items
    # Both map a call's id to the position of the reclaim that named it.
    shortened: dict[str, int] = {}
    dropped: dict[str, int] = {}
    refused_at = 0
    for index, item in enumerate(items):
        if isinstance(item, Reclaim):
            shortened |= dict.fromkeys(item.shortened, index)
            dropped |= dict.fromkeys(item.dropped, index)
            refused_at = index if item.signed else refused_at
    dropped_positions = {
        i
        for each in (find_rounds(items) if dropped else ())
        if each.positions[0] < dropped.get(each.calls[0].id, 0)
        for i in each.positions
    }
    dropped_positions.update(index for index in range(refused_at) if is_signed(items[index]))
    return [
        shorten(item) if isinstance(item, Result) and index < shortened.get(item.call_id, 0) else item
        for index, item in enumerate(items)
        if index not in dropped_positions and type(item) is not Reclaim
    ]


def shorten(result: Result) -> Result:
    """A result that is short already comes back as the same object."""
    match result.parts:
        case [Text(text)] if len(text) <= SHORTENED_LENGTH:
            return result
    files = sum(isinstance(part, Media) for part in result.parts)
    note = f"\n[{files} file(s) cut to save room]" if files else ""
    text = head_and_tail(text_of(result.parts), SHORTENED_LENGTH - len(note))
    return replace(result, parts=[Text(text + note)], source=None)


def head_and_tail(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    half = (limit - 50) // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half} characters truncated ...]\n{text[-half:]}"


def size(item: Item) -> int:
    """Roughly how many characters of prompt an item takes."""
    if type(item) is Message or type(item) is Result:
        return 16 + sum([len(part.text) if isinstance(part, Text) else _MEDIA_SIZE for part in item.parts])
    if isinstance(item, Call):
        return 32 + len(item.name) + len(item.arguments)
    return len(item.text) if isinstance(item, Reasoning) else 0


def request_size(request: Request) -> int:
    """Roughly how many characters a prompt takes. A deferred tool counts only once a result loads it."""
    items = reclaimed(request.items)
    loaded = {name for item in items if type(item) is Result and item.loads for name in item.loads}
    tools = [(t.name, t.description, t.schema) for t in request.tools if not t.deferred or t.name in loaded]
    return sum(map(size, items)) + (len(dumps(tools)) if tools else 0)
