"""The console's files, which anyone may load, and its data, which is for admins."""

from __future__ import annotations

import asyncio
import math
import time
from collections import defaultdict
from functools import cache
from importlib.resources import files
from pathlib import PurePath
from statistics import median
from typing import TYPE_CHECKING

from gateway import store
from gateway.accounts.admin import history
from gateway.accounts.admin.inputs import LAST_TIME, TurnQuery
from gateway.accounts.admin.usage import total
from gateway.api.admin.handlers import read
from gateway.api.endpoint import Handler, RequestContext
from gateway.store.derived import DAY, HOUR, verdict
from translators.errors import Failure, Invalid
from translators.events import Outcome
from translators.items import Json

if TYPE_CHECKING:
    from sqlalchemy import Connection

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    # With no Trusted Types policy allowed, the browser itself refuses to turn a string into markup.
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
_FILTERS = {"id": "request_id", "user": "end_user", "key": "key", "outcome": "outcome"}
_PAGE = 50
_RECENT = 200  # A target's figures are taken from this many records.


def _secured(handler: Handler) -> Handler:
    async def handle(context: RequestContext) -> Json | None:
        context.exchange.add_headers(_HEADERS)
        return await handler(context)

    return handle


@_secured
async def page(context: RequestContext) -> None:
    """The page's links are relative, so that a proxy can put the gateway under a path."""
    body, kind = _files()["index.html"]
    if context.exchange.scope["raw_path"].endswith(b"/"):
        body = body.replace(b'="console/', b'="')
    await context.exchange.respond(body, kind)


@_secured
async def file(context: RequestContext) -> None:
    if (found := _files().get(context.exchange.path("name"))) is None:
        raise Failure(404, "unknown_url", "The console has no such file.")
    await context.exchange.respond(*found)


@cache
def _files() -> dict[str, tuple[bytes, bytes]]:
    return {
        each.name: (each.read_bytes(), f"{kind}; charset=utf-8".encode())
        for each in (files("gateway") / "console").iterdir()
        if (kind := _TYPES.get(PurePath(each.name).suffix))
    }


@_secured
async def about(context: RequestContext) -> Json:
    """`alias_tools` also has the `model` that is asked about, if a wildcard alias serves it."""
    config, catalog = context.snapshot.config, context.snapshot.catalog
    aliases = dict(config.models)
    if (model := context.exchange.query("model")) and (pattern := catalog.alias_key(model)):
        aliases[model] = config.models[pattern]
    return {
        "key": context.access.name,
        "demo": any(provider.endpoint.preset == "demo" for provider in catalog.providers.values()),
        "bodies": config.telemetry.bodies,
        "retention_days": config.retention.turns,
        "outcomes": list(Outcome),
        "alias_tools": {name: alias.tools for name, alias in aliases.items()},
    }


@_secured
async def list_turns(context: RequestContext) -> Json:
    """Newest first. `next` is the `until` of the following page."""
    wanted = {
        field: _text(name, value)
        for name, field in _FILTERS.items()
        if (value := context.exchange.query(name))
    }
    since, until = _number(context, "since", 0, LAST_TIME), _number(context, "until", LAST_TIME, LAST_TIME)
    records = await read(context, _summaries, wanted, since, until, _PAGE + 1)
    if len(records) <= _PAGE:
        return {"data": records, "next": None}
    edge = records.pop()["time"]
    if newer := [each for each in records if each["time"] > edge]:  # Turns of one instant share a page.
        return {"data": newer, "next": math.nextafter(edge, math.inf)}
    return {"data": records, "next": edge}


@_secured
async def get_turn(context: RequestContext) -> Json:
    wanted = _text("id", context.exchange.path("id"))
    return await read(context, history.find_turn, wanted, context.snapshot.config.telemetry.bodies)


@_secured
async def usage(context: RequestContext) -> Json:
    """The last `days`, the current hour or day included. Days are UTC's, as budgets' are."""
    days = math.ceil(_number(context, "days", 1, 366)) or 1
    period = HOUR if days == 1 else DAY
    until = (int(time.time()) // period + 1) * period
    since = until - days * DAY
    rows = await read(context, store.reports.usage_sums, since, until, period, ("key", "model"), {})
    return {
        "starts": list(range(since, until, period)),
        "period": period,
        "total": total(rows),
        "series": _totals(rows, "start", "model"),
        "models": _totals(rows, "model"),
        "keys": _totals(rows, "key"),
    }


@_secured
async def targets(context: RequestContext) -> Json:
    """The first release's view. `latest` needs attempts in order, which `/admin/targets` does not keep."""
    healthy = await asyncio.to_thread(context.process.health.status)
    records = await read(context, _summaries, {}, 0, LAST_TIME, _RECENT)
    by_target: dict[str, list[Json]] = {name: [] for name in sorted(context.snapshot.catalog.targets)}
    for record in reversed(records):
        for attempt in record["attempts"]:
            if attempt["result"] == "ok" or verdict(attempt) == "failed":
                when = {"time": record["time"] + attempt["start"], "turn": record["request_id"]}
                by_target.setdefault(attempt["target"], []).append(attempt | when)
    aliases = {name: alias.weights for name, alias in context.snapshot.config.models.items()}
    data = [
        {
            "target": name,
            "healthy": healthy.get(name),
            "aliases": [alias for alias, names in aliases.items() if name in names],
            **_statistics(attempts),
        }
        for name, attempts in by_target.items()
    ]
    return {"data": data, "turns": len(records)}


def _statistics(attempts: list[Json]) -> Json:
    failed = [each for each in attempts if each["result"] != "ok"]
    waits = [each["first_token_seconds"] for each in attempts if each["first_token_seconds"] is not None]
    return {
        "attempts": len(attempts),
        "failures": len(failed),
        "first_token_seconds": median(waits) if waits else None,
        "latest": [each["result"] for each in attempts[-30:]],
        "last_failure": failed[-1] if failed else None,
    }


def _summaries(
    connection: Connection, wanted: dict[str, str], since: float, until: float, limit: int
) -> list[Json]:
    """Runs in the store's thread, as records can be large."""
    query = TurnQuery.model_construct().model_copy(
        update={**wanted, "since": since, "until": until, "limit": limit}
    )
    records: list[Json] = history.list_turns(connection, query)["data"]
    return records


def _totals(rows: list[Json], *by: str) -> list[Json]:
    groups: dict[tuple[object, ...], list[Json]] = defaultdict(list)
    for row in rows:
        groups[tuple(row[name] for name in by)].append(row)
    return [dict(zip(by, group, strict=True)) | total(members) for group, members in groups.items()]


def _text(name: str, value: str) -> str:
    if "\0" in value:
        raise Invalid(name, "must not contain NUL")
    return value


def _number(context: RequestContext, name: str, default: float, most: float) -> float:
    try:
        number = float(context.exchange.query(name) or default)
    except ValueError:
        number = math.nan
    if not 0 <= number <= most:
        raise Invalid(name, f"must be a number from 0 to {most:.0f}")
    return number
