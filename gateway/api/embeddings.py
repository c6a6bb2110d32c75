"""`/v1/embeddings`."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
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
from translators.fit.embeddings import check_inputs, fit_fields, fit_vectors, split_inputs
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


def lookups(request: EmbeddingsRequest, route: Route, warnings: Warnings) -> list[tuple[list[Any], Lookup]]:
    """The calls that a request takes, each with its inputs."""
    if (embed := route.wire.embed) is None:
        wire = route.target.profile.wire
        raise Unsupported("model", f"{route.name} makes no embeddings: the {wire} wire has none.")
    extra = fit_fields(without_tags(request.extra), route.target, warnings)
    check_inputs(request.inputs, route.target, warnings)
    return [
        (inputs, embed(route.target, EmbeddingBatch(inputs, request.dimensions, extra)))
        for inputs in split_inputs(request.inputs, route.wire.embed_batch, route.target)
    ]


async def _embed(request: EmbeddingsRequest, timeout: float | None, failover: Failover) -> Json:
    # A retry leaves out the batches that its target has answered. Two models' vectors are never mixed.
    answered: dict[str, dict[int, list[Any]]] = defaultdict(dict)

    async def send(attempt: Attempt) -> list[Any]:
        route, done = attempt.route, answered[attempt.route.name]
        with failover.sending(attempt):
            calls = lookups(request, route, attempt.warnings)

            async def send_batch(index: int) -> None:
                done[index] = await _look_up(*calls[index], timeout, attempt, failover)

            left = deque(index for index in range(len(calls)) if index not in done)
            await _run_all(send_batch, left, route.target.profile.embed_parallel)
            vectors = [vector for index in sorted(done) for vector in done[index]]
            return fit_vectors(vectors, request.dimensions, route.target, attempt.warnings)

    return request.reply(await failover.run(1, send), failover.usage)


async def _run_all(send: Callable[[int], Awaitable[None]], left: deque[int], at_once: int) -> None:
    """After a failure no batch is begun, but those under way are finished, since they will be billed."""

    async def work() -> None:
        try:
            while left:
                await send(left.popleft())
        finally:
            left.clear()

    if (workers := min(at_once, len(left))) <= 1:
        return await work()
    for result in await asyncio.gather(*(work() for _ in range(workers)), return_exceptions=True):
        if result is not None:
            raise result


async def _look_up(
    inputs: list[Any], lookup: Lookup, timeout: float | None, attempt: Attempt, failover: Failover
) -> list[Any]:
    provider = attempt.route.provider
    try:
        found, tokens = await provider.look_up(lookup, timeout)
    except asyncio.CancelledError:
        failover.charge(attempt, estimate(inputs))  # The provider will probably bill the batch anyway.
        raise
    if len(found) != len(inputs) or not all(map(_is_vector, found)):
        failure = ProviderFailure("not_the_wire", "it did not give one vector for each input")
        raise provider.tag_failure(failure)
    failover.charge(attempt, Usage(tokens) if tokens else estimate(inputs))
    return list(found)


def _is_vector(value: Any) -> bool:
    # llama.cpp writes null for a number that overflowed.
    return isinstance(value, list) and bool(value) and {*map(type, value)} <= {float, int}


def estimate(inputs: list[Any]) -> Usage:
    return Usage(
        sum(len(each) // 4 + 1 if isinstance(each, str) else len(each) for each in inputs), estimated=True
    )
