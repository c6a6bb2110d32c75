"""`/v1/embeddings`: no turn, but the same names, grants and retries."""

from gateway.api.delivery import add_warnings
from gateway.api.endpoint import Visit
from gateway.providers.embedding import embed_at
from gateway.providers.retries import Tries
from translators.errors import Failure
from translators.items import Json
from translators.surfaces.embeddings import Embeddings


async def embed(visit: Visit) -> Json:
    services, ask = visit.services, Embeddings(await visit.json())
    model = services.catalog.resolve(ask.model, "embeddings")
    visit.access.check_model(model)
    tries = Tries(model.routes, services.config.retry, services.metrics)
    while True:
        warnings = visit.warnings()
        try:
            vectors, usage = await embed_at(tries.route, ask, model.limits.request_timeout, warnings)
            break
        except Failure as failure:
            await tries.after(failure)
    services.metrics.count_tokens(services.metrics.model_label(model.name, model.configured, True), usage)
    add_warnings(visit.exchange, warnings)
    reply = ask.reply(vectors, usage.input)
    if usage.estimated:
        reply["usage"]["estimated"] = True
    return reply
