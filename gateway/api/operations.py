"""Routes for load balancers and Prometheus."""

import asyncio

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from gateway.api.endpoint import Visit
from gateway.turn.services import shutting_down
from translators.items import Json


async def health(visit: Visit) -> Json:
    return {"status": "ok"}


async def readiness(visit: Visit) -> Json:
    """No outage turns it red: every replica would go red together, and take what still works with it."""
    if visit.services.draining:
        raise shutting_down()
    return {"status": "ok"}


async def metrics(visit: Visit) -> None:
    text = await asyncio.to_thread(visit.services.metrics.render)
    await visit.exchange.respond(text, CONTENT_TYPE_PLAIN_0_0_4.encode())
