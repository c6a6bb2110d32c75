"""What a WebSocket remembers, so that a response that was not stored can be continued on it."""

from dataclasses import dataclass, replace

import orjson

from gateway.admission.plan import Plan
from gateway.state.history import StoredHistory
from gateway.store.allowance import Allowance
from translators.events import Ending, Outcome
from translators.items import Item
from translators.surfaces.request import StoredItem
from translators.transcript.packing import pack
from translators.transcript.unfinished import close_calls

MAX_LANES = 32


@dataclass(frozen=True, slots=True)
class _Remembered:
    key: str
    history: StoredHistory


class ConnectionMemory:
    """Holds the latest response of each lane. Requests with no `stream_id` share one lane."""

    def __init__(self) -> None:
        self._lanes: dict[str | None, _Remembered] = {}

    def find(self, key: str, response_id: str | None, allowance: Allowance) -> StoredHistory | None:
        if (held := self._held(response_id)) is None or held.key != key:
            return None
        allowance.take(held.history.size)
        return replace(held.history, items=list(held.history.items))

    def forget(self, response_id: object) -> None:
        lanes = self._lanes.items()
        self._lanes = {lane: held for lane, held in lanes if held.history.previous_id != response_id}

    def keep(
        self,
        lane: str | None,
        plan: Plan,
        before: StoredHistory,
        response_id: str,
        ending: Ending,
        new_items: list[Item],
    ) -> None:
        """A history that is over the limit is not kept, and its client then sends it whole."""
        reply = new_items if ending.outcome is Outcome.COMPLETED else close_calls(new_items)
        added: list[StoredItem] = [*plan.request.new_input, reply]
        parent = self._held(before.previous_id)
        size = (parent.history.size if parent else _size(before.items)) + _size(added)
        history = StoredHistory(
            items=before.items + added,
            system=before.system,
            previous_id=response_id,
            chain=before.chain or response_id,
            user=plan.request.user,
            target=f"{ending.provider}/{ending.model}" if reply and ending.provider else before.target,
            size=size,
        )
        lanes, limit = self._lanes, plan.snapshot.config.websocket.memory
        lanes.pop(lane, None)
        if size <= limit:
            lanes[lane] = _Remembered(plan.owner.key, history)
        while len(lanes) > MAX_LANES or sum(held.history.size for held in lanes.values()) > limit:
            del lanes[next(iter(lanes))]

    def _held(self, response_id: str | None) -> _Remembered | None:
        return next((held for held in self._lanes.values() if held.history.previous_id == response_id), None)


def _size(items: list[StoredItem]) -> int:
    return len(orjson.dumps([item if isinstance(item, dict) else pack(item) for item in items]))
