"""Answer a turn's first step from the cache, or call the model and keep what it says."""

from hashlib import sha256
from typing import Literal

from gateway.admission.failover import Failover
from gateway.admission.plan import Plan
from gateway.config.schema import CacheConfig
from gateway.providers.attempt import Attempt
from gateway.runtime.response_cache import key_prefix
from gateway.turn.cache.entry import Entry, is_repeatable
from gateway.turn.cache.match import fingerprint
from gateway.turn.caller import Caller, StepResult
from gateway.turn.output import TurnOutput, shown
from translators.events import Event
from translators.items import Request
from translators.wires.step import Step


class StepCache:
    """One turn's use of the cache: `call`, then `prepare` once guards have passed the step, then `keep`."""

    def __init__(self, plan: Plan, config: CacheConfig, failover: Failover) -> None:
        self.result: Literal["hit", "miss", "bypass"] = "bypass"
        self._plan = plan
        self._config = config
        self._failover = failover
        self._fingerprint: bytes | None = None
        self._streamed: dict[Step, list[Event]] = {}  # A step forgets the events that it has passed on.
        self._sealed = b""

    async def call(
        self, caller: Caller, request: Request, number: int, output: TurnOutput | None
    ) -> StepResult:
        self._fingerprint = fingerprint(self._plan, request)
        if self._fingerprint and "no-cache" not in self._plan.request.cache_control:
            self.result = "miss"
            sealed = await self._plan.process.cache.get(self._name(self._fingerprint))
            if entry := sealed and Entry.open(sealed, self._fingerprint):
                self.result = "hit"
                return await self._replay(entry, caller, request)
        if not (output and self._fingerprint):
            return await caller.call(request, number, output)
        output.forwarded = self._streamed
        try:
            return await caller.call(request, number, output)
        finally:
            output.forwarded = None

    async def _replay(self, entry: Entry, caller: Caller, request: Request) -> StepResult:
        """The request is fitted as it was then, so that the client gets the same warnings."""
        plan, warnings = self._plan, self._plan.request.warnings
        route = next(route for route in plan.routes + plan.overflow_routes if route.name == entry.target)
        step = entry.replay(await caller.fit(request, route, warnings))
        # The ending names the target and its stop reason, though nothing was sent or charged.
        self._failover.last = Attempt(1, route, warnings, result="ok", raw_stop=step.raw_stop)
        return StepResult(step, route, self._failover.usage)

    def prepare(self, step: Step, target: str) -> None:
        """Copy the step before the turn makes it its own."""
        if self._fingerprint and not step.replayed:
            events = self._streamed.pop(step, []) + step.events
            if is_repeatable(step, events):
                self._sealed = Entry.of(step, shown(events, step), target).seal(self._fingerprint)

    async def keep(self) -> None:
        """The prepared step has completed its turn."""
        plan, config = self._plan, self._config
        if self._fingerprint and 0 < len(self._sealed) <= config.max_entry:
            name, limit = self._name(self._fingerprint), plan.snapshot.config.cache_size
            await plan.process.cache.put(name, self._sealed, config.ttl, limit)

    def _name(self, fingerprint: bytes) -> str:
        return key_prefix(self._plan.owner.key) + sha256(fingerprint).hexdigest()
