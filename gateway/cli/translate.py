"""Print the request that the gateway would send, made by the code that sends it."""

import asyncio
import secrets
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import orjson

from gateway.accounts.access import Access
from gateway.admission.plan import make_plan
from gateway.config.load import Setup, load
from gateway.config.providers import offline_endpoints
from gateway.runtime.process import Process
from gateway.store.seal import KeyedSeal
from gateway.turn.preview import first_prompt
from translators.errors import Failure, Warnings
from translators.items import Json
from translators.surfaces.cache_control import read_cache_control
from translators.surfaces.fields import read_body
from translators.surfaces.registry import SURFACES


def run(args: Namespace, file: Path | None) -> None:
    try:
        body = read_body(sys.stdin.buffer.read() if args.request == "-" else Path(args.request).read_bytes())
    except OSError as error:
        sys.exit(f"turngate: can't read {args.request}: {error.strerror}")
    if args.model:
        body["model"] = args.model
    setup = load(file)
    # Recall is off, so that the store is never opened.
    shown = asyncio.run(
        _translate(
            body, args.surface, replace(setup, config=setup.config.model_copy(update={"recall": False}))
        )
    )
    sys.stdout.buffer.write(orjson.dumps(shown, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))


async def _translate(body: Json, name: str | None, setup: Setup) -> Json:
    name = name or ("chat" if "messages" in body else "responses")
    surface = next(each for each in SURFACES if each.path.startswith(f"/{name}"))
    warnings, seal = Warnings(setup.config.unsupported == "reject"), KeyedSeal([secrets.token_hex()], None)
    request, process = surface.parse(body, warnings, seal, None), Process(setup)
    try:
        try:
            process.snapshot.catalog.resolve(request.model, request.surface)
        except Failure:  # Nothing is sent, so any known provider will do, with or without a key.
            process.configure(replace(setup, endpoints=offline_endpoints() | setup.endpoints))
        plan = make_plan(process, process.snapshot, Access(), request, "", 0, "")
        if plan.cache:
            read_cache_control(request)
        try:
            prompt = await first_prompt(plan, surface, seal)
        except Failure as failure:
            if failure.code != "tool_server_unavailable":
                raise
            warnings.note(f"tools: server tools are not shown. {failure.message}")
            request.servers.clear()
            prompt = await first_prompt(replace(plan, model=replace(plan.model, tools=())), surface, seal)
    finally:
        await process.aclose()
    route = plan.routes[0]
    outgoing = route.wire.encode(prompt)
    return {
        "provider": route.provider.name,
        "wire": route.target.profile.wire,
        "url": route.provider.endpoint.base_url + outgoing.path,
        "headers": outgoing.headers,
        "body": outgoing.body,
        "warnings": list(warnings.messages),
    }
