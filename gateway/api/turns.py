"""The two routes that run a turn, and the one that only counts its prompt."""

import secrets
import time

from gateway.api.delivery import Delivery
from gateway.api.endpoint import Visit
from gateway.store.seal import KeyedSeal
from gateway.turn.counting import count_input
from gateway.turn.plan import Plan, plan_turn
from translators.errors import Warnings
from translators.items import Json
from translators.surfaces.ask import Ask
from translators.surfaces.chat import request as chat_request
from translators.surfaces.chat.reply import ChatReply
from translators.surfaces.responses import request as responses_request
from translators.surfaces.responses.reply import ResponsesReply

_SECRETS = [secrets.token_hex(32)]


async def chat(visit: Visit) -> None:
    ask = chat_request.parse(await visit.json(), _warnings(visit))
    reply = ChatReply(ask, f"chatcmpl-{secrets.token_hex(12)}", int(time.time()))
    await Delivery(visit.exchange, _plan(visit, ask), visit.services, reply).run()


async def responses(visit: Visit) -> None:
    seal = KeyedSeal(_SECRETS, visit.access.name)
    ask = responses_request.parse(await visit.json(), _warnings(visit), seal)
    reply = ResponsesReply(ask, f"resp_{secrets.token_hex(16)}", int(time.time()), seal)
    await Delivery(visit.exchange, _plan(visit, ask), visit.services, reply).run()


async def input_tokens(visit: Visit) -> Json:
    seal = KeyedSeal(_SECRETS, visit.access.name)
    ask = responses_request.parse(await visit.json(), _warnings(visit), seal)
    return {"object": "response.input_tokens", **await count_input(_plan(visit, ask), visit.services)}


def _warnings(visit: Visit) -> Warnings:
    return Warnings(reject=visit.services.config.unsupported == "reject")


def _plan(visit: Visit, ask: Ask) -> Plan:
    grants = visit.access.grants
    if grants and grants.user_header:
        ask.user = visit.exchange.header(grants.user_header) or ask.user
    return plan_turn(ask, visit.access, visit.services)
