"""`/v1/embeddings`: no turn, but the same names, grants, limits, routing and retries."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from gateway.accounts.meter import Meter
from gateway.api.delivery import add_warnings
from gateway.api.endpoint import Visit
from gateway.providers.catalog import Model, Route
from gateway.providers.embedding import embed_at
from gateway.providers.retries import Tries
from gateway.providers.routing import is_targets_fault
from gateway.store.rows import Owner
from gateway.turn.services import shutting_down
from translators.errors import Failure
from translators.events import Usage
from translators.items import Json
from translators.surfaces.ask import read_user
from translators.surfaces.embeddings import Embeddings


async def embed(visit: Visit) -> Json:
    services, body = visit.services, await visit.json()
    ask, owner = Embeddings(body), Owner(visit.key, visit.user() or read_user(body, "user") or "")
    model, metrics = services.catalog.resolve(ask.model, "embeddings"), services.metrics
    visit.access.check_model(model)
    meter = Meter(services.accounts, visit.access, visit.exchange.id)
    routes = meter.affordable(list(model.routes))
    if len(routes) > 1:
        routes = services.upstream.health.order(services.affinity.arrange([model], routes, None, [], ""))
    usage = Usage()
    async with _admitted(visit, meter):
        try:
            vectors, usage = await _first_to_answer(visit, ask, model, routes, meter)
        finally:
            label = metrics.model_label(model.name, model.configured, answered=usage.input > 0)
            metrics.count_usage(label, usage, meter.dollars)
            await meter.leave(owner, model.name if usage.input else label, usage, failed=not usage.input)
    reply = ask.reply(vectors, usage.input)
    reply["usage"] |= {"cost": usage.cost, **({"estimated": True} if usage.estimated else {})}
    return reply


@asynccontextmanager
async def _admitted(visit: Visit, meter: Meter) -> AsyncIterator[None]:
    """It takes a turn's place: under `max_turns` and its key's limits, and until a shutdown ends it."""
    services, scope = visit.services, asyncio.timeout(None)

    def stop(_: Failure) -> None:
        scope.reschedule(0)

    try:
        async with scope:
            try:
                services.admit(stop)
                visit.exchange.add_headers(await meter.enter())
            except Failure as refusal:
                services.metrics.refusals(refusal.code).inc()
                raise
            yield
    except TimeoutError:
        raise shutting_down() from None
    finally:
        services.turns.discard(stop)


async def _first_to_answer(
    visit: Visit, ask: Embeddings, model: Model, routes: list[Route], meter: Meter
) -> tuple[list[Any], Usage]:
    metrics, health = visit.services.metrics, visit.services.upstream.health
    tries = Tries(routes, visit.services.config.retry, metrics)
    blamed: set[str] = set()
    while True:
        route, warnings = tries.route, visit.warnings()
        try:
            vectors, usage = await embed_at(route, ask, model.limits.request_timeout, warnings)
        except Failure as failure:
            metrics.attempts(route.provider.name, getattr(failure, "reason", "unsupported")).inc()
            if route.name not in blamed and is_targets_fault(failure):
                blamed.add(route.name)
                health.failed(route)
            await tries.after(failure)
        else:
            metrics.attempts(route.provider.name, "ok").inc()
            health.worked(route)
            add_warnings(visit.exchange, warnings)
            return vectors, meter.priced(route, usage)
