"""Keep a long turn inside the model's window."""

from dataclasses import replace

from translators.items import Reclaim, Request
from translators.rounds import find_rounds, reclaimed, request_size, shorten, size

TRIGGER = 0.85
GOAL = 0.60
_SPARED = 2  # the latest rounds
_USUAL_RATE = 0.25  # tokens to a character
_ENOUGH_TO_JUDGE = 8000  # characters; in less, the provider's fixed overhead swamps the rate


class Gauge:
    """Estimates a prompt's tokens from its size, and from what the provider counted for the last one."""

    def __init__(self) -> None:
        self._size = 0
        self._tokens = 0

    def observe(self, request: Request, tokens: int) -> None:
        self._size, self._tokens = request_size(request), tokens

    def estimate(self, characters: int) -> float:
        if not self._tokens:
            return characters * _USUAL_RATE
        rate = self._tokens / max(self._size, 1)
        if characters <= self._size:
            return characters * rate
        rate = min(max(rate, 0.1), 1.0) if self._size >= _ENOUGH_TO_JUDGE else _USUAL_RATE
        return self._tokens + (characters - self._size) * rate


def plan_reclaim(
    request: Request, gauge: Gauge, goal: float, window: float, clients_too: bool
) -> Reclaim | None:
    """Shorten old results, then drop the oldest rounds, until the prompt is within `goal` tokens."""
    items = reclaimed(request.items)
    characters = request_size(replace(request, items=items))
    rounds = find_rounds(items)
    ours = [each for each in rounds if clients_too or all(call.server for call in each.calls)]
    latest = rounds[-_SPARED:]
    plan = Reclaim([], [])
    saved: dict[int, int] = {}

    def cut(candidates: list[int], limit: float, drop: bool) -> None:
        nonlocal characters
        for index in candidates:
            each = ours[index]
            if gauge.estimate(characters) <= limit:
                return
            if drop and not any(result.loads for result in each.results):  # found tools must stay found
                characters -= sum(size(items[member]) for member in each.members) - saved.get(index, 0)
                plan.dropped += [call.id for call in each.calls]
            for result in () if drop else each.results:
                if (gain := size(result) - size(shorten(result))) > 0:
                    characters -= gain
                    saved[index] = saved.get(index, 0) + gain
                    plan.shortened.append(result.call_id)

    spared = [index for index, each in enumerate(ours) if any(each is late for late in latest)]
    old = list(range(len(ours) - len(spared)))
    cut(old, goal, drop=False)
    cut(old, goal, drop=True)
    # Rather than not fit at all, spare only the very last round.
    cut([index for index in spared if ours[index] is not rounds[-1]], window * TRIGGER, drop=False)
    return plan if plan.shortened or plan.dropped else None
