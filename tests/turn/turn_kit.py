"""Tools and a step hook for the engine's tests. The gateway runs in their process, so they share `state`."""

import asyncio
import threading
from dataclasses import asdict
from types import SimpleNamespace

from gateway import ToolContext, tool

state = SimpleNamespace()


def reset():
    vars(state).update(ran=[], busy=0, most=0, advise=None, release=threading.Event())


reset()


@tool
def note(text: str = "") -> str:
    """Write a note."""
    state.ran.append(text)
    return f"noted {text}"


@tool
def blob(label: str, size: int) -> str:
    return f"<{label}>".ljust(size - len(label) - 3, ".") + f"</{label}>"


@tool
def blank() -> str:
    return ""


@tool
def who(context: ToolContext) -> dict:
    return asdict(context)


@tool
async def nap(label: str, seconds: float = 0.01, until_busy: int = 0) -> str:
    """Waits until `until_busy` calls have run at once, and then for `seconds`."""
    state.ran.append(f"+{label}")
    state.busy += 1
    state.most = max(state.most, state.busy)
    try:
        while state.most < until_busy:  # noqa: ASYNC110
            await asyncio.sleep(0.001)
        await asyncio.sleep(seconds)
    finally:
        state.busy -= 1
        state.ran.append(f"-{label}")
    return label


@tool(serial=True)
async def alone(label: str, fail: bool = False) -> str:
    await nap(label)
    if fail:
        raise RuntimeError("it broke")
    return label


@tool
def stuck() -> None:
    state.release.wait(30)


@tool(idempotent=True)
def lookup(a: int = 0, b: int = 0) -> int:
    state.ran.append((a, b))
    if a < 0:
        raise RuntimeError("it broke")
    return len(state.ran)


@tool
async def flaky(fail: bool = True) -> str:
    state.ran.append(fail)
    if fail:
        raise RuntimeError("it broke")
    return "fine"


@tool(failed=lambda value: value["status"] != "ok")
def report() -> dict:
    return {"status": "down"}


def sync_hook(info):
    return state.advise(info)


async def async_hook(info):
    return await state.advise(info)
