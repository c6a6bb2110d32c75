"""Load a guard's functions, and call one so that whatever goes wrong lets no text through."""

import asyncio
import inspect
import logging
import traceback
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from gateway.config.errors import ConfigError
from gateway.config.schema import GuardConfig
from gateway.guards.marks import Refusal, stages_of
from gateway.tools.base import ToolContext, ToolLoadError
from gateway.tools.content import valid_text
from gateway.tools.modules import load_module
from gateway.tools.threads import Threads, run_in_task
from translators.errors import Failure

log = logging.getLogger("turngate")
THREADS = 32  # A function has this many for each key, so that one key's stuck calls don't starve another's.


class GuardFunction:
    def __init__(self, guard: str, function: Callable[..., Any], timeout: float) -> None:
        """Raises TypeError if the function can't be called as a guard."""
        self.guard = guard
        self.name = f"{guard}.{function.__name__}"
        self.stages = stages_of(function)
        self._function = function
        self._timeout = timeout
        self._threads: dict[str | None, Threads] = defaultdict(partial(Threads, THREADS))
        self._context_parameter = _context_parameter(function)

    @property
    def takes_context(self) -> bool:
        return bool(self._context_parameter)

    async def call(self, text: str, context: ToolContext) -> str | Failure:
        task, timed_out = await run_in_task(self._answer(text, context), self._timeout)
        if timed_out:
            return self._failed(f"took over {self._timeout:g} s", 504, "guard_timeout")
        return self._failed("raised CancelledError") if task.cancelled() else task.result()

    async def _answer(self, text: str, context: ToolContext) -> str | Failure:
        call = partial(
            self._function, text, **({self._context_parameter: context} if self.takes_context else {})
        )
        try:
            if inspect.iscoroutinefunction(self._function):
                value = call()
            else:
                value = await self._threads[context.key].run(call, lambda: None)
            if inspect.isawaitable(value):
                value = await value
        except Refusal as refusal:
            why = valid_text(str(refusal)) or f"The guard '{self.guard}' refused a text."
            return Failure(400, "guard_refused", why)
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as error:  # SystemExit is caught too, since it would stop the gateway.
            # The error's own message may quote the text, so only its type and place are told.
            frames = traceback.extract_tb(error.__traceback__)
            place = " > ".join(f"{frame.filename}:{frame.lineno}" for frame in frames[-3:])
            return self._failed(f"raised {type(error).__name__}", place=f" at {place}")
        if not isinstance(value, str):
            return self._failed(f"returned {type(value).__name__} in place of a string")
        return valid_text(value)

    def _failed(
        self, problem: str, status: int = 500, code: str = "guard_failed", place: str = ""
    ) -> Failure:
        log.error("guard %s %s%s", self.name, problem, place)
        return Failure(status, code, f"The guard '{self.guard}' {problem}, so the request was stopped.")


def _context_parameter(function: Callable[..., Any]) -> str:
    """The name of the parameter that takes the context, if there is one."""
    signature = inspect.signature(function)
    wanted = [
        each.name
        for each in list(signature.parameters.values())[1:]
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        and (each.default is each.empty or "ToolContext" in str(each.annotation))
    ][:1]
    signature.bind("", **dict.fromkeys(wanted))
    return "".join(wanted)


def load_guard(name: str, config: GuardConfig) -> list[GuardFunction]:
    """The file's marked functions, in the order of their definitions. Raises ConfigError."""
    at = f"guards.{name}.python"
    try:
        module = load_module(name, config.python)
    except ToolLoadError as error:
        raise ConfigError(at, error.message) from None
    functions = []
    for function in dict.fromkeys(filter(stages_of, [*vars(module).values()])):
        try:
            functions.append(GuardFunction(name, function, config.timeout))
        except TypeError:
            problem = f"'{function.__name__}' must take a text, and at most a context beside it"
            raise ConfigError(at, f"{config.python}: {problem}") from None
    if not functions:
        raise ConfigError(at, f"{config.python}: no function is marked with @gateway.guard")
    return functions
