"""The two routes that run a turn, and the one that only counts its prompt."""

import time
from dataclasses import replace

from gateway.api.delivery import Delivery
from gateway.api.endpoint import Visit
from gateway.api.stored import follow
from gateway.store.seal import KeyedSeal
from gateway.turn import earlier
from gateway.turn.background import BackgroundTurn
from gateway.turn.counting import count_input
from gateway.turn.ending import Turn
from gateway.turn.plan import Plan, plan_turn
from translators.errors import Invalid
from translators.items import Json
from translators.surfaces.ask import Ask
from translators.surfaces.chat import request as chat_request
from translators.surfaces.chat.reply import ChatReply
from translators.surfaces.responses import request as responses_request
from translators.surfaces.responses.input import read_input
from translators.surfaces.responses.listing import as_items, from_transcript
from translators.surfaces.responses.reply import ResponsesReply


async def chat(visit: Visit) -> None:
    body, services = await visit.json(), visit.services
    ask = chat_request.parse(body, visit.warnings())
    before = await earlier.for_chat(body, visit.key, services.database)
    plan = _plan(visit, ask, before)
    items = await _join_conversation(visit, plan) if before.conversation else None
    reply = ChatReply(ask, f"chatcmpl-{plan.token}", int(time.time()))
    await Delivery(visit.exchange, Turn(plan, services, reply, items)).run()


async def _join_conversation(visit: Visit, plan: Plan) -> ResponsesReply:
    """Put the history between the request's system prompt and its new messages."""
    ask, before = plan.ask, plan.earlier
    if ask.store is False:
        raise Invalid("conversation_id", "stores the turn, so it can't go with 'store': false")
    seal = await visit.seal()
    system, new = ask.request.items[: ask.preamble], ask.request.items[ask.preamble :]
    history = read_input(ask, {}, "input", seal, before.items)
    if not (history or new):
        raise Invalid("messages", "must not be empty")
    stored_system = read_input(ask, {}, "input", seal, before.system)
    plan.new_input = from_transcript(new)
    plan.new_system = from_transcript(system) if system != stored_system else []
    ask.request.items = [*(system or stored_system), *history, *new]
    return ResponsesReply(replace(ask, body={}, stream=False), f"resp_{plan.token}", int(time.time()), seal)


async def responses(visit: Visit) -> Json | None:
    plan, seal = await _read_responses(visit)
    reply = ResponsesReply(plan.ask, f"resp_{plan.token}", int(time.time()), seal)
    turn = Turn(plan, visit.services, reply, reply)
    if not plan.background:
        await Delivery(visit.exchange, turn).run()
        return None
    visit.exchange.add_headers(await turn.begin(visit.exchange.headers))
    visit.services.spawn(BackgroundTurn(turn, reply, visit.services).run())
    return await follow(visit, reply.id, -1) if plan.ask.stream else reply.opening()


async def input_tokens(visit: Visit) -> Json:
    plan, _ = await _read_responses(visit)
    visit.exchange.add_headers(await plan.meter.enter())
    try:
        return {"object": "response.input_tokens", **await count_input(plan, visit.services)}
    finally:
        await plan.meter.release()


async def _read_responses(visit: Visit) -> tuple[Plan, KeyedSeal]:
    body, seal = await visit.json(), await visit.seal()
    before = await earlier.for_responses(body, visit.key, visit.services.database)
    history = before.items if body.get("instructions") else [*before.system, *before.items]
    ask = responses_request.parse(body, visit.warnings(), seal, history)
    if before.conversation and ask.store is False:
        raise Invalid("conversation", "stores the turn, so it can't go with 'store': false")
    plan = _plan(visit, ask, before)
    plan.new_input = as_items(body.get("input"))
    return plan, seal


def _plan(visit: Visit, ask: Ask, before: earlier.Earlier) -> Plan:
    ask.user = visit.user() or ask.user or before.user
    return plan_turn(ask, visit.access, before, visit.services, visit.exchange.id, visit.exchange.received)
