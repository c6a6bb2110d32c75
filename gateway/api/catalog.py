"""What a key may use: `/v1/models` and `/v1/tools`."""

import asyncio
from contextlib import suppress

from gateway.api.endpoint import RequestContext
from gateway.providers.catalog import Route
from gateway.tools.base import ToolContext, covers
from gateway.turn.tools.toolbox import describe
from translators.errors import Failure
from translators.items import Json
from translators.surfaces.surface import openai_list


async def list_models(context: RequestContext) -> Json:
    catalog, access = context.snapshot.catalog, context.access
    live = await context.snapshot.listing.models()
    data = []
    for name in (*catalog.aliases, *catalog.wildcard_names(live)):
        with suppress(Failure):  # What a star stands for may make no valid name at another of its targets.
            model = catalog.resolve(name, "")
            if access.allows_model(name) and all(map(access.allows_server, model.tools)):
                data.append(_model(name, model.routes[0], live, alias=True))
    for name in () if catalog.config.aliases_only else sorted({*live, *catalog.targets}):
        if access.allows_model(name) and not catalog.alias_key(name):
            route = catalog.route(name)
            if route.provider.endpoint.preset != "demo":
                data.append(_model(name, route, live, alias=False))
    surface = context.exchange.surface
    return surface.model_list([*map(surface.model_entry, data)]) if surface else openai_list(data)


async def get_model(context: RequestContext) -> Json:
    model = context.snapshot.catalog.resolve(context.exchange.path("model"), "")
    context.access.check_model(model)
    entry = _model(model.name, model.routes[0], await context.snapshot.listing.models(), bool(model.alias))
    return surface.model_entry(entry) if (surface := context.exchange.surface) else entry


def _model(name: str, route: Route, live: dict[str, int | None], alias: bool) -> Json:
    profile = route.target.profile
    simulated = route.provider.endpoint.preset == "demo"
    return {
        "id": name,
        "object": "model",
        "created": 0,
        "owned_by": "turngate (simulated)" if simulated else "turngate" if alias else route.provider.name,
        "context_length": live.get(route.name) or profile.context_window,
        "max_output_tokens": profile.max_output,
        "capabilities": {
            "input": ["text", *profile.media],
            "reasoning": profile.thinking != "none",
            "structured_output": "tool" if profile.structured == "tool" else "native",
            "forced_tool_choice": profile.forced_tools != "no",
            "web_search": profile.web_search != "no",
        },
        **({"simulated": True} if simulated else {}),
    }


async def list_tools(context: RequestContext) -> Json:
    labels = filter(context.access.allows_server, context.snapshot.tools)
    return {"object": "list", "data": await asyncio.gather(*(_server(context, label) for label in labels))}


async def _server(context: RequestContext, label: str) -> Json:
    server: Json = {"object": "tool_server", "server_label": label, "tools": [], "error": None}
    try:
        tools = await context.snapshot.tools[label].list(ToolContext(context.access.name))
    except Failure as failure:
        return server | {"error": failure.message}
    approval = context.snapshot.config.tools[label].require_approval
    server["tools"] = [describe(tool) | {"require_approval": covers(approval, tool.name)} for tool in tools]
    return server
