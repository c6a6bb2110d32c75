"""Check a billable request against the config and its key, before anything is spent on it."""

import time
from dataclasses import dataclass, field, replace
from math import inf

from pydantic import ValidationError

from gateway.accounts.access import Access
from gateway.accounts.meter import Meter
from gateway.config.schema import CacheConfig, TurnConfig
from gateway.guards.guards import Guards
from gateway.providers.catalog import Catalog, Model, Route
from gateway.runtime.process import Process
from gateway.runtime.snapshot import Snapshot
from gateway.store.rows import Owner, expiry, new_token
from translators.errors import Failure, Invalid
from translators.fit.carry import continues_thread, is_carried
from translators.fit.profiles import Profile
from translators.items import Json, Request
from translators.surfaces.request import ClientRequest

_MAX_FALLBACKS = 10
_OPERATORS_ONLY = ("before_step", "tool_failures_mode")
_MIN_HEARTBEAT = 0.05


@dataclass(slots=True)
class Plan:
    """It is never changed; use `dataclasses.replace`. A frozen class would be three times slower to make."""

    process: Process
    snapshot: Snapshot
    access: Access
    request: ClientRequest
    request_id: str
    received: float  # This is when the body had arrived, on the event loop's clock.
    token: str  # This is random, and is part of every id that a turn makes.
    model: Model
    routes: tuple[Route, ...]
    limits: TurnConfig
    meter: Meter
    guards: Guards | None = None
    fallbacks: tuple[Model, ...] = ()  # The other models that may answer, on overflow too.
    overflow_routes: tuple[Route, ...] = ()  # These are tried only when the prompt is too long.
    fallback_limits: dict[str, TurnConfig] = field(default_factory=dict)  # These are by target.
    from_batch: bool = False  # A provider's batch has answered it, so it is neither timed nor cached.

    def limits_at(self, route: Route) -> TurnConfig:
        """The limits on one attempt. A fallback that is an alias has its own."""
        return self.fallback_limits.get(route.name, self.limits)

    def context_window(self, profile: Profile) -> float:
        """The most tokens that a prompt can have at this model or, failing that, at a context fallback."""
        profiles = (profile, *(route.target.profile for route in self.overflow_routes))
        return min(max(each.context_window or inf for each in profiles), self.limits.context_window or inf)

    @property
    def owner(self) -> Owner:
        return Owner(self.access.name or "", self.request.user or "")

    @property
    def cache(self) -> CacheConfig | None:
        return self.model.alias.cache if self.model.alias and not self.from_batch else None

    @property
    def streams_arguments(self) -> bool:
        """The request decides, and else its alias, the gateway and its surface."""
        config, request = self.snapshot.config, self.request
        alias = self.model.alias
        choices = (
            request.stream_arguments,
            alias.stream_arguments if alias else None,
            config.stream_arguments,
        )
        return next(
            (choice for choice in choices if choice is not None), request.streams_arguments_by_default
        )

    def new_row(self, retention_days: float | None) -> Json:
        """The columns that every row of this request has."""
        return self.owner.columns() | {"created_at": time.time(), "expires_at": expiry(retention_days)}


def make_plan(
    process: Process,
    snapshot: Snapshot,
    access: Access,
    request: ClientRequest,
    request_id: str,
    received: float,
    last_target: str,
) -> Plan:
    """`last_target` served the reply that the request continues, and so holds its cache."""
    if len(request.fallbacks) > _MAX_FALLBACKS:
        raise Invalid("models", f"can name at most {_MAX_FALLBACKS}")
    models: list[Model] = []
    for name in (request.model, *request.fallbacks):
        models.append(snapshot.catalog.resolve(name, request.surface))
        access.check_model(models[-1], "models" if len(models) > 1 else "model")
    if has_thread := continues_thread(request.for_model):
        _check_thread(request, models, access)
    access.check_stored(request.stored_ids)
    request.leave_out_containers(access.allows_stored)
    limits = _lowered(models[0].limits, request)
    prices = snapshot.media_prices if request.is_media else snapshot.prices
    meter = Meter(access, request, request_id, prices, process.rates, process.ledger, process.reservations)
    routes = meter.affordable(_routes_of(models))
    larger = [] if has_thread else [each for model in models for each in model.context_fallbacks]
    overflow = _overflow_routes(larger, routes, meter) if larger else []
    if request.other_models:
        _check_other_models(request, routes + overflow, snapshot.catalog, access, meter)
    who, history = (access.name, request.user), request.for_model.items
    if len(routes) > 1:
        routes = process.affinity.arrange(models, routes, who, history, last_target)
    if len(overflow) > 1:
        overflow = process.affinity.arrange(larger, overflow, who, history, last_target)
    fallback_limits: dict[str, TurnConfig] = {}
    for name, model in _owners(models + larger).items():
        if model.defaults:
            request.for_model.defaults[name] = _left_out(model.defaults, request.body)
        if model is not models[0]:
            fallback_limits[name] = _lowered(model.limits, request)
    return Plan(
        process=process,
        snapshot=snapshot,
        access=access,
        request=request,
        request_id=request_id,
        received=received,
        token=new_token(),
        model=models[0],
        routes=tuple(routes),
        limits=limits,
        meter=meter,
        fallbacks=(*models[1:], *larger),
        overflow_routes=tuple(overflow),
        fallback_limits=fallback_limits,
    )


def _routes_of(models: list[Model]) -> list[Route]:
    """Their routes in order, without repeats."""
    if len(models) == 1:
        return list(models[0].routes)
    return list({route.name: route for model in models for route in model.routes}.values())


def _overflow_routes(larger: list[Model], routes: list[Route], meter: Meter) -> list[Route]:
    usual = {route.name for route in routes}
    return meter.allow_overflow([route for route in _routes_of(larger) if route.name not in usual])


def _owners(models: list[Model]) -> dict[str, Model]:
    """The model whose params and timeouts apply at each target: its alias, or else the one asked for."""
    return {
        route.name: model if model.alias else models[0]
        for model in reversed(models)
        for route in model.routes
    }


def _left_out(defaults: Request, body: Json) -> Request:
    """A request's `stop: []` or `top_k: 0` is not kept when it is read, but still overrides a default."""
    given = {"stop" if name == "stop_sequences" else name for name in body if body[name] is not None}
    return replace(
        defaults, params={name: value for name, value in defaults.params.items() if name not in given}
    )


def _check_thread(request: ClientRequest, models: list[Model], access: Access) -> None:
    """Anthropic's tool runners use threads by default. On this code they send the whole history instead."""
    code, advice = "thread_unsupported_request", "Send the whole conversation without 'thread'."
    routes = [route for model in models for route in model.routes]
    # Only the account that holds the thread can continue it, and only once from each reply.
    target = routes[0].target
    one_holder = len(routes) == 1 and target.profile.threads and is_carried(request.for_model, target)
    if not one_holder or request.servers or models[0].tools:
        why = "A thread needs a model with one target, Claude on Anthropic's wire, and no server tools."
        raise Failure(400, code, f"{why} {advice}", "thread")
    try:
        access.check_stored(request.stored_ids)
    except Failure as failure:
        raise Failure(failure.status, code, f"{failure.message} {advice}", "thread") from None


def _check_other_models(
    request: ClientRequest, routes: list[Route], catalog: Catalog, access: Access, meter: Meter
) -> None:
    """A model that the provider is to run beside the target needs a grant and a price of its own."""
    for route in routes:
        if is_carried(request.for_model, route.target):
            for name in dict.fromkeys(request.other_models):
                other = catalog.sibling(route, name[:256])
                catalog.check_served(other)
                access.check_model(Model(other.target.model, (other,), catalog.config.turn), "tools")
                meter.affordable([other])


def _lowered(limits: TurnConfig, request: ClientRequest) -> TurnConfig:
    """The operator's limits, with those that the request lowers. It can raise none."""
    if not request.limits:
        return limits
    for name in request.limits:
        if name not in TurnConfig.model_fields or name in _OPERATORS_ONLY:
            raise Invalid(f"turn.{name[:100]}", "is not a limit that a request can set")
    try:
        wanted = TurnConfig.model_validate(request.limits, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        raise Invalid(f"turn.{first['loc'][0]}", first["msg"].replace("Input should", "must")) from None
    lowered: Json = {}
    for name in request.limits:
        value, configured = getattr(wanted, name), getattr(limits, name)
        if configured is None or (value is not None and value <= configured):
            lowered[name] = value and max(value, _MIN_HEARTBEAT) if name == "heartbeat" else value
        else:
            instead = f"{configured:g} was used"
            request.warnings.adapted(f"turn.{name}", "a request can only lower it", instead)
    if cap := request.limits.get("max_steps"):  # The client's cap binds the step hook too.
        lowered["max_steps_ceiling"] = min(cap, lowered.get("max_steps_ceiling", limits.max_steps_ceiling))
    return limits.model_copy(update=lowered)
