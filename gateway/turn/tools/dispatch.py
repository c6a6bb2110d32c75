"""Run one step's calls of server tools, under the turn's limits."""

import asyncio
import json
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass

from gateway.config.schema import TurnConfig
from gateway.guards.guards import Guards
from gateway.tools.base import Output
from gateway.tools.threads import Threads
from gateway.turn.output import TurnOutput
from gateway.turn.tools import search
from gateway.turn.tools.arguments import BadArguments, SlowCheck, checked_aside
from gateway.turn.tools.toolbox import Runnable, Toolbox
from translators.events import ToolCall, ToolOutput
from translators.items import Call, Item, Json, Part, Result, Text, text_of, to_json
from translators.transcript.rounds import head_and_tail

_FAILURES = ("error", "timeout", "unknown")
_SWITCHED_OFF = "This tool has failed too often and is switched off. Do not retry it."


@dataclass(slots=True)
class _Job:
    event: ToolCall
    parts: list[Part] | None = None  # This is None until the call has finished.
    status: str = ""  # One of ok, error, timeout, unknown, invalid and refused.
    loads: list[str] | None = None
    switched_off: bool = False


class Dispatcher:
    def __init__(
        self, toolbox: Toolbox, limits: TurnConfig, history: list[Item], guards: Guards | None = None
    ) -> None:
        self._guards = guards
        self._toolbox = toolbox
        self._limits = limits
        self._failures: Counter[str] = Counter()
        self._uncounted: deque[_Job] = deque()
        self._loaded = {name for item in history if isinstance(item, Result) for name in item.loads or ()}
        self._results: dict[tuple[str, bytes], asyncio.Task[Output]] = {}
        self._slots = asyncio.Semaphore(limits.parallel_tools or 2**31)
        self._checking = Threads(1)  # A turn's slow checks wait for each other, and for no other turn's.

    async def awaits_approval(self, call: Call) -> bool:
        """A call that would not run anyway is not worth asking about."""
        runnable = self._toolbox.runnable.get(call.name)
        if runnable is None or not runnable.needs_approval or self._is_switched_off(call.name):
            return False
        try:
            await self._checked(call, runnable.tool.schema)
        except SlowCheck:
            return True  # The next check may end in time, and the call must not then run unapproved.
        except BadArguments:
            return False
        return True

    async def run(
        self, started: list[ToolCall], client: TurnOutput, record: Callable[[Result], None]
    ) -> None:
        """Results are recorded and shown in call order. Those that finished are recorded even on a cancel."""
        client.add([*started])
        await client.flush()
        jobs = [_Job(event) for event in started]
        self._uncounted += jobs
        pending = deque(zip(jobs, self._start(jobs), strict=True))
        try:
            while pending:
                await asyncio.wait([pending[0][1]])
                job, task = pending.popleft()
                task.result()
                self._report(job, client, record)
                await client.flush()
        finally:
            for job, task in pending:
                task.cancel()
                self._report(job, client, record)

    def _start(self, jobs: list[_Job]) -> list[asyncio.Task[None]]:
        """A serial tool waits for every earlier call, and every later call waits for it."""
        tasks: list[asyncio.Task[None]] = []
        barrier: list[asyncio.Task[None]] = []
        for job in jobs:
            runnable = self._toolbox.runnable.get(job.event.call.name)
            serial = runnable is not None and runnable.tool.serial
            tasks.append(asyncio.create_task(self._work(job, tasks.copy() if serial else barrier)))
            barrier = tasks[-1:] if serial else barrier
        return tasks

    async def _work(self, job: _Job, after: list[asyncio.Task[None]]) -> None:
        if after:
            await asyncio.wait(after)
            if any(task.cancelled() or task.exception() for task in after):
                raise asyncio.CancelledError  # An earlier call has ended the turn.
        async with self._slots:
            with self._toolbox.timeline.tool(job.event) as run:
                parts, job.status = await self._answer(job)
                run.result = job.status
                # A guard reads the whole result, since a cut could split what it looks for.
                job.parts = self._bounded(await self._guards.tool_result(parts) if self._guards else parts)
            # Count failures in call order and before the next call starts, so that a call which was
            # waiting for a slot is refused if its tool has just been switched off.
            while self._uncounted and self._uncounted[0].parts is not None:
                self._count(self._uncounted.popleft())

    async def _answer(self, job: _Job) -> tuple[list[Part], str]:
        toolbox, call = self._toolbox, job.event.call
        # A deferred tool can be called by name before any search has found it.
        if not_loaded := call.name in toolbox.deferred and call.name not in self._loaded:
            self._loaded.add(call.name)
            job.loads = [call.name]
        if self._is_switched_off(call.name):
            return [Text(f"Not run. {_SWITCHED_OFF}")], "refused"
        try:
            if call.name == toolbox.search_name:
                found = toolbox.index.find((await self._checked(call, search.SCHEMA))["query"])
                job.loads = [tool.name for tool in found] or None
                self._loaded.update(job.loads or ())
                return [Text(search.describe(found))], "ok"
            if (runnable := toolbox.runnable.get(call.name)) is None:
                hint = f" Use {toolbox.search_name} to find one." if toolbox.search_name else ""
                return [Text(f"Unknown tool: there is none named '{call.name[:200]}'.{hint}")], "unknown"
            arguments = await self._checked(call, runnable.tool.schema)
        except BadArguments as problem:
            # The model had to guess, and not every wire can show it the tool after this result.
            schema = f"\nIts schema: {to_json(toolbox.deferred[call.name].schema)}" if not_loaded else ""
            return [Text(f"{problem}{schema}")], "invalid"
        output = await self._once(call.name, runnable, arguments)
        empty = all(isinstance(part, Text) and not part.text.strip() for part in output.parts)
        return [Text("(no output)")] if empty else output.parts, output.status

    async def _checked(self, call: Call, schema: Json) -> Json:
        return await checked_aside(call.arguments, schema, self._checking)

    async def _once(self, name: str, runnable: Runnable, arguments: Json) -> Output:
        if not runnable.tool.idempotent:
            return await self._call(runnable, arguments)
        key = (name, json.dumps(arguments, sort_keys=True).encode())  # orjson refuses a big integer.
        if key not in self._results:
            self._results[key] = asyncio.create_task(self._call(runnable, arguments))
        output = await self._results[key]
        if output.status != "ok":
            self._results.pop(key, None)  # The failure may pass, and repeating this tool is safe.
        return output

    async def _call(self, runnable: Runnable, arguments: Json) -> Output:
        context, timeout = self._toolbox.context, self._limits.tool_timeout
        return await runnable.server.call(runnable.tool, arguments, context, timeout)

    def _is_switched_off(self, name: str) -> bool:
        return self._limits.tool_failures is not None and self._failures[name] >= self._limits.tool_failures

    def _count(self, job: _Job) -> None:
        name, consecutive = job.event.call.name, self._limits.tool_failures_mode == "consecutive"
        if job.status in _FAILURES:
            self._failures[name] += 1
        elif job.status == "ok" and consecutive and not self._is_switched_off(name):
            self._failures.pop(name, None)
        job.switched_off = job.status != "ok" and self._is_switched_off(name)

    def _report(self, job: _Job, client: TurnOutput, record: Callable[[Result], None]) -> None:
        if job.parts is None:
            return
        note = [Text(_SWITCHED_OFF)] if job.switched_off and job.status != "refused" else []
        result = Result(job.event.call.id, [*job.parts, *note], job.status != "ok", job.loads)
        record(result)
        client.add([ToolOutput(result, job.event.name, job.event.step, job.switched_off)])

    def _bounded(self, parts: list[Part]) -> list[Part]:
        limit = self._limits.max_tool_output
        if limit is None or sum(len(part.text) for part in parts if isinstance(part, Text)) <= limit:
            return parts
        return [
            Text(head_and_tail(text_of(parts), limit)),
            *(part for part in parts if not isinstance(part, Text)),
        ]
