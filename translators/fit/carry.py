"""Fit a request that a client wrote in a wire's own dialect.

A target on that wire gets the client's words unchanged. Only what the gateway added is fitted to it: server
tools, their rounds, and replies that it recalled.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby

from translators.errors import Unsupported, Warnings
from translators.fit.history import PrefixHash, Run, drop_stale, repair, use_wire_names
from translators.fit.media import place_media
from translators.fit.profiles import Target
from translators.fit.settings import OPERATORS_ONLY_REASON, is_operators_field
from translators.fit.toolset import Toolset, fit_tools, wire_name
from translators.items import (
    CALL_ID_PREFIX,
    GATEWAY_SERVER,
    Call,
    Item,
    Json,
    Media,
    Message,
    Reasoning,
    Request,
    Result,
)
from translators.transcript.rounds import reclaimed

# The gateway reads each of these itself, and holds it to the operator's rules.
_CHECKED = ("messages", "stream", "tools", "container", "mcp_servers", "fallbacks")


def is_carried(request: Request, target: Target) -> bool:
    origin = request.source.origin if request.source else None
    return origin is not None and origin.wire == target.profile.wire


def continues_thread(request: Request) -> bool:
    """Whether the provider holds the history, the system prompt and the tools, and only the rest is here."""
    return request.untranslated.get("thread", False)


def translatable(request: Request, target: Target, warnings: Warnings) -> Request:
    """The request without what only its own wire could take."""
    for name, essential in request.untranslated.items():
        if essential:
            raise Unsupported(name, f"'{name}': {target.model} can't read it.")
        warnings.adapted(name, f"{target.model} does not take it")
    tools = [tool for tool in request.tools if tool.kind != "native"]
    if len(tools) == len(request.tools):
        return request
    if not tools or request.forced_tool not in ("", *(tool.name for tool in tools)):
        choice = "auto" if request.tool_choice == "required" else request.tool_choice
        request = replace(request, tool_choice=choice, forced_tool="")
    return replace(request, tools=tools)


def carried_fields(fields: Json, warnings: Warnings) -> Json:
    refused = [name for name in fields if name not in _CHECKED and is_operators_field(name)]
    for name in refused:
        warnings.adapted(name, OPERATORS_ONLY_REASON)
    return {name: value for name, value in fields.items() if name not in refused}


def added_tools(request: Request, target: Target, warnings: Warnings) -> Toolset:
    """The gateway's own tools, with the choice that this step has among all tools."""
    tools = [tool for tool in request.tools if tool.server]
    if not any(tool.deferred for tool in tools):  # The provider's search finds the client's deferred tools.
        tools = [tool for tool in tools if tool.server != GATEWAY_SERVER]
    toolset = fit_tools(Request(request.items, tools), False, target, warnings) if tools else Toolset([])
    toolset.choice = request.tool_choice
    if any(tool.name == request.forced_tool for tool in tools):
        toolset.forced = wire_name(request.forced_tool)
    return toolset


def carried_runs(
    request: Request, toolset: Toolset, target: Target, fetched: Mapping[str, Media], warnings: Warnings
) -> list[Run]:
    items = [item for item in reclaimed(request.items) if item.source is not request.source]
    our_calls = {item.id for item in items if item.source is None and type(item) is Call}

    def message_of(item: Item) -> int:
        """The result of a call that the gateway restored is repaired together with that call."""
        if item.source is None or (type(item) is Result and item.call_id in our_calls):
            return 0
        return id(item.source.block)

    runs: list[Run] = []
    for message, group in groupby(items, message_of):
        stretch = list(group)
        if message and (source := stretch[0].source):
            runs.append(Run(source.block["role"] == "assistant", stretch, carried=True))
        else:
            runs += _fitted(stretch, toolset, target, fetched, warnings)
    drop_stale(runs, prefix_of(request, runs), target, warnings)
    return [run for run in runs if run.items]


def prefix_of(request: Request, runs: list[Run]) -> PrefixHash:
    """Reasoning in the gateway's own rounds is bound to the client's words before it too."""
    first = request.items[0] if request.items else None  # A resumed thread may have no items.
    system = first.parts if isinstance(first, Message) and first.source is request.source else []
    return PrefixHash(system, request.tools, request.web_search, runs)


def _fitted(
    items: list[Item], toolset: Toolset, target: Target, fetched: Mapping[str, Media], warnings: Warnings
) -> list[Run]:
    if all(isinstance(item, Reasoning) for item in items):
        warnings.note("history: reasoning was left out, since another provider or model made it")
        return []
    runs = repair(items, target, warnings)
    place_media(runs, target, fetched, warnings)
    use_wire_names(runs, toolset)
    return runs


def lost_its_thinking(runs: list[Run]) -> bool:
    """Whether the turn under way opens with a step that another model took, or whose thinking was dropped."""
    opening = None
    for run in reversed(runs):
        if run.by_model:
            opening = run
        elif run.carried and isinstance(first := run.items[0], Message) and first.role == "user":
            break
    if opening is None or isinstance(opening.items[0], Reasoning):
        return False
    source = opening.items[0].source
    has_our_ids = any(isinstance(item, Call) and item.id.startswith(CALL_ID_PREFIX) for item in opening.items)
    return source is None or source.positions.start > 0 or has_our_ids
