"""Decide when a turn's prompt must be reclaimed, and when it can't be made to fit."""

from dataclasses import replace
from math import inf

from gateway.admission.plan import Plan
from gateway.state.transcript import Transcript
from gateway.turn.reclaim import TRIGGER, TokenEstimator, plan_reclaim
from translators.fit.profiles import Profile
from translators.items import Request
from translators.transcript.rounds import request_size

_RECLAIMED = "turn: old tool results were shortened or dropped to fit the context window"


class Window:
    def __init__(self, plan: Plan, transcript: Transcript) -> None:
        self._estimator = TokenEstimator()
        self._plan = plan
        self._transcript = transcript

    def observe(self, request: Request, tokens: int) -> None:
        """`tokens` is the provider's count for this request, cache reads and writes included."""
        if tokens:
            self._estimator.observe(request_size(request), tokens)

    def make_room(self, request: Request, profile: Profile) -> bool:
        """Reclaim if the prompt is nearly full. False if it is over the window even then."""
        window = self._plan.context_window(profile)
        if window == inf or self._estimate(request) <= window * TRIGGER:
            return True
        self._reclaim(request, window)
        return self._estimate(request) <= window

    def after_overflow(self, request: Request) -> bool:
        """Reclaim after the provider has refused the prompt as too long. False if nothing can be cut."""
        return self._reclaim(request, self._estimate(request))

    def _estimate(self, request: Request) -> float:
        return self._estimator.estimate(request_size(replace(request, items=self._transcript.items)))

    def _reclaim(self, request: Request, window: float) -> bool:
        if reclaim := plan_reclaim(request, self._estimator, window, self._plan.request.truncate):
            self._transcript.new_items.append(reclaim)
            self._transcript.apply_reclaims()
            self._plan.request.warnings.note(_RECLAIMED)
        return reclaim is not None
