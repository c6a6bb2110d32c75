"""The models that providers say they have, cached."""

import asyncio
import logging
from collections.abc import Container

from gateway.providers.catalog import Catalog
from translators.errors import Failure

log = logging.getLogger("turngate")
_TTL = 300  # A provider's list is cached for this many seconds.
_TTL_AFTER_FAILURE = 30
_TIMEOUT = 3


class Listing:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._lists: dict[str, dict[str, int | None]] = {}
        self._due: dict[str, float] = {}
        self._lock = asyncio.Lock()

    def inherit(self, previous: "Listing", providers: Container[str]) -> None:
        """Keep these providers' lists. The copies are for the event loop, which may be adding to them."""
        self._due = {name: due for name, due in previous._due.copy().items() if name in providers}
        self._lists = {name: models for name, models in previous._lists.copy().items() if name in providers}

    async def models(self) -> dict[str, int | None]:
        """Context windows by provider/model. A provider that is down keeps its last list."""
        async with self._lock:
            now = asyncio.get_running_loop().time()
            due = (name for name in self._catalog.providers if self._due.get(name, 0) <= now)
            await asyncio.gather(*(self._refresh(name, now) for name in due))
        return {
            f"{name}/{model}": size for name, models in self._lists.items() for model, size in models.items()
        }

    async def _refresh(self, name: str, now: float) -> None:
        route = self._catalog.route(f"{name}/-")
        endpoint = route.provider.endpoint
        if not (route.wire.list_models and endpoint.facts.get("listed", True)) or endpoint.preset == "demo":
            return
        try:
            self._lists[name] = await route.provider.look_up(route.wire.list_models(route.target), _TIMEOUT)
            self._due[name] = now + _TTL
        except Failure as failure:
            log.warning("no list of models: %s", failure.message)
            self._due[name] = now + _TTL_AFTER_FAILURE
