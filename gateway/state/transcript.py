"""A turn's transcript. It only grows, so each step's prompt extends the one before."""

import secrets
from dataclasses import dataclass, field

from translators.items import CALL_ID_PREFIX, Call, Item, Message, Native, Result, Text
from translators.transcript.recall import our_call_id
from translators.transcript.rounds import apply_reclaims


@dataclass(slots=True)
class Transcript:
    history: list[Item]
    token: str
    new_items: list[Item] = field(default_factory=list)
    proposals: list[Call] = field(default_factory=list)  # These calls wait for approval.
    upstream_ids: list[str] = field(default_factory=list)  # Providers were asked to keep these replies.
    awaits_approval: bool = False  # A call of this turn or of an earlier one has no answer yet.
    compactions: int = 0
    _ids_made: int = 0
    _carried: int = 0
    # This is the history and `new_items[:_reclaimed_at]`, with their summary and reclaims applied.
    _reclaimed: list[Item] | None = None
    _reclaimed_at: int = 0

    @property
    def items(self) -> list[Item]:
        """What the next step is sent."""
        if self._reclaimed is not None:
            return self._reclaimed + self.new_items[self._reclaimed_at :]
        return self.history + self.new_items if self.new_items else self.history

    def apply_reclaims(self) -> None:
        """Apply each reclaim only once, so that a step costs no CPU for what has been cut from its prompt."""
        items = self.items
        if (cut := apply_reclaims(items)) is not items:
            self._reclaimed, self._reclaimed_at = cut, len(self.new_items)

    def compact(self, summary: Native, items: list[Item]) -> None:
        """Record a summary. From here on, `items` are sent in place of all that came before it."""
        self.compactions += 1
        self.new_items.append(summary)
        self._reclaimed = items
        self._reclaimed_at = self._carried = len(self.new_items)

    def add_note(self, note: str) -> None:
        if note:
            self.new_items.append(Message("system", [Text(note)]))

    def decline(self, calls: list[Call], why: str) -> None:
        self.new_items += [Result(call.id, [Text(why)], error=True) for call in calls]

    def new_call_id(self) -> str:
        """An id by which this turn can be found again."""
        self._ids_made += 1
        return our_call_id(self.token, self._ids_made)

    def assign_ids(self, calls: list[Call], findable: bool, fresh: bool = False) -> None:
        """Give each call an id that is short, plain and new. The provider's own is kept for replay."""
        taken = set() if findable or fresh else {item.id for item in self.items if isinstance(item, Call)}
        for call in calls:
            bare = call.id.replace("-", "").replace("_", "")
            is_plain = len(call.id) <= 40 and bare.isascii() and bare.isalnum()
            if findable or fresh or call.id in taken or not is_plain:
                call.native_id = call.id
                call.id = self.new_call_id() if findable else CALL_ID_PREFIX + secrets.token_hex(12)
            taken.add(call.id)

    def take_hidden(self, more_to_come: bool) -> list[Item]:
        """The items that the client has not been given sealed, unless it could see all of them anyway."""
        items = self.new_items[self._carried :]
        hidden = (
            isinstance(item, Native | Result) or (isinstance(item, Call) and item.server) for item in items
        )
        if not (any(hidden) or (more_to_come and items)):
            return []
        self._carried = len(self.new_items)
        return items
