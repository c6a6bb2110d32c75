"""The soak's server tools. They run inside the gateway, which is how its tasks can be counted."""

import asyncio
import threading
from pathlib import Path

import gateway

_RUNS = Path("runs.txt")  # in the gateway's working directory


def _note(order: str) -> str:
    with _RUNS.open("a") as runs:
        runs.write(order + "\n")
    return f"done: {order}"


@gateway.tool
def charge(order: str) -> str:
    """Must never run twice for one order."""
    return _note(order)


@gateway.tool
async def ship(order: str) -> str:
    """Must never run twice for one order, and takes a moment."""
    done = _note(order)
    await asyncio.sleep(0.02)
    return done


@gateway.tool
async def census() -> dict[str, int]:
    """What is alive in the process."""
    tools = sum(thread.name == "tool" for thread in threading.enumerate())
    return {"tasks": len(asyncio.all_tasks()), "tool threads": tools}
