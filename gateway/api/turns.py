"""The routes of every surface: run a turn, or only count its prompt."""

from dataclasses import replace
from functools import partial

from gateway.admission.admission import TOKEN_COUNT
from gateway.admission.plan import Plan
from gateway.api.background import BackgroundTurn
from gateway.api.delivery import Delivery, run_billable
from gateway.api.endpoint import RequestContext
from gateway.api.guarding import guard_request
from gateway.api.inlining import inline_files
from gateway.api.stored import follow
from gateway.guards.guards import Guards
from gateway.state.history import StoredHistory
from gateway.state.policy import choose_policy
from gateway.state.settled import settled_history
from gateway.store.seal import NO_SEAL, KeyedSeal
from gateway.turn.counting import count_input
from gateway.turn.tools.toolbox import Toolbox
from gateway.turn.turn import Turn
from translators.errors import Invalid
from translators.items import Json
from translators.surfaces.cache_control import read_cache_control
from translators.surfaces.request import ClientRequest
from translators.surfaces.surface import Surface


async def run_turn(surface: Surface, context: RequestContext) -> Json | None:
    plan, history, seal = await read_turn(surface, context, await context.json())
    if surface.required_limit:
        _require_limit(plan, surface.required_limit)
    turn, exchange = Turn(plan, surface, history, seal), context.exchange
    exchange.admit(await turn.begin())
    if not plan.request.background:
        await Delivery(exchange, turn).run()
        return None
    context.process.spawn(BackgroundTurn(turn).run(exchange.headers))
    return await follow(context, turn.reply.id, -1) if plan.request.stream else turn.reply.opening()


def _require_limit(plan: Plan, name: str) -> None:
    defaults = plan.model.defaults
    if plan.request.body.get(name) is None and not (defaults and defaults.max_tokens):
        raise Invalid(name, "is required", "missing_required_parameter")


async def count_tokens(surface: Surface, context: RequestContext) -> Json | None:
    plan, history, _ = await read_turn(surface, context, await context.json())
    toolbox = Toolbox(plan, choose_policy(plan, surface, history))
    return await run_billable(
        context.exchange, plan, partial(count_input, plan, surface, toolbox), TOKEN_COUNT
    )


async def read_turn(
    surface: Surface, context: RequestContext, body: Json
) -> tuple[Plan, StoredHistory, KeyedSeal]:
    named = surface.find_history(body)
    # The seal's secret may be in the store, which a plain chat request must not wait for.
    seal = await context.seal() if named or surface.carries_rounds else NO_SEAL
    if named:
        history = await settled_history(named, context.key, context.process, partial(context.allowance, body))
    else:
        history = StoredHistory()
    await inline_files(context, body, history.size)
    guards, guarded = await guard_request(context, body, history, seal)
    request = surface.parse(body, context.warnings(), seal, guarded if named else None)
    return plan_request(surface, context, request, history, guards), history, seal


def plan_request(
    surface: Surface,
    context: RequestContext,
    request: ClientRequest,
    history: StoredHistory,
    guards: Guards | None,
) -> Plan:
    """Add what the headers say to a parsed request, and plan it."""
    request.user = context.user() or request.user or history.user
    if surface.read_headers:
        surface.read_headers(request, context.exchange.list_header)
    plan = context.plan(request, history.target)
    if plan.cache:
        read_cache_control(request, context.exchange.list_header("cache-control"))
    return replace(plan, guards=guards) if guards else plan
