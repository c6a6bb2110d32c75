"""One route of the admin API, with all that its documentation needs."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import StrEnum
from urllib.parse import parse_qs

from pydantic import BaseModel

from gateway.accounts.admin.inputs import parse
from gateway.api.endpoint import RequestContext
from translators.errors import Invalid
from translators.items import Json


class Role(StrEnum):
    KEY = "any key"
    ADMIN = "a key with `admin` or `manage`"
    MANAGE = "a key with `manage`"


@dataclass(frozen=True, slots=True)
class Operation:
    method: str
    path: str
    summary: str
    handler: Callable[..., Awaitable[Json | None]]  # It takes the context, and the query if there is one.
    reply: type[BaseModel]
    query: type[BaseModel] | None = None
    body: type[BaseModel] | None = None

    @property
    def role(self) -> Role:
        """It follows from the route, so that no new write can be left open by mistake."""
        if self.method != "GET":
            return Role.MANAGE
        return Role.ADMIN if self.path.startswith("/admin/") else Role.KEY

    async def serve(self, context: RequestContext) -> Json | None:
        context.exchange.add_headers({"cache-control": "no-store", "x-content-type-options": "nosniff"})
        if self.query is None:
            return await self.handler(context)
        return await self.handler(context, parse(self.query, _parameters(context, self.query)))


def _parameters(context: RequestContext, query: type[BaseModel]) -> Json:
    """Only a list may be repeated. Taking one of two filters would give a wrong answer in silence."""
    given = parse_qs(context.exchange.scope["query_string"].decode("latin-1"), keep_blank_values=True)
    lists = [name for name, field in query.model_fields.items() if isinstance(field.default, list)]
    for name, values in given.items():
        if len(values) > 1 and name not in lists:
            raise Invalid(name[:100], "must be given only once")
    return {name: ",".join(values) for name, values in given.items()}
