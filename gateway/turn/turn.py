"""One turn from its admission to its ending. Only this makes an ending, and it saves the turn first."""

import logging
import time
from collections.abc import Mapping
from functools import partial

from gateway.admission.admission import Admission, internal_error
from gateway.admission.plan import Plan
from gateway.admission.record import TurnDetails, caller_attributes
from gateway.state.history import StoredHistory
from gateway.state.policy import choose_policy
from gateway.state.recall import Recall
from gateway.state.writer import TurnWriter
from gateway.telemetry.tracing import Span
from gateway.turn.cache.step_cache import StepCache
from gateway.turn.caller import Caller
from gateway.turn.choices import Answers, Choices, OneAnswer, check_choices, estimate_choices
from gateway.turn.interruption import Uninterrupted
from gateway.turn.loop import Loop
from gateway.turn.output import Flush, TurnOutput
from gateway.turn.tools.toolbox import Toolbox
from translators.events import Ending, Outcome
from translators.items import Item
from translators.surfaces.surface import Surface
from translators.transcript.packing import Seal

log = logging.getLogger("turngate")


class Turn:
    """Call `begin`, and if that returns, `run`."""

    def __init__(
        self, plan: Plan, surface: Surface, history: StoredHistory, seal: Seal, generate: bool = True
    ) -> None:
        """A turn that does not `generate` is a warm-up: it calls no model, and only adds its input."""
        self.plan = plan
        self.history = history
        self.new_items: list[Item] = []  # This is what the turn added to its history, once it has ended.
        self._generate = generate
        self.interruption = Uninterrupted()
        self.admission = Admission(plan)
        self.cache = StepCache(plan, cache, self.admission.failover) if (cache := plan.cache) else None
        self.reply = surface.reply(plan.request, plan.token, int(time.time()), seal)
        self._policy = choose_policy(plan, surface, history)
        if plan.request.choices > 1:
            check_choices(plan, self._policy)
        self._toolbox = Toolbox(plan, self._policy)
        self._recall = Recall(plan, self._policy)
        self._writer = TurnWriter(plan, self._policy, self._recall, self.reply)

    async def begin(self) -> dict[str, str]:
        """Admit the turn, or refuse it with nothing held. Returns headers for the reply."""
        if self._generate:
            plan, request = self.plan, self.plan.request
            plan.meter.expect(plan.routes, partial(estimate_choices, request.for_model, request.choices))
        return await self.admission.enter(self._writer.begin)

    async def run(
        self, headers: Mapping[bytes, bytes], flush: Flush, before_saving: Flush | None = None
    ) -> Ending:
        """Returns whatever happens, unless this task is cancelled. The turn is settled even then.

        `headers` are the request's, for its trace. `flush` sends the reply's pending events.
        """
        plan, admission, process = self.plan, self.admission, self.plan.process
        answers = self._answers(flush)
        loops, loop = answers.loops, answers.loops[0]
        process.metrics.in_flight.inc()
        outcome = None
        with process.tracer.span("invoke_agent", plan.model.name, "SERVER", headers) as span:
            try:
                outcome = await admission.run(answers.run)
            finally:
                ending = self._ending(loop, outcome)
                try:
                    for each in loops:
                        each.finish()
                    if before_saving:
                        await before_saving()
                    ending = await answers.end(ending)
                    self.new_items = loop.transcript.new_items
                except Exception:
                    log.exception("a turn could not be saved")
                    admission.fail(internal_error())
                    ending = self._ending(loop, None)
                finally:
                    await self._settle(loops, ending)
                    if span:
                        self._describe(span, ending)
        return ending

    def _answers(self, flush: Flush) -> Answers:
        if self.reply.others:
            return Choices(self.plan, self._policy, self.reply, self.admission.failover, flush)
        caller = Caller(self.plan, self._policy, self.admission.failover)
        output = TurnOutput(self.reply, flush)
        loop = Loop(
            self.plan, self._policy, caller, self._toolbox, self._recall, output, self._writer.before_tools
        )
        loop.interruption, loop.cache = self.interruption, self.cache
        return OneAnswer(loop, self._writer, self._generate)

    def _ending(self, loop: Loop, outcome: Outcome | None) -> Ending:
        """`outcome` is the loop's, or None if the loop did not get to return one."""
        ending = self.admission.ending()
        last = self.admission.failover.last
        ending.steps, ending.last_usage = loop.steps + loop.compactor.steps, last.usage if last else None
        if outcome:
            ending.outcome, ending.answered = outcome, loop.answered
        return ending

    async def _settle(self, loops: list[Loop], ending: Ending) -> None:
        plan, loop = self.plan, loops[0]
        plan.process.metrics.in_flight.dec()
        plan.process.responses.leased.discard(self.reply.id)
        if len(plan.routes) > 1 and ending.error is None and self._generate:
            who, history = (plan.access.name, plan.request.user), plan.request.for_model.items
            for reply, each in zip((self.reply, *self.reply.others), loops, strict=True):
                text, items = reply.text(), each.transcript.new_items
                plan.process.affinity.remember(who, history, text, items, each.route.name)
        if plan.guards and plan.guards.holds_output:
            for attempt in self.admission.failover.attempts:
                attempt.message = None  # It may quote the model, and only the turn's error was guarded.
        details = TurnDetails(
            reply=self.reply,
            conversation_id=self._policy.history.conversation_id,
            chain=self._policy.history.chain,
            cache=self.cache.result if self.cache else None,
            tools=self._toolbox.timeline.tools,
            compactions=loop.transcript.compactions,
            awaits_approval=loop.transcript.awaits_approval,
        )
        await self.admission.settle(ending, plan.request.surface, details)

    def _describe(self, span: Span, ending: Ending) -> None:
        plan, last = self.plan, self.admission.failover.last
        span.set(
            {
                "gen_ai.request.model": plan.model.name,
                "gen_ai.response.model": ending.model,
                "gen_ai.provider.name": last and last.route.vendor,
                "gen_ai.response.id": self.reply.id,
                "gen_ai.conversation.id": self._policy.history.conversation_id,
                "gen_ai.usage.input_tokens": ending.usage.input,
                "gen_ai.usage.output_tokens": ending.usage.output,
                "turngate.request_id": plan.request_id,
                "turngate.outcome": ending.outcome.value,
                "turngate.steps": ending.steps,
                "turngate.attempts": ending.attempts,
                **caller_attributes(plan, ending),
            }
        )
        if ending.error:
            span.fail(ending.error.code)
