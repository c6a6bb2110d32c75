"""The handler of every relayed route."""

import asyncio
from contextlib import closing
from dataclasses import replace
from functools import partial

import orjson

from gateway.accounts.budgets import has_budget
from gateway.admission.failover import Failover
from gateway.admission.plan import Plan
from gateway.api.delivery import run_billable
from gateway.api.endpoint import RequestContext
from gateway.api.exchange import Exchange
from gateway.api.guarding import guard_request
from gateway.api.relayed.delivery import RelayDelivery
from gateway.api.relayed.form import Form
from gateway.api.uploads import read_form
from gateway.guards.guards import Guards
from gateway.providers.attempt import Attempt
from gateway.providers.catalog import Route
from gateway.providers.relay import run_relay
from gateway.state.history import StoredHistory
from gateway.store.seal import KeyedSeal
from translators.errors import Failure, ProviderFailure, Unsupported, Warnings
from translators.items import Json
from translators.relayed.reply import ReplyReader, Whole, not_the_route, rewrite_reply
from translators.relayed.request import RelayedRequest
from translators.relayed.routes import RelayedRoute
from translators.relayed.usage import MediaUsage


async def serve(route: RelayedRoute, context: RequestContext) -> None:
    is_form = context.exchange.header("content-type").lower().startswith("multipart/")
    if route.needs_file or (route.files and is_form):
        async with read_form(context) as parts:
            with closing(Form(route, parts)) as form:
                context.body = form.body
                await _serve(route, context, form.body, form)
    else:
        await _serve(route, context, await context.json(), None)


async def _serve(route: RelayedRoute, context: RequestContext, body: Json, form: Form | None) -> None:
    warnings = context.warnings()
    if body.get("model") is None and route.default_model:
        body["model"] = route.default_model
        warnings.note(f"model: none was given; {route.default_model} was used")
    guards, _ = await guard_request(context, body, StoredHistory(), KeyedSeal([], None))
    request = RelayedRequest(route, body, form.size if form else 0, warnings)
    request.client.user = context.user() or request.client.user
    if guards:
        request.check_guardable(guards.reads_input, guards.holds_output)
    plan = context.plan(request.client)
    plan.meter.expect(plan.routes, lambda _: request.estimate)
    await _Relay(
        context.exchange, plan, request, form, guards if guards and guards.holds_output else None
    ).run()


class _Relay:
    def __init__(
        self,
        exchange: Exchange,
        plan: Plan,
        request: RelayedRequest,
        form: Form | None,
        guards: Guards | None,
    ) -> None:
        self._exchange = exchange
        self._plan = plan
        self._request = request
        self._form = form
        self._output_guards = guards
        self._delivery = RelayDelivery(exchange, plan)

    async def run(self) -> None:
        try:
            result = await run_billable(self._exchange, self._plan, self._work, self._request.route.kind)
        except Failure as failure:
            if not self._exchange.started:
                raise
            await self._delivery.break_off(failure.detached())
        else:
            assert result is not None
            await self._delivery.end(*result)

    async def _work(self, failover: Failover) -> tuple[Whole | bytes, str]:
        guards, client = self._output_guards, self._request.client
        heartbeats = asyncio.create_task(self._delivery.send_heartbeats()) if client.stream else None
        try:
            reply, stream_type = await failover.run(1, partial(self._send, failover))
            if guards and not isinstance(reply, bytes):
                reply = await guards.rewritten(partial(rewrite_reply, reply, warnings=client.warnings))
            return reply, stream_type
        except ProviderFailure as failure:
            if guards:
                await guards.failure(failure)
            raise
        finally:
            if heartbeats:
                heartbeats.cancel()
            for attempt in failover.attempts if guards else ():
                attempt.message = None  # It may quote the model, and only the last error was guarded.

    async def _send(self, failover: Failover, attempt: Attempt) -> tuple[Whole | bytes, str]:
        request, route, reader = self._request, attempt.route, ReplyReader(self._request)
        self._check_target(route)
        body = request.fit(route.target, attempt.warnings)
        content = await self._form.encode(body) if self._form else (orjson.dumps(body), {})
        limits, streams = self._plan.limits_at(route), request.client.stream or request.route.speaks
        forward = partial(self._forward, attempt, reader)
        try:
            with failover.sending(attempt):
                reply = await run_relay(attempt, request.route, content, reader, limits, streams, forward)
                if isinstance(reply, bytes):
                    self._check_stream(reader)
                return reply, reader.stream_type
        except ProviderFailure as failure:
            raise route.provider.tag_failure(failure) from None
        finally:
            # A provider will probably bill for work that it began, though nobody waited for the end.
            if attempt.first_output or attempt.result == "cancelled":
                failover.charge(attempt, self._chargeable(route, reader.usage(), attempt.warnings))

    async def _forward(self, attempt: Attempt, reader: ReplyReader, piece: bytes) -> None:
        self._check_stream(reader)
        if not attempt.sent:
            attempt.sent = True
            self._delivery.adopt(attempt.warnings)
        await self._delivery.write(piece, reader.stream_type)

    def _check_stream(self, reader: ReplyReader) -> None:
        """Text that a provider streams unasked must not get past a guard."""
        if self._output_guards and self._request.route.writes_text:
            raise not_the_route()
        self._delivery.check(reader.stream_type)

    def _check_target(self, route: Route) -> None:
        relayed, request = self._request.route, self._request
        if not route.wire.relays:
            why = f"the {route.target.profile.wire} wire has no such route"
            raise Unsupported("model", f"{route.name} does not serve /v1{relayed.path}: {why}.")
        if relayed.usage_needs and self._escapes_budget(route, request.known_usage()):
            name, values = relayed.usage_needs
            if request.body.get(name) not in values:
                why = f"This key has a budget, and {route.name} would not say what the request cost."
                raise Unsupported(name, f"{why} Set '{name}' to '{values[-1]}'.")

    def _chargeable(self, route: Route, usage: MediaUsage, warnings: Warnings) -> MediaUsage:
        """A cost that is unknown stays so, unless it must count against a budget."""
        if not self._escapes_budget(route, usage):
            return usage
        warnings.note(
            f"usage: this key has a budget, and {route.name} gave no usage; an estimate was charged"
        )
        return replace(self._request.estimate)

    def _escapes_budget(self, route: Route, usage: MediaUsage) -> bool:
        if not (self._request.route.is_media and has_budget(self._plan.access)):
            return False
        pricer = self._plan.snapshot.media_prices.of(route)
        return pricer is None or pricer(usage) is None
