"""A turn's answers to its prompt. If it has several, each is a loop of its own, and they all run at once."""

import asyncio
from collections.abc import Awaitable
from dataclasses import replace
from functools import partial
from typing import Protocol

from gateway.accounts.meter import estimate_step
from gateway.admission.failover import Failover
from gateway.admission.plan import Plan
from gateway.providers.catalog import Route
from gateway.state.policy import StatePolicy
from gateway.state.recall import Recall
from gateway.state.writer import TurnWriter
from gateway.store.rows import new_token
from gateway.turn.caller import Caller, StepResult
from gateway.turn.loop import Loop
from gateway.turn.output import Flush, TurnOutput
from gateway.turn.tools.toolbox import Toolbox
from translators.errors import Invalid
from translators.events import Ending, Outcome, Usage
from translators.items import Request
from translators.surfaces.reply import Reply


def check_choices(plan: Plan, policy: StatePolicy) -> None:
    """Refuse a request for several answers if it does something that can be done only once."""
    request = plan.request
    conflicts = {
        "server tools, which each choice would run again": request.servers or plan.model.tools,
        "deferred tools, which the gateway searches": any(tool.deferred for tool in request.for_model.tools),
        "a conversation, which continues from one answer": policy.is_stored,
    }
    for conflict, present in conflicts.items():
        if present:
            raise Invalid("n", f"must be 1 with {conflict}", "unsupported_parameter")


def estimate_choices(request: Request, count: int, route: Route) -> Usage:
    """Each choice is a call of its own, which pays for the prompt too."""
    one = estimate_step(request, route)
    return Usage(one.input * count, one.output * count)


class Answers(Protocol):
    """What a turn runs: a loop for each answer, and then the saving of them."""

    loops: list[Loop]

    def run(self) -> Awaitable[Outcome]: ...

    def end(self, ending: Ending) -> Awaitable[Ending]:
        """Save the answers, and give the ending that the client is to get."""


class OneAnswer:
    def __init__(self, loop: Loop, writer: TurnWriter, generate: bool) -> None:
        self.loops = [loop]
        self.run = loop.run if generate else loop.skip
        self._writer = writer

    def end(self, ending: Ending) -> Awaitable[Ending]:
        return self._writer.save(ending, self.loops[0].transcript)


class _ReservedCaller(Caller):
    """One reservation covers all the choices, so the first to finish must not free it."""

    async def call(self, request: Request, number: int, output: TurnOutput | None) -> StepResult:
        return await self._call(request, number, output)


class _Choice:
    def __init__(
        self, plan: Plan, policy: StatePolicy, reply: Reply, failover: Failover, flush: Flush
    ) -> None:
        recall, caller = Recall(plan, policy), _ReservedCaller(plan, policy, failover)
        self.loop = Loop(plan, policy, caller, Toolbox(plan, policy), recall, TurnOutput(reply, flush))
        self.writer = TurnWriter(plan, policy, recall, reply)
        self.failover = failover
        self.outcome: Outcome | None = None

    async def run(self) -> None:
        self.outcome = await self.loop.run()

    def ending(self, turns: Ending) -> Ending:
        """A choice that did not get to finish ends as its turn did."""
        return replace(turns, outcome=self.outcome or turns.outcome, answered=self.loop.answered, choices=())


class Choices:
    """The turn still has one ending: if a choice fails, the others are cancelled and the turn fails."""

    def __init__(
        self, plan: Plan, policy: StatePolicy, reply: Reply, failover: Failover, flush: Flush
    ) -> None:
        """`failover` is the turn's. It is given what the choices have spent when they have all stopped."""
        self._plan = plan
        self._policy = policy
        self._failover = failover
        in_turn = partial(_in_turn, asyncio.Lock(), flush)
        self._choices = [
            _Choice(_plan_for(plan, index), policy, each, failover.branch(), in_turn)
            for index, each in enumerate((reply, *reply.others))
        ]
        self.loops = [choice.loop for choice in self._choices]

    async def run(self) -> Outcome:
        """The turn is completed only if every choice is."""
        await self._reserve()
        try:
            async with asyncio.TaskGroup() as group:
                for choice in self._choices:
                    group.create_task(choice.run())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            self._failover.join([choice.failover for choice in self._choices])
        outcomes = (choice.outcome for choice in self._choices if choice.outcome is not Outcome.COMPLETED)
        return next(outcomes, None) or Outcome.COMPLETED

    async def _reserve(self) -> None:
        """What is recalled makes the prompt longer than it was at admission."""
        plan, request = self._plan, self._plan.request.for_model
        history = await Recall(plan, self._policy).restore(request.items, has_servers=False)
        estimate = partial(estimate_choices, replace(request, items=history), len(self._choices))
        await plan.meter.begin_step(plan.routes, estimate)

    async def end(self, ending: Ending) -> Ending:
        """Complete the turn's ending, and save each choice for recall: the client may continue any."""
        ending.steps = sum(loop.steps for loop in self.loops)
        ending.choices = [choice.ending(ending) for choice in self._choices]
        pairs = zip(self._choices, ending.choices, strict=True)
        await asyncio.gather(*(choice.writer.save(own, choice.loop.transcript) for choice, own in pairs))
        ending.warnings = [*dict.fromkeys(ending.warnings)]  # A store that is down has warned for each.
        return ending


async def _in_turn(lock: asyncio.Lock, flush: Flush) -> None:
    """A transport takes one write at a time, and a slow client must slow every choice."""
    async with lock:
        await flush()


def _plan_for(plan: Plan, index: int) -> Plan:
    """A choice has its own token, by which the ids of its calls lead back to it."""
    if not index:
        return plan
    for_model = _reseeded(plan.request.for_model, index)
    return replace(plan, token=new_token(), request=replace(plan.request, for_model=for_model))


def _reseeded(request: Request, index: int) -> Request:
    """With one seed the choices would all be the same. Unlike a sum, this can't leave the seed's range."""
    seed = {"seed": request.params["seed"] ^ index} if "seed" in request.params else {}
    defaults = {target: _reseeded(each, index) for target, each in request.defaults.items()}
    return replace(request, params=request.params | seed, defaults=defaults)
