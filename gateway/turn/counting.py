"""Count a prompt's tokens without running it."""

from contextlib import AsyncExitStack, suppress
from dataclasses import replace

from gateway.admission.failover import Failover
from gateway.admission.plan import Plan
from gateway.providers.attempt import Attempt
from gateway.providers.catalog import Route
from gateway.turn.reclaim import TokenEstimator
from gateway.turn.tools.toolbox import Toolbox
from translators.errors import Failure, ProviderFailure, Unsupported
from translators.items import Json, Media, Reasoning
from translators.surfaces.surface import Surface
from translators.transcript.rounds import request_size
from translators.wires.wire import Lookup


async def count_input(plan: Plan, surface: Surface, toolbox: Toolbox, failover: Failover) -> Json:
    """The provider's count of the first step. Where it can't count, an estimate that says so."""
    async with AsyncExitStack() as stack:
        request = await toolbox.open(stack)
    fetched: dict[str, Media] = {}
    refused = plan.process.refused_signatures
    repaired: set[str] = set()

    async def send(attempt: Attempt) -> Json:
        route, fetcher = attempt.route, plan.snapshot.fetcher
        if count := route.wire.count_tokens:
            kept = replace(request, items=refused.without(route.name, request.items))
            prompt = await fetcher.prepare(kept, route.target, False, attempt.warnings, fetched)
            lookup = count(prompt)
            with suppress(Unsupported), failover.sending(attempt):
                return surface.count_reply(
                    await _look_up(route, lookup, plan.limits_at(route).request_timeout)
                )
        estimate = round(TokenEstimator().estimate(request_size(request)))
        return surface.count_reply(estimate) | {"estimated": True}

    def repair(attempt: Attempt, failure: Failure) -> str:
        """Leave out the client's thinking once for each target that refuses it, as a turn would."""
        target = attempt.route.name
        if attempt.result != "signature" or not request.source or target in repaired:
            return ""
        repaired.add(target)
        thinking = [item for item in request.items if isinstance(item, Reasoning)]
        refused.add(target, [replace(item, unsigned=True) for item in thinking])
        return "signature"

    return await failover.run(1, send, repair, may_probe=False)


async def _look_up(route: Route, lookup: Lookup, timeout: float | None) -> int:
    try:
        return int(await route.provider.look_up(lookup, timeout))
    except ProviderFailure as failure:
        # A compatible server often lacks the route, which is not the same as lacking the model.
        if failure.status in (404, 405) and "model" not in failure.message.lower():
            raise Unsupported("model", f"{route.name} can't count tokens.") from None
        raise
