"""Decide whether a request may use the cache, and which other requests are the same as it."""

from dataclasses import replace
from hashlib import sha256

import orjson

from gateway.admission.plan import Plan
from translators.items import Anchor, Item, Media, Message, Request, Result
from translators.transcript.packing import pack

_FORMAT = 1  # Raise this when an entry's layout changes, since two versions can share a Redis.


def fingerprint(plan: Plan, request: Request) -> bytes | None:
    """A hash of all that can change the answer to a step's request. It has none if it can't be cached."""
    client, config = plan.request, plan.snapshot.config
    if client.store is False or "no-store" in client.cache_control or _reaches_outside(plan, request):
        return None
    parts = [
        _FORMAT,
        plan.access.name,
        client.user,
        client.surface,
        client.model,
        client.fallbacks,
        [model.alias and model.alias.model_dump(mode="json") for model in (plan.model, *plan.fallbacks)],
        _targets(plan),
        [grants.guards for grants in plan.access.all_grants],
        config.unsupported,
        _history(request),
        _settings(request),
    ]
    try:
        return sha256(orjson.dumps(parts, default=_plain)).digest()
    except orjson.JSONEncodeError:  # It is nested too deeply, for example.
        return None


def _reaches_outside(plan: Plan, request: Request) -> bool:
    """Whether the answer can depend on something that the request only points to."""
    client = plan.request
    if request.web_search is not None or request.hosted_tools or client.provider_servers or client.stored_ids:
        return True
    if any(tool.kind == "native" for tool in request.tools):  # Messages declares its hosted tools this way.
        return True
    parts = (part for item in request.items if isinstance(item, Message | Result) for part in item.parts)
    return any(isinstance(part, Media) and not part.data for part in parts)


def _targets(plan: Plan) -> object:
    """The plan's own order follows load and affinity, so it differs between equal requests."""
    routes = sorted(plan.routes + plan.overflow_routes, key=lambda route: route.name)
    return [(route.provider.account, route.target) for route in routes]


def _history(request: Request) -> object:
    """Anchors and receipts only save work, and the model sees neither."""
    items: list[Item] = [replace(item, receipts=()) for item in request.items if not isinstance(item, Anchor)]
    return pack(items), [item.unsigned for item in items]


def _settings(request: Request) -> object:
    """Every field counts, so a new one can't be forgotten. Only the top level's order is ignored."""
    source = request.source.block if request.source else {}
    return (
        replace(request, items=[], source=None, params={}, extra={}),
        sorted(request.params.items()),
        sorted(request.extra.items()),
        sorted((name, value) for name, value in source.items() if name != "stream"),
    )


def _plain(value: object) -> object:
    if isinstance(value, set | frozenset):
        return sorted(value)
    raise TypeError
