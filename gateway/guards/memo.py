"""Remember what guards made of texts, since an agent sends its whole history again with every turn."""

from collections import OrderedDict
from collections.abc import Hashable

_ENTRY = 300  # This is about the size of a key and its place in the table, in bytes.


class Memo:
    """Its keys hold digests, so it keeps no text that a guard removed. The least recently used go first."""

    def __init__(self, limit: int = 32 * 1024 * 1024) -> None:
        self._room = limit
        self._changed: OrderedDict[Hashable, str | None] = OrderedDict()  # None stands for no change.

    def find(self, key: Hashable, text: str) -> str | None:
        if key not in self._changed:
            return None
        self._changed.move_to_end(key)
        return text if (changed := self._changed[key]) is None else changed

    def keep(self, key: Hashable, text: str, result: str) -> str:
        """Returns the result to use, which is the first one if two requests raced."""
        if (first := self.find(key, text)) is not None:
            return first
        changed = self._changed[key] = None if result == text else result
        self._room -= _size(changed)
        while self._room < 0:
            self._room += _size(self._changed.popitem(last=False)[1])
        return result


def _size(changed: str | None) -> int:
    return _ENTRY + (changed.__sizeof__() if changed else 0)
