"""Bind a handler to a route. Authentication belongs to the matched route, and is on unless it opts out."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from starlette.types import Receive, Scope, Send

from gateway.accounts.access import Access
from gateway.api.exchange import Exchange
from gateway.store.seal import KeyedSeal
from gateway.turn.earlier import valid_id
from gateway.turn.services import Services
from translators.errors import Warnings
from translators.items import Json
from translators.surfaces.ask import read_user
from translators.surfaces.responses.listing import page


@dataclass(slots=True)
class Visit:
    """A request whose caller is known."""

    exchange: Exchange
    access: Access
    services: Services

    async def json(self, optional: bool = False) -> Json:
        return await self.exchange.json(self.services.config.max_body, optional)

    @property
    def key(self) -> str:
        """The name under which its rows are stored."""
        return self.access.name or ""

    def user(self) -> str | None:
        """The end user, if the key takes it from a header."""
        header = self.access.grants and self.access.grants.user_header
        return read_user({header: self.exchange.header(header)}, header) if header else None

    def id(self, name: str) -> str:
        return valid_id(self.exchange.path(name))

    def warnings(self) -> Warnings:
        return Warnings(reject=self.services.config.unsupported == "reject")

    async def seal(self) -> KeyedSeal:
        return await self.services.keyring.seal(self.access.name)

    def page(self, items: list[Json]) -> Json:
        return page(items, *map(self.exchange.query, ("order", "after", "limit")))


Handler = Callable[[Visit], Awaitable[Json | None]]  # returns its JSON reply, or None if it has replied
Guard = Callable[[Exchange], Awaitable[Access]]


class Endpoint:
    def __init__(self, handler: Handler, services: Services, guard: Guard | None) -> None:
        self._handler = handler
        self._services = services
        self._guard = guard

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange: Exchange = scope["exchange"]
        access = await self._guard(exchange) if self._guard else Access()
        if (body := await self._handler(Visit(exchange, access, self._services))) is not None:
            await exchange.respond_json(body)
