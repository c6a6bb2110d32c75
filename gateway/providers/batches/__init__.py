"""Providers' own batch APIs. Each module here is named by a preset's `batches`, and loads at first use."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from gateway.providers.pool import Pool
from gateway.providers.provider import Provider
from translators.errors import ProviderFailure
from translators.wires.errors import provider_error

if TYPE_CHECKING:
    from gateway.providers.batches.api import BatchApi

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Submission:
    name: str
    model: str
    path: str  # This is where each request would go if it were sent alone.
    headers: dict[str, str]
    requests: dict[str, bytes]  # Each body is filed under an id that starts with `name`.


@dataclass(frozen=True, slots=True)
class Answer:
    """What a request would have got if it had been sent alone. One that was never run has no answer."""

    id: str
    status: int
    body: Any


class Undecided(Exception):
    """It can't be told yet whether the provider has a batch."""


def read_error(provider: Provider, status: int, body: bytes) -> ProviderFailure:
    return provider.tag_failure(provider_error(json.loads(body), status))


def has_batch_api(provider: Provider, embeddings: bool = False) -> bool:
    """A preset that is given another wire is some other server, such as the vendor's compatible one."""
    endpoint = provider.endpoint
    facts = endpoint.facts.get("batches")
    serves = facts and endpoint.wire in facts["wires"] and (facts.get("embeddings") or not embeddings)
    return bool(serves) and endpoint.config.batches


async def call(provider: Provider, pool: Pool, work: Callable[["BatchApi"], T]) -> T:
    """Use the provider's batch API in a thread, since the SDKs are slow to import and to build a request."""

    def run() -> T:
        module = import_module(f"{__name__}.{provider.endpoint.facts['batches']['api']}")
        api: BatchApi = module.Api(provider, pool)
        with api.failures(), api.http:
            return work(api)

    try:
        return await asyncio.to_thread(run)
    except ProviderFailure as failure:
        raise provider.tag_failure(failure) from None
