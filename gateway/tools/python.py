"""A Python file of functions marked with `gateway.tool`, as a tool server."""

import asyncio
import inspect
import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from gateway.config.schema import ToolConfig
from gateway.tools.base import Listing, Output, ServerTool, ToolContext, ToolLoadError, covers
from gateway.tools.content import UNKNOWN, failure, valid_text, value_parts
from gateway.tools.marks import Mark, mark_of
from gateway.tools.modules import load_module
from gateway.tools.signature import Signature
from gateway.tools.threads import Threads, run_in_task
from translators.items import Json

log = logging.getLogger(__name__)

THREADS = 32  # A tool has this many for each key, so that stuck calls starve no other tool or key.
CANCEL_GRACE = 1.0  # A timed-out call has this many seconds to unwind before it is abandoned.


def load_function(path: Path, name: str) -> Callable[..., Any]:
    function: object = getattr(load_module(name, path), name, None)
    if not callable(function):
        raise ToolLoadError(name, f"{path}: there is no function named '{name}'")
    return function


@dataclass(slots=True)
class _Function:
    mark: Mark
    signature: Signature
    is_async: bool


class PythonServer:
    def __init__(self, label: str, path: Path, config: ToolConfig) -> None:
        self._functions = _load(label, path)
        self._tools = Listing(
            ServerTool(
                label,
                name,
                valid_text(function.mark.description),
                function.signature.schema,
                serial=function.mark.serial or covers(config.serial, name),
                idempotent=function.mark.idempotent or covers(config.idempotent, name),
            )
            for name, function in sorted(self._functions.items())
        )
        self._threads: dict[tuple[str, str | None], Threads] = defaultdict(partial(Threads, THREADS))

    async def list(self, context: ToolContext) -> Listing:
        return self._tools

    async def call(
        self, tool: ServerTool, arguments: Json, context: ToolContext, timeout: float | None
    ) -> Output:
        run = _Run(tool, self._threads[tool.name, context.key])
        task, timed_out = await run_in_task(run.output(self._functions, arguments, context), timeout)
        if not timed_out:
            return failure("The tool raised CancelledError.") if task.cancelled() else task.result()
        await asyncio.wait([task], timeout=CANCEL_GRACE)
        if run.state == "queued":
            ending = "waiting for a free thread. It did not run."
        elif run.state == "awaited" and task.cancelled():
            ending = "and was cancelled."
        else:
            ending = f"and could not be stopped. {UNKNOWN}"
        return failure(f"The tool timed out after {timeout:g} s {ending}", "timeout")


class _Run:
    """One call of a tool. Its state tells, after a timeout, whether the tool ran and could be stopped."""

    def __init__(self, tool: ServerTool, threads: Threads) -> None:
        self._tool = tool
        self._threads = threads
        self.state: Literal["queued", "in a thread", "awaited"] = "queued"

    async def output(self, functions: dict[str, _Function], arguments: Json, context: ToolContext) -> Output:
        try:
            function = functions[self._tool.name]
            try:
                call = function.signature.bind(arguments, context)
            except ValidationError as error:
                problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
                return failure(f"The tool did not run. Invalid arguments: {'; '.join(problems)}")
            if function.is_async:
                value = call()
            else:
                value = await self._threads.run(lambda: _drained(call()), self._leave_queue)
            if inspect.isawaitable(value):  # A plain decorator around an async function returns one too.
                self.state = "awaited"
                value = await value
            return _returned(value, function.mark)
        except (asyncio.CancelledError, GeneratorExit):
            raise
        # SystemExit is caught too, so that argparse in a tool can't stop the gateway.
        except BaseException as error:
            log.exception("Tool %s of %s raised", self._tool.name, self._tool.server)
            return failure(f"{type(error).__name__}: {error}")

    def _leave_queue(self) -> None:
        self.state = "in a thread"


def _drained(value: Any) -> Any:
    """Exhaust a generator in this thread, since its body would otherwise run on the event loop."""
    return list(value) if inspect.isgenerator(value) else value


def _returned(value: object, mark: Mark) -> Output:
    try:
        parts = value_parts(value)
    except (TypeError, ValueError) as error:
        return failure(f"The tool ran, but what it returned can't be written as JSON: {error}")
    return Output(parts, "error" if mark.failed and mark.failed(value) else "ok")


def _load(label: str, path: Path) -> dict[str, _Function]:
    marked = {value: mark for value in [*vars(load_module(label, path)).values()] if (mark := mark_of(value))}
    if not marked:
        raise ToolLoadError(label, f"{path}: no function is marked with @gateway.tool")
    functions: dict[str, _Function] = {}
    for function, mark in marked.items():
        code = inspect.unwrap(function).__code__
        place = f"{code.co_filename}:{code.co_firstlineno}: '{mark.name}'"
        if mark.name in functions:
            raise ToolLoadError(label, f"{place} is the name of another tool too")
        if inspect.isasyncgenfunction(function):
            raise ToolLoadError(label, f"{place} yields, and a tool returns one result")
        try:
            signature = Signature(function)
        except Exception as error:
            # Only the first sentence is kept, since the rest is advice on pydantic's API.
            reason = str(error).partition("\n")[0].partition(". ")[0]
            raise ToolLoadError(label, f"{place} has no usable schema: {reason}") from error
        functions[mark.name] = _Function(mark, signature, inspect.iscoroutinefunction(function))
    return functions
