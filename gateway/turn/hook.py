"""The operator's `before_step` function."""

import asyncio
import inspect
import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gateway.config.mistakes import ConfigError
from gateway.tools.base import ToolLoadError
from gateway.tools.python import load_function
from gateway.tools.threads import Threads
from translators.errors import Warnings
from translators.items import Json

log = logging.getLogger("turngate")


@dataclass(frozen=True, slots=True)
class StepInfo:
    """What the function is given. It is a copy, so nothing that the function does to it matters."""

    step: int  # the number of the step that comes next
    max_steps: int | None
    model: str
    key: str | None
    user: str | None
    conversation: str | None
    calls: list[Json]  # of the last step: name, arguments, output, error
    input_tokens: int
    output_tokens: int


@dataclass(frozen=True, slots=True)
class Advice:
    max_steps: int | None = None
    nudge: str = ""


class Hook:
    def __init__(self, folder: Path, reference: str, at: str) -> None:
        file, _, name = reference.rpartition(":")
        try:
            self._function = load_function(folder / file, name)
        except ToolLoadError as error:
            raise ConfigError(at, error.message) from None
        self._threads = Threads(8)

    async def advise(self, info: StepInfo, timeout: float, ceiling: int, warnings: Warnings) -> Advice:
        """A function that fails, is slow, or returns nonsense changes nothing."""
        try:
            async with asyncio.timeout(timeout):
                if inspect.iscoroutinefunction(self._function):
                    returned = await self._function(info)
                else:
                    returned = await self._threads.run(partial(self._function, info), lambda: None)
            advice = Advice(**(returned or {}))
            nudge = str.encode(advice.nudge or "", errors="replace").decode()
        except (Exception, SystemExit):
            log.exception("before_step failed")
            warnings.note("turn: before_step failed; it changed nothing")
            return Advice()
        cap = advice.max_steps
        if cap is not None and not (type(cap) is int and info.max_steps and info.max_steps < cap <= ceiling):
            warnings.note(
                f"turn: before_step can only raise max_steps, to at most {ceiling}; it was not changed"
            )
            cap = None
        return Advice(cap, nudge)
