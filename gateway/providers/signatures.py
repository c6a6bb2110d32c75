"""Remember the signatures that a target has refused, for histories that only their client keeps."""

from collections import OrderedDict

from translators.items import Item, Reasoning, is_signed

_MOST = 100_000


class RefusedSignatures:
    """Without this, every later request of the session would be refused once before it was answered."""

    def __init__(self) -> None:
        self._hashes: OrderedDict[int, None] = OrderedDict()

    def add(self, target: str, items: list[Item]) -> None:
        for item in items:
            if isinstance(item, Reasoning) and item.unsigned:
                self._hashes[hash((target, item.signature))] = None
        while len(self._hashes) > _MOST:
            self._hashes.popitem(last=False)

    def without(self, target: str, items: list[Item]) -> list[Item]:
        if not self._hashes:
            return items
        return [item for item in items if type(item) is not Reasoning or not self._has(target, item)]

    def _has(self, target: str, item: Reasoning) -> bool:
        key = hash((target, item.signature))
        if found := key in self._hashes and is_signed(item):
            self._hashes.move_to_end(key)
        return found
