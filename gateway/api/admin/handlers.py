"""Run the operations of `gateway.accounts.admin` for a request."""

import asyncio
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from gateway.accounts.admin import changes, directory, history, sessions, targets, usage
from gateway.accounts.admin.audit import Author
from gateway.accounts.admin.inputs import (
    AuditQuery,
    KeyQuery,
    OwnKeyQuery,
    Page,
    SessionQuery,
    SessionsQuery,
    Span,
    TurnQuery,
    UsageQuery,
)
from gateway.accounts.budgets import balances
from gateway.api.endpoint import RequestContext
from gateway.store.database import Query
from translators.items import Json

P = ParamSpec("P")
T = TypeVar("T")
_MAX_BODY = 256 * 1024  # Every process holds every key's grants in memory.


async def read(context: RequestContext, query: Query[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Flush the ledger first, so that the query sees the turns that have just ended."""
    await context.process.ledger.flush()
    return await context.database.read(query, *args, **kwargs)


async def _change(context: RequestContext, change: Callable[..., Json], *args: str | Json) -> Json:
    """The keys are read again before the reply, so that the caller's next request meets the change."""
    await context.process.ledger.flush()  # The reply shows what has been spent.
    reply = await context.database.write(change, context.snapshot.config, _author(context), *args)
    await context.process.stored_keys.load()
    return reply


def _author(context: RequestContext) -> Author:
    return Author(context.access.name, "api", context.exchange.id)


async def _body(context: RequestContext, optional: bool = False) -> Json:
    return await context.exchange.json(min(_MAX_BODY, context.snapshot.config.max_body), optional)


def _name(context: RequestContext) -> str:
    return context.exchange.path("name")


async def create_key(context: RequestContext) -> Json:
    return await _change(context, changes.create_key, await _body(context))


async def list_keys(context: RequestContext, query: KeyQuery) -> Json:
    return await read(context, directory.list_keys, context.snapshot.config, query)


async def get_key(context: RequestContext) -> Json:
    return await read(context, directory.get_key, context.snapshot.config, _name(context))


async def update_key(context: RequestContext) -> Json:
    return await _change(context, changes.update_key, _name(context), await _body(context))


async def rotate_key(context: RequestContext) -> Json:
    return await _change(context, changes.rotate_key, _name(context), await _body(context, optional=True))


async def revoke_key(context: RequestContext) -> Json:
    return await _change(context, changes.revoke_key, _name(context))


async def create_team(context: RequestContext) -> Json:
    return await _change(context, changes.create_team, await _body(context))


async def list_teams(context: RequestContext, query: Page) -> Json:
    return await read(context, directory.list_teams, context.snapshot.config, query)


async def get_team(context: RequestContext) -> Json:
    return await read(context, directory.get_team, context.snapshot.config, _name(context))


async def update_team(context: RequestContext) -> Json:
    return await _change(context, changes.update_team, _name(context), await _body(context))


async def delete_team(context: RequestContext) -> Json:
    return await _change(context, changes.delete_team, _name(context))


async def get_usage(context: RequestContext, query: UsageQuery) -> Json | None:
    report = await read(context, usage.report, query)
    if query.format == "json":
        return report
    context.exchange.add_headers({"content-disposition": 'attachment; filename="usage.csv"'})
    text = usage.as_csv(report["data"], query.group_by)
    await context.exchange.respond(text.encode(), b"text/csv; charset=utf-8")
    return None


async def list_turns(context: RequestContext, query: TurnQuery) -> Json:
    return await read(context, history.list_turns, query)


async def get_turn(context: RequestContext) -> Json:
    bodies = context.snapshot.config.telemetry.bodies
    return await read(context, history.find_turn, context.exchange.path("id"), bodies)


async def get_targets(context: RequestContext, query: Span) -> Json:
    cooling = await asyncio.to_thread(context.process.health.cooling)
    return await read(context, targets.report, context.snapshot.config, query, cooling)


async def list_sessions(context: RequestContext, query: SessionsQuery) -> Json:
    return await read(context, sessions.list_sessions, query)


async def get_session(context: RequestContext, query: SessionQuery) -> Json:
    return await read(context, sessions.get_session, context.exchange.path("id"), query)


async def list_audit(context: RequestContext, query: AuditQuery) -> Json:
    return await context.database.read(history.list_audit, query)


async def get_own_key(context: RequestContext, query: OwnKeyQuery) -> Json:
    key = await read(context, directory.own_key, context.access)
    user = context.user() or query.end_user
    return key | {"balances": await balances(context.process.ledger, context.access, user)}
