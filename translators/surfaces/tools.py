"""Read the tools that both surfaces take, in the flat form of Responses."""

from collections.abc import Collection
from dataclasses import replace

from translators.errors import Invalid
from translators.items import Json, Request, Tool
from translators.surfaces.common import read_cache
from translators.surfaces.fields import flag, get, inside, need, strings

_FREE_TEXT = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The whole input, as plain text."}},
    "required": ["input"],
    "additionalProperties": False,
}
_SEARCH_OPTIONS = {"filters": dict, "search_context_size": str, "external_web_access": bool}
_DOMAINS = ("allowed_domains", "blocked_domains")  # Anthropic has these outside of `filters`.
_NOT_OPTIONS = ("type", "name", "user_location", *_DOMAINS)


def read_function(function: Json) -> Tool:
    if not (name := need(function, "name", str)):
        raise Invalid("name", "must not be empty")
    return Tool(
        name,
        get(function, "description", str) or "",
        get(function, "parameters", dict) or {"type": "object", "properties": {}},
        flag(function, "strict"),
        deferred=flag(function, "defer_loading"),
        cache=read_cache(function),
    )


def read_custom(entry: Json) -> Tool:
    tool = read_function({**entry, "parameters": _FREE_TEXT})
    tool.kind, tool.grammar = "custom", inside(entry, "format", _read_grammar)
    return tool


def _read_grammar(shape: Json) -> Json | None:
    """Chat nests a grammar's fields, Responses does not, and Cursor sends either to either."""
    if shape.get("type") != "grammar":
        return None
    return {**(get(shape, "grammar", dict) or shape), "type": "grammar"}


def read_search(entry: Json) -> Json:
    """A web search's options. Unknown ones are kept, so that a model which lacks them gets a warning."""
    for name, shape in _SEARCH_OPTIONS.items():
        get(entry, name, shape)
    options = {name: value for name, value in entry.items() if value is not None and name not in _NOT_OPTIONS}
    if domains := {name: entry[name] for name in _DOMAINS if strings(entry, name)}:
        options["filters"] = options.get("filters", {}) | domains
    if place := inside(entry, "user_location", lambda place: get(place, "approximate", dict) or place):
        options["user_location"] = {**place, "type": "approximate"}
    return options


def without_repeats(tools: list[Tool], param: str = "tools") -> list[Tool]:
    """Keep the first copy of a tool that is listed twice. Two different tools can't share a name."""
    by_name: dict[str, Tool] = {}
    for tool in tools:
        first = by_name.setdefault(tool.name, tool)
        if first is tool:
            continue
        if replace(tool, cache=first.cache) != first:
            raise Invalid(param, f"has two different tools that would both be named '{tool.name}'")
        by_name[tool.name] = replace(first, cache=first.cache or tool.cache)
    return [*by_name.values()]


def allow_only(request: Request, names: Collection[str], kinds: Collection[str]) -> None:
    """Restrict the model to the tools and namespaces with these names, and the hosted tools of these kinds.

    The other tools stay declared if they can, since a change to the list of tools loses the prompt cache.
    """
    tools = [
        tool
        for tool in request.tools
        if tool.name in names or (tool.namespace and tool.namespace in names) or tool.kind in kinds
    ]
    hosted = [tool for tool in request.hosted_tools if tool["type"] in kinds]
    search = request.web_search if any(kind.startswith("web_search") for kind in kinds) else None
    # `allowed_tools` can't name a hosted tool, and the gateway's search would load any deferred one.
    if tools and not hosted and search is None and not any(tool.deferred for tool in request.tools):
        request.allowed_tools = frozenset(tool.name for tool in tools)
    else:
        request.tools, request.hosted_tools, request.web_search = tools, hosted, search
