"""Translate a line for a provider's own batch, if one model call is all that it needs."""

import logging
from dataclasses import dataclass, replace

from gateway.accounts.batches import BatchPrices
from gateway.accounts.budgets import caps_end_users
from gateway.accounts.meter import estimate_step
from gateway.admission.plan import Plan
from gateway.api import embeddings
from gateway.api.batches.line import LineRequest
from gateway.api.guarding import guard_names
from gateway.api.turns import read_turn
from gateway.providers.batches import has_batch_api
from gateway.providers.catalog import Route
from gateway.providers.provider import encode_body
from gateway.turn.preview import first_prompt
from translators.errors import Failure, Unsupported
from translators.events import Usage
from translators.surfaces.surface import Surface
from translators.wires.wire import WireRequest

log = logging.getLogger("turngate")


@dataclass(frozen=True, slots=True)
class Translated:
    route: Route
    outgoing: WireRequest  # Its body has moved to `body`, where it takes far less memory.
    body: bytes
    dollars: float


async def translate(request: LineRequest) -> Translated | None:
    """Returns None for a line that must run as a turn. Raises what the line would be refused with."""
    if guard_names(request, await request.json()):
        return None
    try:
        found = await (_turn(request, request.surface) if request.surface else _embeddings(request))
    except Unsupported:  # Another of the alias's targets may take it.
        return None
    except Failure:
        raise
    except Exception:  # This must not stop the batch. If the turn meets it too, the line fails alone.
        log.exception("request %s could not be translated for a batch", request.exchange.id)
        return None
    if found is None:
        return None
    route, outgoing, estimate = found
    pricer = BatchPrices(request.snapshot.prices).of(route)
    body = encode_body(outgoing) or b""
    return Translated(
        route, replace(outgoing, body=None), body, (pricer(estimate) if pricer else None) or 0.0
    )


async def _turn(request: LineRequest, surface: Surface) -> tuple[Route, WireRequest, Usage] | None:
    plan, history, seal = await read_turn(surface, request, request.body)
    asked, route = plan.request, plan.routes[0]
    has_tools = asked.servers or plan.model.tools or asked.for_model.hosted_tools
    searches = asked.for_model.web_search is not None
    has_state = history.previous_id or history.conversation or asked.approvals
    may_compact = asked.compact or asked.compact_threshold is not None
    if has_tools or searches or has_state or may_compact or asked.choices > 1 or not _may_submit(plan, False):
        return None
    asked.provider_stream = False
    outgoing = route.wire.encode(await first_prompt(plan, surface, seal))
    return route, outgoing, estimate_step(asked.for_model, route)


async def _embeddings(request: LineRequest) -> tuple[Route, WireRequest, Usage] | None:
    asked, plan = await embeddings.read(request, request.body)
    route = plan.routes[0]
    if not _may_submit(plan, True):
        return None
    inputs, lookup = embeddings.lookups(asked, route, plan.request.warnings)[0]
    return (route, lookup.request, embeddings.estimate(inputs)) if len(inputs) == len(asked.inputs) else None


def _may_submit(plan: Plan, embeds: bool) -> bool:
    """A batch holds its key's and its team's budgets, but not one for each of its end users."""
    grants = plan.access.grants
    own_budget = plan.request.user and grants and not grants.single_user and caps_end_users(plan.access)
    return has_batch_api(plan.routes[0].provider, embeds) and not own_budget
