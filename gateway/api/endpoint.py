"""Bind a handler to a route. Authentication belongs to the matched route, and is on unless it opts out."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from starlette.types import Receive, Scope, Send

from gateway.accounts.access import Access
from gateway.admission.admission import internal_error
from gateway.admission.plan import Plan, make_plan
from gateway.admission.refusal import Refusal
from gateway.api.exchange import Exchange
from gateway.runtime.process import Process
from gateway.runtime.snapshot import Snapshot
from gateway.state.history import valid_id
from gateway.store.allowance import Allowance
from gateway.store.database import Database
from gateway.store.seal import KeyedSeal
from translators.errors import Failure, Warnings
from translators.items import Json
from translators.surfaces.common import named_user, read_user
from translators.surfaces.request import ClientRequest
from translators.surfaces.responses.listing import page
from translators.surfaces.tags import read_tags

_UNIDENTIFIED = Access()


@dataclass(slots=True)
class RequestContext:
    """A request that has matched a route, with its caller and the one snapshot that serves it."""

    exchange: Exchange
    process: Process
    snapshot: Snapshot
    access: Access = _UNIDENTIFIED
    kind: str = ""  # Only a billable request has one. It is the `surface` of its record.
    body: Json = field(default_factory=dict)
    request: ClientRequest | None = None  # This takes the body's place once that has been parsed.

    async def json(self, optional: bool = False) -> Json:
        self.body = await self.exchange.json(self.snapshot.config.max_body, optional)
        return self.body

    def allowance(self, body: Json) -> Allowance:
        return Allowance(self.snapshot.config.max_body, body)

    def plan(self, request: ClientRequest, last_target: str = "") -> Plan:
        exchange, self.request, self.body = self.exchange, request, {}
        request.session = exchange.session()
        request.tags = read_tags(request.body, exchange.tag_headers(), request.warnings)
        return make_plan(
            self.process, self.snapshot, self.access, request, exchange.id, exchange.received, last_target
        )

    def report_refusal(self, failure: Failure) -> None:
        """Every transport calls this with the failure that ends a request."""
        if not self.kind or self.exchange.admitted or failure.status == 499:  # A 499's client has left.
            return
        Refusal(
            failure=failure,
            access=None if self.access is _UNIDENTIFIED else self.access,
            request=self.request or self._readable_part(),
            kind=self.kind,
            request_id=self.exchange.id,
            received=self.exchange.received,
        ).report(self.process, self.snapshot)

    def _readable_part(self) -> ClientRequest:
        """Whose a request is that could not be parsed. Its record must be erased with that end user."""
        body, model = self.body, self.body.get("model")
        request = ClientRequest(self.kind, model if isinstance(model, str) else "", body, Warnings())
        request.stream, request.session = body.get("stream") is True, self.exchange.session()
        with suppress(Failure):
            request.user = self.user() or named_user(body)
        with suppress(Failure):
            tagged = {} if self.snapshot.config.guards else body  # Its guards may not have read the body.
            request.tags = read_tags(tagged, self.exchange.tag_headers(), request.warnings)
        return request

    @property
    def key(self) -> str:
        """The name under which its rows are stored."""
        return self.access.name or ""

    @property
    def database(self) -> Database:
        return self.process.database

    def user(self) -> str | None:
        """The end user, if the key takes it from a header."""
        header = self.access.grants and self.access.grants.user_header
        return read_user({header: self.exchange.header(header)}, header) if header else None

    def id(self, name: str) -> str:
        return valid_id(self.exchange.path(name))

    def warnings(self) -> Warnings:
        return Warnings(reject=self.snapshot.config.unsupported == "reject")

    async def seal(self) -> KeyedSeal:
        secrets = [secret.get_secret_value() for secret in self.snapshot.config.seal_keys]
        return await self.process.keyring.seal(secrets, self.access.name)

    def page(self, items: list[Json]) -> Json:
        return page(items, *map(self.exchange.query, ("order", "after", "limit")))


Handler = Callable[[RequestContext], Awaitable[Json | None]]  # It returns None if it has replied itself.
Guard = Callable[[RequestContext], Awaitable[Access]]


@dataclass(frozen=True, slots=True)
class Endpoint:
    process: Process
    handler: Handler
    guard: Guard | None
    kind: str = ""  # A billable route has one, and its refusals are recorded under it.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        context = RequestContext(scope["exchange"], self.process, self.process.snapshot, kind=self.kind)
        context.exchange.send_timeout = context.snapshot.config.turn.send_timeout
        try:
            if self.guard:
                context.access = await self.guard(context)
            body = await self.handler(context)
        except Exception as error:
            context.report_refusal(error if isinstance(error, Failure) else internal_error())
            raise
        if body is not None:
            await context.exchange.respond_json(body)
