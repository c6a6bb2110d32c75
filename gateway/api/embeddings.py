"""`/v1/embeddings`: no turn, but the same names, grants, limits and retries."""

from typing import Any

from gateway.accounts.meter import Meter
from gateway.api.delivery import add_warnings
from gateway.api.endpoint import Visit
from gateway.providers.catalog import Model, Route
from gateway.providers.embedding import embed_at
from gateway.providers.retries import Tries
from gateway.store.tables import Owner
from translators.errors import Failure
from translators.events import Usage
from translators.items import Json
from translators.surfaces.ask import read_user
from translators.surfaces.embeddings import Embeddings


async def embed(visit: Visit) -> Json:
    services, body = visit.services, await visit.json()
    ask, owner = Embeddings(body), Owner(visit.key, visit.user() or read_user(body, "user") or "")
    model = services.catalog.resolve(ask.model, "embeddings")
    visit.access.check_model(model)
    meter = Meter(services.accounts, visit.access, visit.exchange.id)
    routes = meter.affordable(list(model.routes))
    visit.exchange.add_headers(await meter.enter())
    usage, label = Usage(), services.metrics.model_label(model.name, model.configured, False)
    try:
        vectors, usage = await _first_to_answer(visit, ask, model, routes, meter)
        label = services.metrics.model_label(model.name, model.configured, True)
    finally:
        services.metrics.count_usage(label, usage, meter.dollars)
        await meter.leave(owner, model.name if usage.input else label, usage, failed=not usage.input)
    reply = ask.reply(vectors, usage.input)
    reply["usage"] |= {"cost": usage.cost, **({"estimated": True} if usage.estimated else {})}
    return reply


async def _first_to_answer(
    visit: Visit, ask: Embeddings, model: Model, routes: list[Route], meter: Meter
) -> tuple[list[Any], Usage]:
    tries = Tries(routes, visit.services.config.retry, visit.services.metrics)
    while True:
        warnings = visit.warnings()
        try:
            vectors, usage = await embed_at(tries.route, ask, model.limits.request_timeout, warnings)
        except Failure as failure:
            await tries.after(failure)
        else:
            add_warnings(visit.exchange, warnings)
            return vectors, meter.priced(tries.route, usage)
