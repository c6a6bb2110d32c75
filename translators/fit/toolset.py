"""Fit a request's tools, tool choice and output format to what the model takes."""

import re
from dataclasses import dataclass, field, replace
from hashlib import sha256

from translators import built_in
from translators.errors import Invalid, ProviderFailure, Unsupported, Warnings
from translators.fit.profiles import Profile, Target
from translators.fit.schemas.names import rename_arguments
from translators.fit.tool_schemas import SchemaFitter
from translators.items import Call, Format, Json, Request, Result, Tool

_LEGAL_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}").fullmatch  # All five wires take these names.
_LIVE_WEB = "external_web_access"
_SEARCH_DEFAULTS = (("search_context_size", "medium"), (_LIVE_WEB, True))


def wire_name(name: str) -> str:
    """A name that any provider takes. It depends on nothing else, so history and tools agree."""
    if _LEGAL_NAME(name):
        return name
    stem = re.sub(r"[^a-zA-Z0-9_]", "_", name)[-54:]
    return f"{'' if stem[:1].isalpha() else '_'}{stem}_{sha256(name.encode()).hexdigest()[:8]}"


@dataclass(slots=True)
class Toolset:
    tools: list[Tool]
    choice: str = "auto"
    forced: str = ""
    allowed: list[str] | None = None  # Only these of `tools` may be called, on a wire that can say so.
    parallel: bool = True
    format: Format | None = None  # This is set only if the model supports the format natively.
    answer_tool: str = ""  # The tool whose arguments are the answer, if the format is not native.
    web_search: Json | None = None
    hosted: list[Json] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)  # Real names by wire name, where the two differ.
    # The names under which a tool's properties are sent, by its wire name and then by their real names.
    aliases: dict[str, dict[str, str]] = field(default_factory=dict)
    # The schemas of the built-in tools that this model gets as functions, by their names.
    stand_ins: dict[str, Json] = field(default_factory=dict)

    def check_call(self, call: Call) -> None:
        """A built-in tool's item has a fixed shape, so wrong arguments can't be left to the client."""
        if call.name in self.stand_ins and not built_in.is_runnable(call, self.stand_ins[call.name]):
            raise ProviderFailure("malformed_call", f"the model called '{call.name}' with wrong arguments.")

    def restore_arguments(self, name: str, arguments: str) -> str:
        """The arguments of a call of the tool with this real name, as its own schema spells them."""
        if not (aliases := self.aliases.get(wire_name(name))):
            return arguments
        return rename_arguments(arguments, {alias: real for real, alias in aliases.items()})

    def wire_call(self, call: Call) -> Call:
        """A call of the history, with the names that its tool and that tool's properties are sent under."""
        name = wire_name(call.name)
        if name in self.aliases:
            return replace(call, name=name, arguments=rename_arguments(call.arguments, self.aliases[name]))
        return call if name == call.name else replace(call, name=name)


def fit_tools(request: Request, reasoning: bool, target: Target, warnings: Warnings) -> Toolset:
    profile, model = target.profile, target.model
    out = Toolset([], request.tool_choice, request.forced_tool and wire_name(request.forced_tool))
    if request.allowed_tools is not None:
        request = _narrow(request, request.allowed_tools, out, target)
    for tool in _declared(request, profile.tool_loading and not request.client_loads_tools):
        if (name := wire_name(tool.name)) != tool.name:
            out.names[name] = tool.name
            tool = replace(tool, name=name)
        if tool.grammar and not profile.custom_tools:
            warnings.adapted("tools.format", f"{model} can't enforce a grammar", "it is in the description")
            tool = replace(tool, description=f"{tool.description}\n\n{_describe(tool.grammar)}".lstrip())
        if tool.declaration and tool.kind not in profile.built_in_tools:
            tool = _as_function(tool, out, model)
        out.tools.append(tool)
    if out.names and len({tool.name for tool in out.tools}) < len(out.tools):
        raise Invalid("tools", "has two tools that would get the same name at the provider")
    if out.choice == "none" and not profile.choice_none and Call not in map(type, request.items):
        # Tools must stay declared once the history has calls. The engine then hands over no call.
        out.tools = []
    if request.web_search is not None:
        out.web_search = _fit_search(request, out, target, warnings)
    for hosted in request.hosted_tools:
        if profile.hosted_tools:
            out.hosted.append(hosted)
        else:
            warnings.adapted("tools", f"{model} does not host '{hosted['type']}'")

    can_force = profile.forced_tools == "yes" or (profile.forced_tools != "no" and not reasoning)
    if out.choice == "required" and not can_force:
        when = "" if profile.forced_tools == "no" else " while reasoning"
        warnings.adapted("tool_choice", f"{model} can't be made to call a tool{when}", "'auto' was sent")
        out.choice, out.forced = "auto", ""
    if (request.one_call or not request.parallel_calls) and out.tools:
        out.parallel = not profile.serial_calls
        if out.parallel and not request.one_call:
            warnings.adapted("parallel_tool_calls", f"{model} can't be held to one call at a time")

    if not (out.tools or request.format):
        return out
    schemas = SchemaFitter(target, warnings)
    requested = request.format
    native = requested is not None and _takes_format(requested, bool(out.tools), profile)
    if native and out.choice == "required" and out.tools and not profile.forced_with_format:
        requested = None  # This step can only call a tool. The step that answers will have the format.
    if requested and native:
        out.format = schemas.native_format(requested)
    out.tools = [schemas.tool(tool) for tool in out.tools]
    if requested and not out.format:
        # Claude does not reason when a tool is forced, so we force one only if reasoning is off.
        may_force = can_force and not (reasoning and profile.thinking == "adaptive")
        _add_answer_tool(requested, out, may_force, schemas)
    out.aliases = schemas.aliases
    return out


def _as_function(tool: Tool, out: Toolset, model: str) -> Tool:
    if tool.kind in built_in.NATIVE_ONLY:
        raise Unsupported(
            "tools",
            f"{model} does not have OpenAI's '{tool.kind}' tool, and no function can stand in for it. "
            "Use a model that has it, on the Responses wire.",
        )
    out.stand_ins[tool.name] = tool.schema
    return replace(tool, declaration=None)


def _narrow(request: Request, allowed: frozenset[str], out: Toolset, target: Target) -> Request:
    """Restrict the choice where the wire can, since leaving tools out changes the cached prefix."""
    profile = target.profile
    native = profile.allowed_tools == "yes" or (
        profile.allowed_tools == "if_required" and out.choice == "required"
    )
    callable_now = [tool.name for tool in _declared(request, False) if tool.name in allowed]
    if native and callable_now and not request.format:
        out.allowed = [*map(wire_name, callable_now)]
        return request
    tools = [tool for tool in request.tools if tool.name in allowed]
    return replace(request, tools=tools, web_search=None, hosted_tools=[])


def _fit_search(request: Request, out: Toolset, target: Target, warnings: Warnings) -> Json | None:
    profile, model = target.profile, target.model
    requested = request.web_search or {}
    if profile.web_search == "no":
        why = f"{model} has no hosted search"
    elif profile.web_search == "without_tools" and (out.tools or request.format):
        why = f"{model} has no hosted search beside other tools or an output format"
    elif any(tool.name == "web_search" for tool in out.tools):
        why = "a function has the same name"
    elif requested.get(_LIVE_WEB) is False and _LIVE_WEB not in profile.search_options:
        why = f"{model} can search only the live web, which {_LIVE_WEB} forbids"
    else:
        options = {}
        for name, value in requested.items():
            if name in profile.search_options:
                options[name] = value
            elif (name, value) not in _SEARCH_DEFAULTS:
                warnings.adapted(f"web_search.{name}", f"{model} does not take it")
        return options
    warnings.adapted("web_search", why)
    return None


def _declared(request: Request, tool_loading: bool) -> list[Tool]:
    """Where the wire can't defer a tool, it is left out until a result loads it, and then comes last."""
    deferred = {tool.name: tool for tool in request.tools if tool.deferred}
    if tool_loading or not deferred:
        return request.tools
    loaded = [name for item in request.items if isinstance(item, Result) for name in item.loads or ()]
    found = [replace(deferred[name], deferred=False) for name in dict.fromkeys(loaded) if name in deferred]
    return [tool for tool in request.tools if not tool.deferred] + found


def _describe(grammar: Json) -> str:
    return f"The input must match this {grammar.get('syntax', '')} grammar:\n{grammar.get('definition', '')}"


def _takes_format(requested: Format, has_tools: bool, profile: Profile) -> bool:
    native = profile.json_mode if requested.schema is None else profile.structured != "tool"
    return native and not (profile.structured == "without_tools" and has_tools)


def _add_answer_tool(requested: Format, out: Toolset, can_force: bool, schemas: SchemaFitter) -> None:
    out.answer_tool = "final_answer"
    while any(tool.name == out.answer_tool for tool in out.tools):
        out.answer_tool += "_"
    if out.choice == "none" or not (out.tools or out.hosted or out.web_search is not None):
        out.choice, out.forced = ("required", out.answer_tool) if can_force else ("auto", "")
    elif can_force:
        out.choice = "required"
    out.tools.append(schemas.answer_tool(out.answer_tool, requested))
