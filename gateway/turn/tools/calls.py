"""Decide what becomes of a step's calls: run here, put to the client for approval, or handed over."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cached_property
from math import inf

from gateway.admission.plan import Plan
from gateway.state.approvals import Approvals
from gateway.state.policy import Rounds, StatePolicy
from gateway.state.recall import is_hidden
from gateway.state.transcript import Transcript
from gateway.turn.output import TurnOutput
from gateway.turn.tools.call_stream import CallStream
from gateway.turn.tools.dispatch import Dispatcher
from gateway.turn.tools.toolbox import Toolbox
from translators.errors import Invalid
from translators.events import ApprovalRequest, ClientCall, ToolCall
from translators.items import GATEWAY_SERVER, Call, Result
from translators.transcript.recall import denial
from translators.wires.step import Step

_UNIQUE_ID = re.compile("toolu_|.{20}").match
OVER_LIMIT = "Not run: this turn has used all its tool calls. Answer with what you have."
MIXED = "Not run: these tools can't be called in one step. Call {names} separately, before any other."
BeforeTools = Callable[[Transcript, list[ToolCall]], Awaitable[None]]


class CallRouter:
    def __init__(
        self,
        plan: Plan,
        policy: StatePolicy,
        toolbox: Toolbox,
        transcript: Transcript,
        output: TurnOutput,
        before_tools: BeforeTools | None,
    ) -> None:
        self._before_tools = before_tools
        self._plan = plan
        self._rounds = policy.rounds
        self._toolbox = toolbox
        self._transcript = transcript
        self._output = output
        self._ran = 0

    @cached_property
    def _dispatcher(self) -> Dispatcher:
        return Dispatcher(self._toolbox, self._plan.limits, self._transcript.history, self._plan.guards)

    def assign(self, calls: list[Call], step: Step) -> None:
        """Mark the calls that the gateway runs, and give every call its id. Do this before recording."""
        for call in calls:
            if not self._toolbox.is_clients(call.name):
                runnable = self._toolbox.runnable.get(call.name)
                call.server = runnable.tool.server if runnable else GATEWAY_SERVER
        self._transcript.assign_ids([call for call in calls if call.server], findable=True)
        # A call that has been streaming got its id when it started.
        if client_calls := [call for call in calls if not call.server and self._output.unsent(call) is None]:
            self._assign_client_ids(client_calls, step)

    def call_stream(self) -> CallStream | None:
        """There is none if a call could be declined after the client had seen its start."""
        if self._rounds is Rounds.LOST and self._toolbox.runs_tools:
            return None
        return CallStream(self._toolbox.client, self._assign_early, self._output.reply)

    def _assign_early(self, call: Call, step: Step) -> None:
        self._assign_client_ids([call], step, early=True)

    def _assign_client_ids(self, calls: list[Call], step: Step, early: bool = False) -> None:
        """An `early` id is given before the step has ended, so server calls and equal ids may yet follow."""
        items = self._transcript.new_items + step.items
        findable = self._rounds is Rounds.RECALL and (
            is_hidden(items, self._plan.request) or (early and self._toolbox.runs_tools)
        )
        # Nothing is saved for such a client, but our id shows later if it has dropped its rounds.
        if self._rounds is Rounds.CLIENT:
            findable = any(isinstance(item, Call) and item.server for item in items)
        # Other servers count their calls from zero in each reply, or give them all one id.
        from_claude = step.prompt.source and all(map(_UNIQUE_ID, [call.id for call in calls]))
        fresh = step.replayed or ((early or self._plan.request.needs_new_ids) and not from_claude)
        self._transcript.assign_ids(calls, findable, fresh)

    async def route(self, calls: list[Call], step: int) -> bool:
        """Returns True if the turn now waits on the client."""
        server_calls = [call for call in calls if call.server]
        client_calls = [call for call in calls if not call.server]
        if server_calls and client_calls and self._rounds is Rounds.LOST:
            names = ", ".join(dict.fromkeys(call.name for call in server_calls))
            self._transcript.decline(calls, MIXED.format(names=names))
            return False
        allowed = self._within_limit(server_calls)
        proposed = [call for call in allowed if await self._dispatcher.awaits_approval(call)]
        await self._run([ToolCall(call, self._name(call), step) for call in allowed if call not in proposed])
        self._transcript.proposals += proposed
        self._transcript.awaits_approval = bool(proposed)
        self._output.add([ApprovalRequest(call, self._name(call)) for call in proposed])
        tools, unsent = self._toolbox.client, self._output.unsent
        self._output.add([ClientCall(call, tools.get(call.name), unsent(call)) for call in client_calls])
        return bool(proposed or client_calls)

    async def resume(self) -> bool:
        """Act on the client's answers. Returns True if a call of the last step still waits for approval."""
        approvals = Approvals(self._plan, self._transcript)
        if self._plan.request.approvals:
            await self._answer(approvals)
        self._transcript.awaits_approval = await approvals.settle_step()
        return self._transcript.awaits_approval

    async def _answer(self, approvals: Approvals) -> None:
        """Run each approved call once, as it was proposed and stored, whatever the client sent back."""
        answers, transcript = self._plan.request.approvals, self._transcript
        calls = await approvals.answered()
        for call in calls:
            runnable = self._toolbox.runnable.get(call.name)
            if answers[call.id] is None and not (runnable and runnable.tool.server == call.server):
                problem = f"must still offer '{call.name}' of '{call.server}' for it to be approved"
                raise Invalid("tools", problem)
        await approvals.take(calls)

        by_id = {call.id: call for call in calls}
        known = {item.id for item in transcript.history if isinstance(item, Call)}
        transcript.history = [
            by_id.get(item.id, item) if isinstance(item, Call) else item for item in transcript.history
        ]
        transcript.new_items += [call for call in calls if call.id not in known]
        for call in calls:
            if (reason := answers[call.id]) is not None:
                transcript.new_items.append(denial(call.id, reason))
        approved = self._within_limit([call for call in calls if answers[call.id] is None])
        renamed = [(replace(call, id=transcript.new_call_id()), call.id) for call in approved]
        await self._run([ToolCall(call, self._name(call), 0, proposed_as) for call, proposed_as in renamed])

    def _within_limit(self, calls: list[Call]) -> list[Call]:
        """The calls that `max_tool_calls` has room for. The rest are declined."""
        limit = min(self._plan.limits.max_tool_calls or inf, self._plan.request.max_tool_calls or inf)
        room = int(min(limit - self._ran, len(calls)))
        if calls[room:]:
            self._plan.request.warnings.note("turn: max_tool_calls was reached; further calls did not run")
            self._transcript.decline(calls[room:], OVER_LIMIT)
        return calls[:room]

    async def _run(self, started: list[ToolCall]) -> None:
        proposed_as = {event.call.id: event.approved_as for event in started if event.approved_as}

        def record(result: Result) -> None:
            call_id = proposed_as.get(result.call_id, result.call_id)
            self._transcript.new_items.append(replace(result, call_id=call_id))

        if started:
            self._ran += len(started)
            if self._before_tools:
                await self._before_tools(self._transcript, started)
            await self._dispatcher.run(started, self._output, record)

    def _name(self, call: Call) -> str:
        runnable = self._toolbox.runnable.get(call.name)
        return runnable.tool.name if runnable else call.name
