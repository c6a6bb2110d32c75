"""Try everything that the config names, the way that serving would, and say what to fix."""

import asyncio
import logging
import os
import sys
from argparse import Namespace
from collections.abc import Awaitable
from dataclasses import replace
from pathlib import Path

from gateway.accounts.access import Access
from gateway.cli import unpriced
from gateway.cli.table import print_table
from gateway.config.errors import suggest
from gateway.config.load import Setup, load
from gateway.providers.attempt import Attempt, run_attempt
from gateway.providers.catalog import Route
from gateway.runtime.process import Process
from gateway.runtime.snapshot import Snapshot
from gateway.store import keys
from gateway.tools.base import ToolContext
from translators.errors import Failure, ProviderFailure, Warnings
from translators.fit.prompt import prepare
from translators.items import Message, Request, Text
from translators.wires.step import Step

# A finding holds what was tried, its result (ok, note, warn or FAIL), and the detail with any advice.
Finding = tuple[str, str, str]
_TIMEOUT = 15
_ADVICE = {
    "auth": "Check its api_key or cloud credentials.",
    "connection": "Check its base_url, that it is running, and any proxy.",
    "timeout": "Check its base_url and any proxy.",
    "not_found": "Check its base_url and wire, and the model's name.",
    "quota": "Check the account's billing.",
}


def run(args: Namespace, file: Path | None) -> None:
    logging.basicConfig(level=logging.ERROR, format="%(message)s")
    findings, advice = asyncio.run(_check(load(file)))
    print_table(("what", "result", "detail"), [("config", "ok", str(file or "no file; defaults")), *findings])
    if advice:
        print(f"\n{advice}")
    if any(result == "FAIL" for _, result, _ in findings):
        sys.exit(1)


async def _check(setup: Setup) -> tuple[list[Finding], str]:
    """Returns the findings, and any lines to add to the config."""
    process = Process(setup)
    offered: list[str] = []
    checks = [_finding(f"provider {name}", _provider(process, name, offered)) for name in setup.endpoints]
    checks += [_finding(f"tools {label}", _tools(process, label)) for label in setup.config.tools]
    checks.append(_finding("store", _store(process)))
    if setup.config.redis:
        checks.append(_finding("redis", _redis(setup.config.redis.get_secret_value())))
    try:
        findings = await asyncio.gather(*checks)
        callers = await _callers(process)
    finally:
        await process.aclose()
    if process.stored_keys.reachable:
        for name, team in sorted(process.stored_keys.keys_without_a_team(setup.config)):
            findings.append((f"key {name}", "FAIL", f"its team '{team}' is not known, so it is refused."))
    by_key = _unpriced_by_key(process.snapshot, callers, sorted(offered))
    findings += [(f"key {name}", "warn", unpriced.describe(targets)) for name, targets in by_key.items()]
    advice = unpriced.prices_to_fill_in(by_key, process.snapshot.catalog.targets) if by_key else ""
    demo = ("providers", "note", "none, so the simulated demo models are served. Set a provider's key.")
    return findings if setup.endpoints else [demo, *findings], advice


async def _callers(process: Process) -> list[Access]:
    """Every key in the config and the store, with its team if that is known."""
    config, stored = process.snapshot.config, process.stored_keys
    await stored.load()
    callers = [*(Access(name, key) for name, key in config.keys.items()), *stored.by_hash.values()]
    return [
        replace(each, team=stored.team((each.grants and each.grants.team) or "", config)) for each in callers
    ]


def _unpriced_by_key(snapshot: Snapshot, callers: list[Access], offered: list[str]) -> dict[str, list[str]]:
    found = {each.name or "": unpriced.unpriced_targets(snapshot, each, offered) for each in callers}
    return {name: targets for name, targets in found.items() if targets}


async def _finding(what: str, check: Awaitable[tuple[str, str]]) -> Finding:
    try:
        return (what, *await check)
    except Failure as failure:
        advice = _ADVICE.get(failure.reason, "") if isinstance(failure, ProviderFailure) else ""
        return what, "FAIL", " ".join(f"{failure.message.rstrip('.')}. {advice}".split())


async def _provider(process: Process, name: str, offered: list[str]) -> tuple[str, str]:
    """Adds the models that the provider lists to `offered`."""
    catalog = process.snapshot.catalog
    used = [catalog.route(target) for target in sorted(catalog.targets) if target.startswith(f"{name}/")]
    route = used[0] if used else catalog.route(f"{name}/-")
    facts = route.provider.endpoint.facts
    lists = facts.get("listed", True) and not facts.get("public_list") and not route.target.project
    if route.wire.list_models and lists:
        try:
            listed = await route.provider.look_up(route.wire.list_models(route.target), _TIMEOUT)
        except ProviderFailure as failure:
            if failure.reason != "not_found" or not used:  # Not every server lists its models.
                raise
        else:
            offered += [f"{name}/{model}" for model in listed]
            for model in (each.target.model for each in used if listed and each.target.model not in listed):
                hint = suggest(model, listed)
                return "note", f"it answers, and does not list '{model}'; {hint[:120]}"
            return "ok", f"it lists {len(listed)} models"
    if not used:
        return "note", "not tried: name one of its models in an alias, for a request to be sent"
    await _send_test_request(process, route)
    return "ok", f"{route.target.model} answered a request of a few tokens"


async def _send_test_request(process: Process, route: Route) -> None:
    request, warnings = Request([Message("user", [Text("Hi")])], max_tokens=16), Warnings()
    step = Step(prepare(request, route.target, False, warnings))
    limits = process.snapshot.config.turn.model_copy(update={"request_timeout": _TIMEOUT})
    try:
        await run_attempt(Attempt(1, route, warnings), step, limits)
    except ProviderFailure as failure:
        raise route.provider.tag_failure(failure) from None


async def _tools(process: Process, label: str) -> tuple[str, str]:
    config = process.snapshot.config.tools[label]
    try:
        names = [tool.name for tool in await process.snapshot.tools[label].list(ToolContext())]
    except Failure as failure:
        advice = (
            "its url and headers, and that it is running" if config.url else "that its command runs by hand"
        )
        return "FAIL", f"{failure.message.rstrip('.')}. Check {advice}."
    for key in ("require_approval", "serial", "idempotent"):
        chosen = getattr(config, key)
        for name in set(chosen) - set(names) if isinstance(chosen, list) else ():
            return "FAIL", f"{key} names '{name}', which it does not have; {suggest(name, names)[:120]}"
    return "ok", f"{len(names)} tools: {', '.join(names[:8])}{', ...' if names[8:] else ''}"


async def _store(process: Process) -> tuple[str, str]:
    database = process.database
    if database.file and not database.exists:
        folder = next(parent for parent in database.file.parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            return "FAIL", f"{folder} is not a folder that can be written to. Change `store`."
        return "ok", f"{database.file} will be made on first use"
    return "ok", f"it opens, and holds {len(await database.write(keys.list_all))} keys"


async def _redis(url: str) -> tuple[str, str]:
    from redis.asyncio import Redis

    try:
        async with asyncio.timeout(_TIMEOUT), Redis.from_url(url) as client:
            await client.execute_command("PING")  # type: ignore[no-untyped-call]
    except Exception as error:
        return "FAIL", f"it did not answer ({type(error).__name__}). Check its address and password."
    return "ok", "it answers"
