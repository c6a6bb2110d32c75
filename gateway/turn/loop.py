"""The one loop: call the model, run what it asks for, and call it again. It never writes an ending."""

import secrets
from contextlib import AsyncExitStack
from dataclasses import replace
from math import inf

from gateway.providers.caller import Caller, Sink
from gateway.tools.base import ToolContext
from gateway.turn import search
from gateway.turn.dispatch import Dispatcher
from gateway.turn.hook import StepInfo
from gateway.turn.plan import Plan
from gateway.turn.reclaim import GOAL, TRIGGER, Gauge, plan_reclaim
from gateway.turn.services import Services
from gateway.turn.toolbox import Toolbox
from translators import events as ev
from translators.errors import Invalid, ProviderFailure
from translators.events import Outcome, Stop
from translators.items import Call, Item, Message, Request, Result, Text, text_of
from translators.rounds import request_size
from translators.step import Step

LAST_STEP = "This is your last step, and no tool can be called in it. Answer now, with what you have."
MALFORMED = "Your last tool call was malformed and did not run. Try again, with valid JSON for a listed tool."
OVER_LIMIT = "Not run: this turn has used all its tool calls. Answer with what you have."
MIXED = "Not run: these tools can't be called in one step. Call {ours} separately, before any other."
_PROSE = (ev.TextDelta, ev.Citation, ev.Logprobs, ev.Phase)


class ContextFull(Exception):
    pass


class Loop:
    def __init__(self, plan: Plan, services: Services, sink: Sink) -> None:
        ask = plan.ask
        self.history: list[Item] = ask.request.items
        self.said: list[Item] = []  # what this turn has added to it
        self.steps = 0
        self.answered = False
        self.context = ToolContext(plan.access.name, ask.user)
        self.caller = Caller(services.upstream, plan.routes, plan.limits, ask.provider_stream, ask.warnings)
        self._plan = plan
        self._services = services
        self._sink = sink
        self._warnings = ask.warnings
        self._base = ask.request
        self._toolbox = Toolbox(ask.request.tools)
        self._dispatcher: Dispatcher | None = None
        self._cap = plan.limits.max_steps or inf
        self._gauge = Gauge()
        self._corrected = False

    async def run(self) -> Outcome:
        if not self._plan.servers:
            return await self._steps()
        async with AsyncExitStack() as stack:
            await self._toolbox.add_servers(self._plan, self._services, self.context, stack)
            self._sink.add([*self._toolbox.listings])
            return await self._steps()

    async def _steps(self) -> Outcome:
        self._declare_tools()
        while True:
            last = self._toolbox.runs_tools and self.steps + 1 >= self._cap
            if last:
                self._tell(LAST_STEP)
            try:
                step = await self._step(last)
            except ContextFull:
                return Outcome.CONTEXT_FULL
            if step is not None and (outcome := await self._act(step, last)):
                return outcome
            if self._out_of_tokens():
                return Outcome.LENGTH
            if hook := self._services.hooks.get(self._plan.limits.before_step or ""):
                limits = self._plan.limits
                advice = await hook.advise(
                    self._info(step), limits.before_step_timeout, limits.max_steps_ceiling, self._warnings
                )
                self._cap = advice.max_steps or self._cap
                self._tell(advice.nudge)
            if self.steps >= self._cap:
                return Outcome.STEP_CAP

    def _declare_tools(self) -> None:
        toolbox, base = self._toolbox, self._base
        forced = base.forced_tool and toolbox.forced(base.forced_tool)
        if toolbox.declared:
            toolbox.add_search(forced)
            self._base = replace(base, tools=toolbox.declared, forced_tool=forced)
        elif base.tool_choice == "required" and base.web_search is None and not base.hosted_tools:
            raise Invalid("tool_choice", "is 'required', but there are no tools")

    def _tell(self, note: str) -> None:
        if note:
            self.said.append(Message("system", [Text(note)]))

    def _request(self, last: bool) -> Request:
        base = self._base
        if not self.said and self.history is base.items:
            return base
        choice = (
            "none" if last or base.tool_choice == "none" else "auto" if self.steps > 1 else base.tool_choice
        )
        return replace(
            base,
            items=self.history + self.said,
            tool_choice=choice,
            forced_tool=base.forced_tool if choice == "required" else "",
            max_tokens=base.max_tokens and base.max_tokens - self.caller.usage.output,
        )

    async def _step(self, last: bool) -> Step | None:
        """One model call. None if it was malformed and the model has been told."""
        self.steps += 1
        try:
            self._fit(last)
        except ContextFull:
            self.steps -= 1
            raise
        # With an output format, only the last step's text is content, and no step is known to be the last.
        live = self._plan.ask.stream and not (self._base.format and self._toolbox.runs_tools)
        reclaimed = False
        while True:
            request = self._request(last)
            try:
                step = await self.caller.call(request, self.steps, self._sink if live else None)
                break
            except ProviderFailure as failure:
                if failure.reason == "malformed_call" and not self._corrected and self.steps < self._cap:
                    self._corrected = True
                    self.keep_partial()
                    self._warnings.note(
                        "turn: the model's tool call was malformed; it was asked to try again"
                    )
                    self._tell(MALFORMED)
                    return None
                if failure.reason != "context" or self.steps == 1 or self.caller.sent:
                    raise
                if reclaimed or not (reclaimed := self._reclaim(request, self._estimate(request))):
                    raise ContextFull from None
        if self._toolbox.runs_tools and step.usage and step.calls:
            self._gauge.observe(request, step.usage.input)
        return step

    def keep_partial(self) -> None:
        """Add what the client saw of an unfinished step to the transcript."""
        if self.caller.sent and (step := self.caller.step):
            step.flush()
            self.said += [item for item in step.items if not isinstance(item, Call)]
        self.caller.sent = False

    def _fit(self, last: bool) -> None:
        if self.steps == 1 and not self._plan.ask.truncate and not self._toolbox.runs_tools:
            return
        known = self.caller.routes[0].target.profile.context_window or inf
        window = min(known, self._plan.limits.context_window or inf)
        if window == inf or self._estimate(request := self._request(last)) <= window * TRIGGER:
            return
        self._reclaim(request, window)
        if self.steps > 1 and self._estimate(self._request(last)) > window:
            raise ContextFull

    def _estimate(self, request: Request) -> float:
        return self._gauge.estimate(request_size(request))

    def _reclaim(self, request: Request, window: float) -> bool:
        if plan := plan_reclaim(request, self._gauge, window * GOAL, window, self._plan.ask.truncate):
            self.said.append(plan)
            self._warnings.note("turn: old tool results were shortened or dropped to fit the context window")
        return plan is not None

    async def _act(self, step: Step, last: bool) -> Outcome | None:
        """Deal with a finished step. An outcome ends the turn."""
        calls = step.calls
        finished = step.stop in (Stop.END, Stop.PAUSE)
        usable = finished and not last and self._base.tool_choice != "none"
        if calls and not usable:
            why = "the model was cut off" if not finished else "no call was allowed in that step"
            self._warnings.note(f"turn: a tool call was left out, since {why}")
            step.items = [item for item in step.items if not isinstance(item, Call)]
        ours = [call for call in calls if usable and not self._toolbox.is_clients(call.name)]
        theirs = [call for call in calls if usable and self._toolbox.is_clients(call.name)]
        self._identify(ours, theirs)
        self._show(step, final=not ours and not theirs)

        if not finished:
            if step.stop is Stop.CONTEXT and self.steps > 1:
                return Outcome.CONTEXT_FULL
            return Outcome.CONTENT_FILTER if step.stop is Stop.FILTER else Outcome.LENGTH
        if last:
            self.answered = step.stop is Stop.END and not calls and step.length > 0
            return Outcome.STEP_CAP
        if ours and theirs:
            note = MIXED.format(ours=", ".join(dict.fromkeys(call.name for call in ours)))
            self._decline(calls, note)
            return None
        if ours:
            await self._run(ours)
        if ours or (step.stop is Stop.PAUSE and not theirs):
            return None
        self._sink.add([ev.ClientCall(call, self._toolbox.client.get(call.name)) for call in theirs])
        self.answered = True
        return Outcome.COMPLETED

    def _show(self, step: Step, final: bool) -> None:
        self.said += step.items
        self.caller.sent = False
        events = step.events
        if self._base.format and not final and self._toolbox.runs_tools:
            events = [event for event in events if not isinstance(event, _PROSE)]
        elif step.prompt.toolset.terminal and final and step.length and not step.answered_by_tool:
            self._warnings.note(
                "response_format: the model answered in prose, which may not match the schema"
            )
        self._sink.add(events)

    def _identify(self, ours: list[Call], theirs: list[Call]) -> None:
        """Give each call an id that is short, plain and new. The provider's own is kept for replay."""
        if not (ours or theirs):
            return
        taken = (
            {item.id for item in (*self.history, *self.said) if isinstance(item, Call)} if theirs else set()
        )
        for call in theirs:
            plain = (
                len(call.id) <= 40
                and call.id.isascii()
                and call.id.replace("-", "").replace("_", "").isalnum()
            )
            if not plain or call.id in taken:
                _mint(call)
            taken.add(call.id)
        for call in ours:
            runnable = self._toolbox.runnable.get(call.name)
            call.server = runnable.tool.server if runnable else search.SERVER
            _mint(call)

    async def _run(self, calls: list[Call]) -> None:
        limits = self._plan.limits
        if self._dispatcher is None:
            self._dispatcher = Dispatcher(
                self._toolbox, limits, self.context, self._services.metrics, self.history
            )
        allowed = (
            min(limits.max_tool_calls or inf, self._plan.ask.max_tool_calls or inf) - self._dispatcher.ran
        )
        room = int(min(allowed, len(calls)))
        if room:
            await self._dispatcher.run(calls[:room], self.steps, self._sink, self.said.append)
        if calls[room:]:
            self._warnings.note("turn: max_tool_calls was reached; further calls did not run")
            self._decline(calls[room:], OVER_LIMIT)

    def _decline(self, calls: list[Call], why: str) -> None:
        self.said += [Result(call.id, [Text(why)], error=True) for call in calls]

    def _out_of_tokens(self) -> bool:
        return self.caller.usage.output >= (self._base.max_tokens or inf)

    def _info(self, step: Step | None) -> StepInfo:
        made = step.calls if step else []
        results = {item.call_id: item for item in self.said[-len(made) :] if isinstance(item, Result)}
        calls = [
            {"name": call.name, "arguments": call.arguments, "output": text_of(got.parts), "error": got.error}
            for call in made
            if (got := results.get(call.id))
        ]
        context, usage = self.context, self.caller.usage
        cap = None if self._cap == inf else int(self._cap)
        who = (context.key, context.user, context.conversation)
        return StepInfo(self.steps + 1, cap, self._plan.ask.model, *who, calls, usage.input, usage.output)


def _mint(call: Call) -> None:
    call.native_id, call.id = call.id, f"call_{secrets.token_hex(12)}"
