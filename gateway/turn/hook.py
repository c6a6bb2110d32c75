"""The operator's `before_step` function."""

import asyncio
import inspect
import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gateway.config.mistakes import ConfigError
from gateway.config.schema import TurnConfig
from gateway.tools.base import ToolContext, ToolLoadError
from gateway.tools.python import load_function
from gateway.tools.threads import Threads
from translators.errors import Warnings
from translators.events import Usage
from translators.items import Call, Item, Json, Result, text_of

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


def step_info(
    step: int, cap: int | None, model: str, who: ToolContext, made: list[Call], said: list[Item], usage: Usage
) -> StepInfo:
    results = {item.call_id: item for item in said[-len(made) :] if isinstance(item, Result)}
    calls = [
        {"name": call.name, "arguments": call.arguments, "output": text_of(got.parts), "error": got.error}
        for call in made
        if (got := results.get(call.id))
    ]
    return StepInfo(step, cap, model, who.key, who.user, who.conversation, calls, usage.input, usage.output)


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

    async def advise(self, info: StepInfo, limits: TurnConfig, warnings: Warnings) -> Advice:
        """A function that fails, is slow, or returns nonsense changes nothing."""
        timeout, ceiling = limits.before_step_timeout, limits.max_steps_ceiling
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
