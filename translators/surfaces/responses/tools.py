"""Responses' many kinds of tool: each is read as a function, and its calls are shown as its own kind."""

from functools import partial

from translators.errors import Invalid
from translators.items import Call, Json, Tool, parse_arguments, to_json
from translators.surfaces.ask import Ask, ToolFilter, read_function, read_mode, read_server
from translators.surfaces.fields import each, get, inside, need, strings

TOOL_SEARCH = "tool_search"
_FREE_TEXT = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The whole input, as plain text."}},
    "required": ["input"],
    "additionalProperties": False,
}
_QUERY = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
_HOSTED = ("code_interpreter", "file_search", "image_generation")
_SEARCH_OPTIONS = {
    "filters": dict,
    "user_location": dict,
    "search_context_size": str,
    "external_web_access": bool,
}


def flat_name(holder: Json) -> str:
    namespace, name = get(holder, "namespace", str), need(holder, "name", str)
    return _flat(namespace or "", name)


def _flat(namespace: str, name: str) -> str:
    # `functions` is where a tool with no namespace lives.
    return f"{namespace}__{name}" if namespace not in ("", "functions") else name


def read_tools(ask: Ask, holder: Json) -> list[Tool]:
    return [tool for tools in each(holder, "tools", partial(_read, ask, "")) for tool in tools]


def _read(ask: Ask, namespace: str, entry: Json) -> list[Tool]:
    kind = need(entry, "type", str)
    if namespace and kind not in ("function", "custom"):
        raise Invalid("type", "must be function or custom, inside a namespace")
    for name in ("async", "output_schema", "allowed_callers"):
        if entry.get(name) and entry[name] != ["direct"]:
            ask.warnings.adapted(f"tools.{name}", "the gateway does not take it")
    match kind:
        case "function":
            tool = read_function(entry)
            tool.strict = get(entry, "strict", bool)
        case "custom":
            tool = read_function({**entry, "parameters": _FREE_TEXT})
            shape = get(entry, "format", dict) or {}
            tool.kind, tool.grammar = "custom", shape if shape.get("type") == "grammar" else None
        case "namespace":
            return _read_namespace(ask, entry)
        case "tool_search" if entry.get("execution") == "client":
            tool = read_function(
                {**entry, "name": TOOL_SEARCH, "parameters": entry.get("parameters") or _QUERY}
            )
            tool.kind = "tool_search"
        case _:
            _not_a_function(ask, kind, entry)
            return []
    tool.namespace, tool.name = namespace, _flat(namespace, tool.name)
    return [tool]


def _read_namespace(ask: Ask, entry: Json) -> list[Tool]:
    name = need(entry, "name", str)
    members = [tool for tools in each(entry, "tools", partial(_read, ask, name)) for tool in tools]
    if members and (about := get(entry, "description", str)):
        # Said once, since it can be a whole server's instructions.
        first = members[0]
        first.description = f"{first.description}\n\nAbout the tools of '{name}': {about}".lstrip()
    return members


def _not_a_function(ask: Ask, kind: str, entry: Json) -> None:
    if kind == "mcp":
        ask.servers.append(read_server(entry))
    elif kind.startswith("web_search"):
        options = {name: get(entry, name, shape) for name, shape in _SEARCH_OPTIONS.items()}
        ask.request.web_search = {name: value for name, value in options.items() if value is not None}
    elif kind in _HOSTED:
        ask.request.hosted_tools.append(entry)
        ask.stored_ids += strings(entry, "vector_store_ids")
        if isinstance(entry.get("container"), str):
            ask.stored_ids.append(entry["container"])
        else:
            ask.stored_ids += inside(entry, "container", lambda container: strings(container, "file_ids"))
        if mask := inside(entry, "input_image_mask", lambda mask: get(mask, "file_id", str)):
            ask.stored_ids.append(mask)
    elif kind != "tool_search":  # the gateway's own search serves deferred tools
        raise Invalid(
            "type", f"is '{kind[:60]}', which is not a tool that the gateway serves", "unsupported_parameter"
        )


def read_choice(ask: Ask, choice: Json) -> None:
    request = ask.request
    match kind := need(choice, "type", str):
        case "function" | "custom":
            request.tool_choice, request.forced_tool = "required", flat_name(choice)
        case "mcp":
            request.tool_choice, request.forced_tool = "required", get(choice, "name", str) or ""
            request.forced_server = get(choice, "server_label", str) or ""
        case "allowed_tools":
            read_mode(ask, choice, "mode")
            names = each(
                choice, "tools", lambda entry: flat_name(entry) if entry.get("name") else entry.get("type")
            )
            request.tools = [tool for tool in request.tools if tool.name in names or tool.namespace in names]
            _narrow_servers(ask, [tool for tool in choice.get("tools") or () if tool.get("type") == "mcp"])
            if not any(str(name).startswith("web_search") for name in names):
                request.web_search = None
            request.hosted_tools = [tool for tool in request.hosted_tools if tool["type"] in names]
        case _ if not request.tools and not ask.servers:
            request.tool_choice = "required"
        case _:
            ask.warnings.adapted(
                "tool_choice", f"'{kind}' can't be forced beside other tools", "'auto' was sent"
            )


def _narrow_servers(ask: Ask, allowed: list[Json]) -> None:
    """Keep the servers that `allowed_tools` lists and, where it names their tools, only those."""
    for server in ask.servers.copy():
        names = [get(entry, "name", str) for entry in allowed if entry.get("server_label") == server.label]
        if not names:
            ask.servers.remove(server)
        elif all(names):
            before = server.allowed or ToolFilter()
            kept = tuple(name for name in names if name and (before.names is None or name in before.names))
            server.allowed = ToolFilter(kept, before.read_only)


def read_call(item: Json) -> Call:
    call_id = need(item, "call_id", str)
    if item["type"] == "custom_tool_call":
        return Call(call_id, flat_name(item), to_json({"input": need(item, "input", str)}))
    arguments = item.get("arguments") or ""
    name = TOOL_SEARCH if item["type"] == "tool_search_call" else flat_name(item)
    return Call(call_id, name, arguments if type(arguments) is str else to_json(arguments))


def show_call(call: Call, tool: Tool | None) -> tuple[str, Json]:
    """The prefix of the item's id, and the rest of the item."""
    kind, namespace = (tool.kind, tool.namespace) if tool else ("function", "")
    if kind == "tool_search":
        arguments = parse_arguments(call.arguments) or {}
        return "tsc", {
            "type": "tool_search_call",
            "call_id": call.id,
            "execution": "client",
            "arguments": arguments,
        }
    named = {"call_id": call.id, "name": call.name}
    if namespace:
        named |= {"name": call.name.removeprefix(_flat(namespace, "")), "namespace": namespace}
    if kind == "function":
        return "fc", {"type": "function_call", **named, "arguments": call.arguments}
    text = (parse_arguments(call.arguments) or {}).get("input")
    return "ctc", {
        "type": "custom_tool_call",
        **named,
        "input": text if isinstance(text, str) else call.arguments,
    }


def echo_tools(body: Json) -> list[Json]:
    """The request's tools as a response shows them: complete, and with no credentials."""
    echoed = []
    for tool in body.get("tools") or ():
        if tool["type"] == "function":
            tool = {"parameters": None, "strict": None, **tool}
        elif tool["type"] == "mcp":
            tool = {key: value for key, value in tool.items() if key not in ("authorization", "headers")}
            if url := tool.get("server_url"):
                scheme, _, rest = url.partition("://")
                host = rest.replace("?", "/").partition("/")[0].rpartition("@")[2]
                tool["server_url"] = f"{scheme}://{host}"
        echoed.append(tool)
    return echoed
