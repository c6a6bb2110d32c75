"""Run one step's calls of server tools, under the turn's guards."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

import orjson

from gateway.config.schema import TurnConfig
from gateway.providers.caller import Sink
from gateway.telemetry.timeline import Timeline
from gateway.tools.base import Output, ToolContext
from gateway.turn import search
from gateway.turn.arguments import BadArguments, checked
from gateway.turn.toolbox import Runnable, Toolbox
from translators.events import ToolCall, ToolOutput
from translators.items import Call, Item, Json, Part, Result, Text, text_of
from translators.rounds import head_and_tail

_STRIKES = ("error", "timeout", "unknown")
_ANY_QUERY = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}


@dataclass(slots=True)
class _Outcome:
    parts: list[Part]
    status: str  # ok, error, timeout, unknown, invalid or refused
    loads: list[str] | None = None


def _said(text: str, status: str) -> _Outcome:
    return _Outcome([Text(text)], status)


class Dispatcher:
    def __init__(
        self,
        toolbox: Toolbox,
        limits: TurnConfig,
        context: ToolContext,
        timeline: Timeline,
        history: list[Item],
    ) -> None:
        self._toolbox = toolbox
        self._limits = limits
        self._context = context
        self._timeline = timeline
        self._strikes: Counter[str] = Counter()
        self._loaded = {name for item in history if isinstance(item, Result) for name in item.loads or ()}
        self._remembered: dict[tuple[str, bytes], asyncio.Task[Output]] = {}
        self._slots = asyncio.Semaphore(limits.parallel_tools or 2**31)

    def awaits_approval(self, call: Call) -> bool:
        """A call that would not run anyway is not worth asking about."""
        runnable = self._toolbox.runnable.get(call.name)
        if runnable is None or not runnable.needs_approval or self._broken(call.name):
            return False
        try:
            checked(call.arguments, runnable.tool.schema)
        except BadArguments:
            return False
        return True

    async def run(self, started: list[ToolCall], sink: Sink, record: Callable[[Result], None]) -> None:
        """Results are recorded and shown in call order. Those that finished are recorded even on a cancel."""
        sink.add([*started])
        await sink.flush()
        pending = dict(enumerate(self._start(started)))
        try:
            for index, event in enumerate(started):
                await asyncio.wait([pending[index]])
                self._settle(event, pending.pop(index).result(), sink, record)
                await sink.flush()
        finally:
            for index, task in pending.items():
                if not task.cancel() and not task.cancelled():
                    self._settle(started[index], task.result(), sink, record)
            if pending:
                for shared in self._remembered.values():
                    shared.cancel()

    def _start(self, started: list[ToolCall]) -> list[asyncio.Task[_Outcome]]:
        """A serial tool waits for every earlier call, and every later call waits for it."""
        tasks: list[asyncio.Task[_Outcome]] = []
        barrier: list[asyncio.Task[_Outcome]] = []
        for event in started:
            runnable = self._toolbox.runnable.get(event.call.name)
            serial = runnable is not None and runnable.tool.serial
            tasks.append(asyncio.create_task(self._after(tasks.copy() if serial else barrier, event)))
            barrier = tasks[-1:] if serial else barrier
        return tasks

    async def _after(self, earlier: list[asyncio.Task[_Outcome]], event: ToolCall) -> _Outcome:
        if earlier:
            await asyncio.wait(earlier)
        with self._timeline.tool(event) as run:
            work = self._vet(event.call)
            outcome = work if isinstance(work, _Outcome) else await work()
            run.result = outcome.status
        return outcome

    def _vet(self, call: Call) -> _Outcome | Callable[[], Awaitable[_Outcome]]:
        """The call's outcome if it is not to run, or else the work to do."""
        toolbox, name = self._toolbox, call.name
        loads = None
        if name in toolbox.deferred and name not in self._loaded:
            self._loaded.add(name)
            self._strikes.pop(name, None)
            loads = [name]
        if self._broken(name):
            return _said(f"'{name}' has failed too often and is switched off. Do not retry it.", "refused")
        try:
            if name == toolbox.search_name:
                found = toolbox.index.find(checked(call.arguments, _ANY_QUERY)["query"])
                self._loaded.update(tool.name for tool in found)
                return _Outcome([Text(search.describe(found))], "ok", [tool.name for tool in found] or None)
            if (runnable := toolbox.runnable.get(name)) is None:
                hint = f" Use {toolbox.search_name} to find one." if toolbox.search_name else ""
                return _said(f"Unknown tool: there is none named '{name[:200]}'.{hint}", "unknown")
            arguments = checked(call.arguments, runnable.tool.schema)
        except BadArguments as problem:
            return replace(_said(str(problem), "invalid"), loads=loads)

        async def work() -> _Outcome:
            output = await self._once(name, runnable, arguments)
            return _Outcome(output.parts or [Text("(no output)")], output.status, loads)

        return work

    async def _once(self, name: str, runnable: Runnable, arguments: Json) -> Output:
        if not runnable.tool.idempotent:
            return await self._call(runnable, arguments)
        key = (name, orjson.dumps(arguments, option=orjson.OPT_SORT_KEYS))
        if key not in self._remembered:
            self._remembered[key] = asyncio.create_task(self._call(runnable, arguments))
        output = await self._remembered[key]
        if output.status != "ok":
            self._remembered.pop(key, None)  # a failure may pass, and repeating this tool is safe
        return output

    async def _call(self, runnable: Runnable, arguments: Json) -> Output:
        async with self._slots:
            return await runnable.server.call(
                runnable.tool, arguments, self._context, self._limits.tool_timeout
            )

    def _broken(self, name: str) -> bool:
        return self._limits.tool_failures is not None and self._strikes[name] >= self._limits.tool_failures

    def _settle(
        self, event: ToolCall, outcome: _Outcome, sink: Sink, record: Callable[[Result], None]
    ) -> None:
        call, parts = event.call, self._bounded(outcome.parts)
        if outcome.status in _STRIKES:
            self._strikes[call.name] += 1
            if self._broken(call.name):
                parts = [
                    *parts,
                    Text("This tool has failed too often and is now switched off. Do not retry it."),
                ]
        elif (
            outcome.status == "ok"
            and self._limits.tool_failures_mode == "consecutive"
            and not self._broken(call.name)
        ):
            self._strikes.pop(call.name, None)
        result = Result(call.id, parts, outcome.status != "ok", outcome.loads)
        record(result)
        sink.add([ToolOutput(result, event.name, event.step, result.error and self._broken(call.name))])

    def _bounded(self, parts: list[Part]) -> list[Part]:
        limit = self._limits.max_tool_output
        if limit is None or sum(len(part.text) for part in parts if isinstance(part, Text)) <= limit:
            return parts
        return [
            Text(head_and_tail(text_of(parts), limit)),
            *(part for part in parts if not isinstance(part, Text)),
        ]
