import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import orjson

from gateway.config.load import load
from gateway.config.providers import offline_endpoints
from gateway.providers.catalog import Catalog
from gateway.providers.pool import Pool
from gateway.store.seal import KeyedSeal
from translators.errors import Warnings
from translators.prompt import prepare
from translators.surfaces.chat import request as chat
from translators.surfaces.fields import read_body
from translators.surfaces.responses import request as responses


def run(args: Namespace, file: Path | None) -> None:
    try:
        body = read_body(sys.stdin.buffer.read() if args.request == "-" else Path(args.request).read_bytes())
    except OSError as error:
        sys.exit(f"turngate: can't read {args.request}: {error.strerror}")
    if args.model:
        body["model"] = args.model
    setup = load(file)
    warnings = Warnings(setup.config.unsupported == "reject")
    ask = (
        chat.parse(body, warnings)
        if "messages" in body
        else responses.parse(body, warnings, KeyedSeal([], None))
    )
    # Nothing is sent, so a known provider needs no key.
    setup = replace(setup, endpoints=offline_endpoints() | setup.endpoints)
    model = Catalog(setup, Pool()).resolve(ask.model, ask.surface)
    if model.tools or ask.servers:
        warnings.note("tools: server tools are not shown, since listing them means reaching their servers")
    route = model.routes[0]
    outgoing = route.wire.encode(prepare(ask.request, route.target, ask.provider_stream, warnings))
    shown = {
        "provider": route.provider.name,
        "wire": route.target.profile.wire,
        "url": route.provider.endpoint.base_url + outgoing.path,
        "headers": outgoing.headers,
        "body": outgoing.body,
        "warnings": list(warnings.said),
    }
    sys.stdout.buffer.write(orjson.dumps(shown, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))
