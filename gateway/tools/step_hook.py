"""The operator's `before_step` function."""

import asyncio
import inspect
import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gateway.config.errors import ConfigError
from gateway.config.schema import Config, TurnConfig
from gateway.tools.base import ToolContext, ToolLoadError
from gateway.tools.python import load_function
from gateway.tools.threads import Threads, run_in_task
from translators.errors import Warnings
from translators.events import Usage
from translators.items import Call, Item, Json, Result, text_of

log = logging.getLogger("turngate")


@dataclass(frozen=True, slots=True)
class StepInfo:
    """What the function is given. It is a copy, so nothing that the function does to it matters."""

    step: int  # The number of the next step.
    max_steps: int | None
    model: str
    key: str | None
    user: str | None
    conversation: str | None
    calls: list[Json]  # The last step's calls, each with its name, arguments, output and error.
    input_tokens: int
    output_tokens: int


def step_info(
    step: int,
    cap: int | None,
    model: str,
    who: ToolContext,
    made: list[Call],
    items: list[Item],
    usage: Usage,
) -> StepInfo:
    results = {item.call_id: item for item in items[-len(made) :] if isinstance(item, Result)}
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


def hook_references(config: Config) -> list[tuple[str, str]]:
    """Each `before_step` in the config, after the path of its key."""
    limits = {"turn": config.turn} | {
        f"models.{name}.turn": each.turn for name, each in config.models.items()
    }
    return [(f"{path}.before_step", each.before_step) for path, each in limits.items() if each.before_step]


class StepHook:
    def __init__(self, folder: Path, reference: str, at: str) -> None:
        file, _, name = reference.rpartition(":")
        try:
            self._function = load_function(folder / file, name)
        except ToolLoadError as error:
            raise ConfigError(at, error.message) from None
        self._threads = Threads(8)

    async def advise(self, info: StepInfo, limits: TurnConfig, warnings: Warnings) -> Advice:
        """A function that fails, is slow, or returns nonsense changes nothing."""
        task, timed_out = await run_in_task(self._call(info), limits.before_step_timeout)
        if timed_out or task.cancelled() or (advice := task.result()) is None:
            warnings.note(f"turn: before_step {'timed out' if timed_out else 'failed'}; it changed nothing")
            return Advice()
        cap, ceiling = advice.max_steps, limits.max_steps_ceiling
        if cap is not None and not (type(cap) is int and info.max_steps and info.max_steps < cap <= ceiling):
            # The nudge is dropped too, since it may promise steps that the model won't get.
            why = f"can only raise max_steps, to at most {ceiling}"
            warnings.note(f"turn: before_step {why}; it changed nothing")
            return Advice()
        return advice

    async def _call(self, info: StepInfo) -> Advice | None:
        try:
            if inspect.iscoroutinefunction(self._function):
                returned = self._function(info)
            else:
                returned = await self._threads.run(partial(self._function, info), lambda: None)
            advice = Advice(**((await returned if inspect.isawaitable(returned) else returned) or {}))
            return Advice(advice.max_steps, str.encode(advice.nudge or "", errors="replace").decode())
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException:  # SystemExit is caught too, since it would stop the gateway.
            log.exception("before_step failed")
            return None
