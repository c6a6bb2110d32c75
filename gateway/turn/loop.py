"""The one loop: call the model, run what it asks for, and call it again. It never writes an ending."""

from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from math import inf
from operator import attrgetter

from gateway.admission.plan import Plan
from gateway.providers import chaining
from gateway.state.policy import Rounds, StatePolicy
from gateway.state.recall import Recall
from gateway.state.transcript import Transcript
from gateway.tools.step_hook import StepHook, step_info
from gateway.turn.cache.step_cache import StepCache
from gateway.turn.caller import Caller
from gateway.turn.compaction import Compactor
from gateway.turn.interruption import Interrupted, Uninterrupted
from gateway.turn.output import TurnOutput, is_prose, shown
from gateway.turn.tools.calls import BeforeTools, CallRouter
from gateway.turn.tools.toolbox import Toolbox
from gateway.turn.window import Window
from translators import events as ev
from translators.errors import Invalid, ProviderFailure
from translators.events import Outcome, Stop, Usage
from translators.fit.toolset import wire_name
from translators.items import Anchor, Call, Request
from translators.transcript.compaction import without_summary
from translators.wires.step import Step

# It must not forbid every call, since an output format may need the answer to be given as one.
# It stays in the history, so it must not read as a ban in later turns either.
LAST_STEP = (
    "This is your last step for now, and no more tools will run until the user writes again. "
    "Give your final answer, with what you have."
)
OFF_CHOICE = "Not run: this step may call only these tools: {names}."
MALFORMED = "Your last reply was malformed, and no call in it ran. Try again, with valid JSON."
_NOT_FORMATTED = "response_format: the model answered in prose, which may not match the schema"
_is_exact = attrgetter("exact")


class _ContextFull(Exception):
    pass


class Loop:
    def __init__(
        self,
        plan: Plan,
        policy: StatePolicy,
        caller: Caller,
        toolbox: Toolbox,
        recall: Recall,
        output: TurnOutput,
        before_tools: BeforeTools | None = None,
    ) -> None:
        self.transcript = Transcript(plan.request.for_model.items, plan.token)
        self.route = plan.routes[0]  # The last step was served here, so the next will be tried here first.
        self.steps = 0
        self.answered = False
        self.interruption = Uninterrupted()
        self.cache: StepCache | None = None
        self.compactor = Compactor(plan, caller, self.transcript, output)
        self._plan = plan
        self._policy = policy
        self._caller = caller
        self._toolbox = toolbox
        self._recall = recall
        self._output = output
        self._warnings = plan.request.warnings
        self._base = plan.request.for_model
        self._usage = Usage()
        self._calls = CallRouter(plan, policy, toolbox, self.transcript, output, before_tools)
        self._window = Window(plan, self.transcript)
        self._cap = plan.limits.max_steps or inf
        self._corrected = False
        self._output_guards = plan.guards if plan.guards and plan.guards.holds_output else None
        self._rewritten = False  # A guard changed the latest step, so the provider's copy is not ours.
        # A forced choice holds until it has been met. If it held longer, the model could never answer.
        self._choice_met = bool(plan.request.approvals)

    async def run(self) -> Outcome:
        self.transcript.history = await self._recall.restore(self._base.items, bool(self._toolbox.servers))
        if not self._plan.snapshot.config.telemetry.bodies:
            self._plan.request.release_messages()  # Recall was the last to need the body whole.
        if self._plan.request.compact:
            self._output.add([await self.compactor.compact()])
            self.route, self.answered = self.compactor.route, True
            return Outcome.COMPLETED
        async with AsyncExitStack() as stack:
            base = self._base = await self._toolbox.open(stack)
            has_tools = base.tools or base.hosted_tools or base.web_search is not None
            if base.tool_choice == "required" and not has_tools:
                raise Invalid("tool_choice", "is 'required', but there are no tools")
            self._output.add(self._toolbox.listings)
            if await self._calls.resume():
                self.answered = True
                return Outcome.COMPLETED
            self.transcript.apply_reclaims()
            await self._compact_if_due()
            return await self._run_steps()

    async def skip(self) -> Outcome:
        """Take the place of `run` in a turn that is to make no output."""
        self.answered = True
        return Outcome.COMPLETED

    async def _compact_if_due(self) -> None:
        before = self._usage.output
        if not (compacted := await self.compactor.compact_if_due(self._request(last=False))):
            return
        self._output.add([compacted])
        self.route, self._usage = self.compactor.route, self.compactor.usage
        if limit := self._base.max_tokens:  # The limit is for the reply, so the summary must not use it up.
            self._base = replace(self._base, max_tokens=limit + self._usage.output - before)
        # The next turn will know this reply by the history as it is now.
        await self._recall.restore(self.transcript.items, bool(self._toolbox.servers))
        await self._plan.meter.check()

    async def _run_steps(self) -> Outcome:
        while True:
            last = self._toolbox.runs_tools and self.steps + 1 >= self._cap
            try:
                step = await self._step(last)
            except _ContextFull:
                return Outcome.CONTEXT_FULL
            except Interrupted:
                return Outcome.INTERRUPTED
            if step is None and last:
                return Outcome.STEP_CAP
            if step is not None and (outcome := await self._act(step, last)):
                if self.cache and outcome is Outcome.COMPLETED and self._is_whole_turn(step):
                    await self.cache.keep()
                return outcome
            if self._usage.output >= (self._base.max_tokens or inf):
                return Outcome.LENGTH
            # A step that the provider only paused must go back to it as it is.
            if step and step.calls and not self.interruption.outcome:
                await self._compact_if_due()
            if outcome := self.interruption.outcome:
                return outcome
            if hook := self._plan.snapshot.hooks.get(self._plan.limits.before_step or ""):
                await self._call_hook(hook, step)
            if self.steps >= self._cap:
                return Outcome.STEP_CAP

    def _is_whole_turn(self, step: Step) -> bool:
        return self.steps == 1 and not any(call.server for call in step.calls)

    def _request(self, last: bool) -> Request:
        base, items = self._base, self.transcript.items
        if items is base.items:
            return base
        if last or (base.tool_choice == "required" and self._choice_met):
            allowed = self._toolbox.allowed
            base = replace(
                base, tool_choice="none" if last else "auto", forced_tool="", allowed_tools=allowed
            )
        return replace(base, items=items, max_tokens=base.max_tokens and base.max_tokens - self._usage.output)

    async def _step(self, last: bool) -> Step | None:
        """Call the model once. Returns None if its reply was malformed in a way that the turn survives."""
        if self.steps:
            await self._plan.meter.check()
        # The gateway shortens only what it added itself, unless the client allows more.
        may_shorten = self.steps or self._toolbox.runs_tools or self._plan.request.truncate
        if may_shorten or any(map(_is_exact, self._base.items)):
            fits = self._window.make_room(self._request(last), self.route.target.profile)
            if self.steps and not fits:  # A first step that is too long is left for the provider to refuse.
                raise _ContextFull
        self.steps += 1
        if last:
            self.transcript.add_note(LAST_STEP)
        # With an output format only the last step's text is content, and no step is known to be the last.
        live = self._output.streaming and not (self._base.format and self._toolbox.runs_tools)
        guards = self._output_guards
        live = live and not guards
        # A turn that has already run a tool or summarised its history is past what the cache may stand for.
        cache = self.cache if self.steps == 1 and not self.transcript.new_items else None
        ask = partial(cache.call, self._caller) if cache else self._caller.call
        reclaimed = False
        while True:
            self._send_hidden_items(more_to_come=True)
            request = self._request(last)
            if live and self._plan.streams_arguments:
                may_call_any = request.tool_choice != "none" and request.allowed_tools is None
                self._output.calls = self._calls.call_stream() if may_call_any else None
            call = partial(ask, request, self.steps, self._output if live else None)
            result = await self.interruption.run(call)
            self.route, self._usage = result.route, result.usage
            if isinstance(reply := result.reply, Step):
                break
            reason = reply.reason if isinstance(reply, ProviderFailure) else ""
            if reason == "malformed_call" and self._recover_from_malformed_call(last):
                return None
            if reason != "context" or self.steps == 1 or self._output.partly_shown:
                raise await guards.failure(reply) if guards else reply
            if reclaimed or not (reclaimed := self._window.after_overflow(request)):
                raise _ContextFull
        if self._toolbox.runs_tools and reply.usage and (reply.calls or reply.stop is Stop.PAUSE):
            self._window.observe(request, reply.usage.input)
        if guards:
            self._rewritten = await self.interruption.run(partial(guards.step, reply, self._warnings))
        if cache and not self._rewritten:
            cache.prepare(reply, self.route.name)
        return reply

    def _recover_from_malformed_call(self, last: bool) -> bool:
        """Returns False if the turn must fail."""
        if last:  # Some providers report any call as malformed where none is allowed. It would not have run.
            self._warnings.note("turn: the model's last step was malformed")
            return True
        # If the client has part of a formatted answer, a second answer can't be added to it.
        begun = self._output.partly_shown
        if self._output.calls and self._output.calls.open:
            return False
        if self._corrected or (self._base.format and begun and begun.length) or self.steps >= self._cap:
            return False
        self._corrected = True
        self._keep_partial_step()
        self._warnings.note("turn: the model's tool call was malformed; it was asked to try again")
        self.transcript.add_note(MALFORMED)
        return True

    async def _act(self, step: Step, last: bool) -> Outcome | None:
        """Record a finished step and deal with its calls. Returns an outcome if that ends the turn."""
        if step.stop is Stop.PAUSE and step.prompt.source and not self._toolbox.runnable:
            step.stop = Stop.END  # The client is told of the pause in its own dialect, and resumes by itself.
        made = step.calls
        allowed = self._toolbox.allowed if self._choice_met else self._base.allowed_tools
        names = {call.name for call in made}
        off_choice = allowed is not None and not names <= allowed
        # A search does not meet a choice of server: it only finds that server's deferred tools.
        self._choice_met |= not (off_choice or (allowed and names == {self._toolbox.search_name}))
        finished = step.stop in (Stop.END, Stop.PAUSE)
        if finished and self._output.calls:
            self._output.calls.check()
        calls = made if finished and not last and self._base.tool_choice != "none" else []
        if made and not calls:
            why = "no call was allowed in that step" if finished else "the model was cut off"
            self._warnings.note(f"turn: a tool call was left out, since {why}")
            step.items = [item for item in step.items if not isinstance(item, Call)]
        if self._base.one_call:
            calls = self._first_for_client(calls, step)
        if calls:
            self._calls.assign(calls, step)
        final = last or not (calls or step.stop is Stop.PAUSE)
        self._record(step, final, whole=finished and calls == made and not self._rewritten)

        if not finished:
            if step.stop is Stop.CONTEXT and self.steps > 1:
                return Outcome.CONTEXT_FULL
            return Outcome.CONTENT_FILTER if step.stop is Stop.FILTER else Outcome.LENGTH
        if last:
            self.answered = step.stop is Stop.END and not made and step.length > 0
            return Outcome.STEP_CAP
        if off_choice and allowed and calls:
            self.transcript.decline(
                calls, OFF_CHOICE.format(names=", ".join(sorted(map(wire_name, allowed))))
            )
            return None
        self.answered = await self._calls.route(calls, self.steps) if calls else step.stop is Stop.END
        return Outcome.COMPLETED if self.answered else None

    def _first_for_client(self, calls: list[Call], step: Step) -> list[Call]:
        """Leave out the client's later calls. The model can make them again once it has the first result."""
        later = {id(call) for call in [call for call in calls if self._toolbox.is_clients(call.name)][1:]}
        if later:
            self._warnings.note("functions: a reply has room for one call; the model's others were left out")
            step.items = [item for item in step.items if id(item) not in later]
        return [call for call in calls if id(call) not in later]

    def _record(self, step: Step, final: bool, whole: bool) -> None:
        """Add the step to the transcript, and show what has not been shown of it."""
        transcript, provider = self.transcript, self.route.provider
        transcript.new_items += step.items
        if guards := self._plan.guards:  # Reasoning is sealed as soon as it is shown.
            guards.mark(step.items)
        self._output.partly_shown = None
        if step.prompt.keep and step.upstream_id:
            transcript.upstream_ids.append(f"{provider.name}: {step.upstream_id}")
            # A later step can chain from this one only if the provider's copy equals our transcript.
            if whole and not any(item.unsigned for item in transcript.items):
                digest = chaining.digest(transcript.items, self.route.target.profile.system_in_input)
                transcript.new_items.append(Anchor(step.upstream_id, provider.account, digest))
        events = shown(step.events, step)
        if self._base.format and not final and self._toolbox.runs_tools:
            events = [event for event in events if not is_prose(event)]
        elif step.prompt.toolset.answer_tool and final and step.length and not step.answered_by_tool:
            self._warnings.note(_NOT_FORMATTED)
        self._output.add(events)

    async def _call_hook(self, hook: StepHook, step: Step | None) -> None:
        cap, calls = None if self._cap == inf else int(self._cap), step.calls if step else []
        model, who = self._plan.request.model, self._toolbox.context
        items = without_summary(self.transcript.new_items)
        info = step_info(self.steps + 1, cap, model, who, calls, items, self._usage)
        advice = await hook.advise(info, self._plan.limits, self._warnings)
        self._cap = advice.max_steps or self._cap
        self.transcript.add_note(advice.nudge)

    def _send_hidden_items(self, more_to_come: bool) -> None:
        if guards := self._plan.guards:  # Items need their receipts before they are sealed or stored.
            guards.mark(self.transcript.new_items)
        if self._policy.rounds is Rounds.CLIENT and (items := self.transcript.take_hidden(more_to_come)):
            self._output.add([ev.HiddenItems(items)])

    def _keep_partial_step(self) -> None:
        """Add what the client saw of an unfinished step to the transcript."""
        if step := self._output.partly_shown:
            step.flush()
            self.transcript.new_items += [item for item in step.items if not isinstance(item, Call)]
        self._output.partly_shown = None

    def finish(self) -> None:
        """Complete the transcript, however the loop was left."""
        self._output.calls = None  # It leads back to the output, and the cycle would keep the request alive.
        self._keep_partial_step()
        self._send_hidden_items(more_to_come=False)
