"""`/v1/embeddings`."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from gateway.admission.failover import Failover
from gateway.admission.plan import Plan
from gateway.api.delivery import run_billable
from gateway.api.endpoint import RequestContext
from gateway.api.guarding import guard_embeddings
from gateway.providers.attempt import Attempt
from gateway.providers.catalog import Route
from translators.errors import ProviderFailure, Unsupported, Warnings
from translators.events import Usage
from translators.fit.embeddings import check_inputs, fit_vectors, next_batch
from translators.fit.settings import fit_extra
from translators.items import Json
from translators.surfaces.common import read_user
from translators.surfaces.embeddings import EmbeddingsRequest
from translators.surfaces.request import ClientRequest
from translators.surfaces.tags import without_tags
from translators.wires.wire import EmbeddingBatch, Lookup

KIND = "embeddings"


async def create(context: RequestContext) -> Json | None:
    request, plan = await read(context, await context.json())
    plan.meter.expect(plan.routes, lambda _: estimate(request.inputs))
    work = partial(_embed, request, plan.limits.request_timeout)
    return await run_billable(context.exchange, plan, work, KIND)


async def read(context: RequestContext, body: Json) -> tuple[EmbeddingsRequest, Plan]:
    await guard_embeddings(context, body)
    request, user = EmbeddingsRequest(body), context.user() or read_user(body, "user")
    return request, context.plan(ClientRequest(KIND, request.model, body, context.warnings(), user=user))


def lookups(
    request: EmbeddingsRequest, done: int, route: Route, warnings: Warnings
) -> Iterator[tuple[list[Any], Lookup]]:
    """The calls for all but the first `done` inputs, each with the inputs that it takes."""
    if route.wire.embed is None:
        wire = route.target.profile.wire
        raise Unsupported("model", f"{route.name} makes no embeddings: the {wire} wire has none.")
    extra = fit_extra(without_tags(request.extra), route.target, warnings)
    check_inputs(request.inputs, route.target, warnings)
    while inputs := next_batch(request.inputs[done:], route.wire.embed_batch, route.target):
        yield inputs, route.wire.embed(route.target, EmbeddingBatch(inputs, request.dimensions, extra))
        done += len(inputs)


async def _embed(request: EmbeddingsRequest, timeout: float | None, failover: Failover) -> Json:
    # A retry continues after the batches that its target has answered. Two models' vectors are never mixed.
    answered: dict[str, list[Any]] = defaultdict(list)

    async def send(attempt: Attempt) -> list[Any]:
        route, vectors = attempt.route, answered[attempt.route.name]
        with failover.sending(attempt):
            for inputs, lookup in lookups(request, len(vectors), route, attempt.warnings):
                try:
                    found, tokens = await route.provider.look_up(lookup, timeout)
                except asyncio.CancelledError:
                    failover.charge(attempt, estimate(inputs))  # The provider will probably bill it anyway.
                    raise
                if len(found) != len(inputs) or not all(map(_is_vector, found)):
                    failure = ProviderFailure("not_the_wire", "it did not give one vector for each input")
                    raise route.provider.tag_failure(failure)
                vectors += found
                failover.charge(attempt, Usage(tokens) if tokens else estimate(inputs))
            return fit_vectors(vectors, request.dimensions, route.target, attempt.warnings)

    return request.reply(await failover.run(1, send), failover.usage)


def _is_vector(value: Any) -> bool:
    # llama.cpp writes null for a number that overflowed.
    return isinstance(value, list) and bool(value) and {*map(type, value)} <= {float, int}


def estimate(inputs: list[Any]) -> Usage:
    return Usage(
        sum(len(each) // 4 + 1 if isinstance(each, str) else len(each) for each in inputs), estimated=True
    )
