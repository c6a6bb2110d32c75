"""The soak's model. A request's last text is its script: an order's name and its number of tool rounds."""

import asyncio
import random
from typing import Any

from gateway.simulator import Call, Refuse, Reply, Seen, Text, Thinking
from gateway.turn.compaction import INSTRUCTIONS

FAULT_RATE = 0.03
SLOW = "slow"  # An order with this in its name is answered a few characters at a time.
FLOOD = "flood"  # This asks for an answer too large for the sockets' buffers.
ENDLESS = "endless"  # This asks for an answer that never ends, so only the client's leaving can end the turn.
_FAULTS: list[dict[str, Any]] = [
    {"cut_after": 0, "abort": True},
    {"cut_after": "content"},
    {"cut_after": "ending", "abort": True},
    {"error_after": 0},
    {"error_after": "content"},
    {"garbage_at": "ending"},
    {"stall": 30},
    {"stall": 30, "stall_after": "content"},
]


def answer(order: str) -> str:
    return f"Finished {order}."


class Model:
    def __init__(self, seed: int) -> None:
        self.requests = 0
        self.faults = 0
        self.reached: set[str] = set()  # The orders whose turns have begun. Clients remove their own.
        self.faulted: set[str] = set()  # The orders that have met a fault. Clients remove their own.
        self._random = random.Random(seed)

    async def __call__(self, seen: Seen) -> Reply | Refuse:
        if INSTRUCTIONS in seen.system:
            return Reply("There is an order.")
        order, rounds = seen.user_texts[-1].split()[-2:]
        if order == "census":
            return Reply(seen.results[0]) if seen.results else Reply(Call("census", {}))
        if order == "hold":
            await asyncio.sleep(float(rounds))
            return Reply("Held.")
        if not seen.results:
            self.reached.add(order)
        if rounds == FLOOD:
            return Reply(Text("x" * 8_000_000), chunk=50_000)
        if rounds == ENDLESS:
            return Reply(Text("Wait for it."), stall=120, stall_after=self._random.choice((0, "content")))
        self.requests += 1
        faults: dict[str, Any] = {"delay": 0.002} if SLOW in order else {"chunk": 12}
        if self._random.random() < FAULT_RATE:
            self.faults += 1
            self.faulted.add(order)
            if self._random.random() < 0.4:
                return Refuse(self._random.choice((429, 500, 503)))
            faults = self._random.choice(_FAULTS)
        done = len(seen.results) // 2
        if done >= int(rounds):
            return Reply(Text(answer(order)), **faults)
        calls = [Call(name, {"order": f"{order}/{done}/{name}"}) for name in ("charge", "ship")]
        return Reply(Thinking("Next."), Text("Working. "), *calls, **faults)
