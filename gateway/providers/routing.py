"""The order in which a turn tries its targets: by health, by what holds its cache, and by weight."""

import math
import random
import time
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import blake2b

from gateway.config.schema import CooldownConfig
from gateway.providers.catalog import Catalog, Model, Route
from gateway.providers.provider import Provider
from gateway.telemetry.metrics import Metrics
from translators.errors import Failure, ProviderFailure
from translators.items import Call, Item, Json, Message, Reasoning, text_of
from translators.transcript.recall import find_replies

_MAX_REPLIES = 50_000
_MIN_HANG = 5.0  # A caller who waits fewer seconds than this for output says nothing about the target.


@dataclass(slots=True)
class _State:
    provider: Provider | None = None
    failures: int = 0
    cooling_until: float = 0.0
    reason: str = ""  # Why it last failed.
    # For each key, how many of its calls in a row were abandoned, and until when it avoids the target.
    hangs: dict[str | None, tuple[int, float]] = field(default_factory=dict)

    def avoided_until(self, key: str | None) -> float:
        return max(self.cooling_until, self.hangs[key][1]) if key in self.hangs else self.cooling_until


class Health:
    """The health of the targets that aliases name, as this process has seen it."""

    def __init__(self, metrics: Metrics) -> None:
        self._config = CooldownConfig.model_construct()
        self._metrics = metrics
        self._states: dict[str, _State] = {}

    def watch(self, catalog: Catalog, config: CooldownConfig) -> None:
        """A target keeps its health for as long as an alias names it and its provider is unchanged."""
        self._config, before, states = config, self._states, {}
        for name in before.keys() - catalog.targets:
            self._metrics.forget_target(name)
        for name in catalog.targets:
            provider = catalog.providers[name.partition("/")[0]]
            if name in before and before[name].provider is provider:
                states[name] = before[name]
            else:
                states[name] = _State(provider)
                self._metrics.healthy(name).set(1)
        self._states = states

    def status(self) -> dict[str, bool]:
        """Whether each target is healthy in this worker and in every other. It may read files."""
        elsewhere = self._metrics.unhealthy_in_any_worker()
        return {name: not (state.cooling_until or name in elsewhere) for name, state in self._states.items()}

    def cooling(self) -> dict[str, Json]:
        """Why each cooling target is, and until when. Of another worker's cooldown, neither is known."""
        now, found = time.monotonic(), {}
        for name, healthy in self.status().items():
            state = self._states.get(name, _State())
            keys = {key: hang for key, hang in state.hangs.copy().items() if hang[1] > now}
            if state.cooling_until:
                found[name] = _cooldown(state.reason, state.failures, state.cooling_until, None)
            elif not healthy:
                found[name] = {"reason": None, "failures": None, "until": None, "keys": None}
            elif keys:
                found[name] = _cooldown("abandoned", *max(keys.values(), key=lambda hang: hang[1]), [*keys])
        return found

    def worked(self, route: Route) -> None:
        if (state := self._state_of(route)) and (state.failures or state.hangs):
            state.failures, state.cooling_until, state.hangs = 0, 0.0, {}
            self._metrics.healthy(route.name).set(1)

    def abandoned(self, route: Route, key: str | None, waited: float) -> None:
        """A caller left before any output. Anyone can do that, so only their key avoids the target."""
        if waited >= _MIN_HANG and (state := self._state_of(route)):
            count = state.hangs.get(key, (0, 0.0))[0] + 1
            enough = count >= (self._config.failures or math.inf)
            state.hangs[key] = count, time.monotonic() + self._config.seconds if enough else 0.0

    def failed(self, route: Route, reason: str) -> None:
        if state := self._state_of(route):
            state.failures, state.reason = state.failures + 1, reason
            if state.failures >= (self._config.failures or math.inf):
                state.cooling_until = time.monotonic() + self._config.seconds
                self._metrics.healthy(route.name).set(0)

    def _state_of(self, route: Route) -> _State | None:
        """A turn that began before a reload says nothing about the provider that replaced its own."""
        state = self._states.get(route.name)
        return state if state and state.provider is route.provider else None

    def order(self, routes: Sequence[Route], key: str | None, may_probe: bool) -> list[Route]:
        """Cooling targets go last, and are still tried if nothing else works."""
        now, unknown = time.monotonic(), _State()
        routes = sorted(
            routes, key=lambda route: self._states.get(route.name, unknown).avoided_until(key) > now
        )
        first = self._states.get(routes[0].name, unknown)
        if may_probe and 0 < first.cooling_until <= now:
            # This turn probes the target, so other turns keep avoiding it.
            first.cooling_until = now + self._config.seconds
        return routes


def _cooldown(reason: str, failures: int, until: float, keys: list[str | None] | None) -> Json:
    """`until` is on the monotonic clock."""
    ends = time.time() + until - time.monotonic()
    return {"reason": reason, "failures": failures, "until": ends, "keys": keys}


def is_targets_fault(failure: Failure, operators_timeouts: bool, writing: bool) -> bool:
    """Whether a failure counts against the target's health.

    A caller must not be able to put a shared target into cooldown. `writing` is whether the target's output
    had begun.
    """
    if not isinstance(failure, ProviderFailure):
        return False
    if failure.reason == "timeout" and writing:
        return False  # The answer was long, or the client read it slowly.
    if failure.reason in ("timeout", "stalled"):
        return operators_timeouts
    if failure.reason == "not_found":
        return "model" in failure.message.lower()
    if failure.reason == "auth":
        return failure.status != 403
    return failure.transient or failure.reason in ("not_the_wire", "quota")


class Affinity:
    """Remembers which target gave each recent reply, for histories that do not say."""

    def __init__(self) -> None:
        self._targets: OrderedDict[int, str] = OrderedDict()

    def remember(self, who: object, history: list[Item], text: str, reply: list[Item], target: str) -> None:
        self._targets[_reply_key(who, history, text, reply)] = target
        if len(self._targets) > _MAX_REPLIES:
            self._targets.popitem(last=False)

    def arrange(
        self, models: list[Model], routes: list[Route], who: object, history: list[Item], known: str
    ) -> list[Route]:
        """Order the routes, starting with `known`, the target that served the last reply.

        `models` are the request's own model and then its fallbacks.
        """
        replies = find_replies(history)
        if replies and not known:
            last = history[replies[-1].start : replies[-1].end]
            text = "".join(text_of(item.parts) for item in last if isinstance(item, Message))
            known = self._targets.get(_reply_key(who, history, text, last), "")
        # The draw is seeded by the history, so a conversation that we have not seen settles on one target.
        seed = repr((who, _first_user_text(history))).encode() if replies else None
        rng = random.Random(blake2b(seed).digest()) if seed else random
        places: dict[str, tuple[int, int, float]] = {}
        for index, model in enumerate(models):
            for route in model.routes:
                rank, weight = model.weights.get(route.name, (0, 1))
                places.setdefault(route.name, (index, rank, rng.expovariate(weight)))
        return sorted(routes, key=lambda route: (route.name != known, places[route.name]))


def signer(history: list[Item], routes: list[Route]) -> str:
    """The target, which need not be among these, that signed the latest reasoning."""
    for item in reversed(history):
        if isinstance(item, Reasoning) and item.origin:
            # A client's copy tells only the wire, so the first target on it is the best guess.
            if item.source:
                return next((r.name for r in routes if r.target.profile.wire == item.origin.wire), "")
            return f"{item.origin.provider}/{item.origin.model}"
    return ""


def _first_user_text(history: list[Item]) -> str:
    asked = (item for item in history if isinstance(item, Message) and item.role == "user")
    return next((text_of(item.parts)[:1000] for item in asked), "")


def _reply_key(who: object, history: list[Item], text: str, reply: list[Item]) -> int:
    calls = [item.id for item in reply if isinstance(item, Call) and not item.server]
    return hash((who, _first_user_text(history), calls[0] if calls else text.strip()[:1000]))
