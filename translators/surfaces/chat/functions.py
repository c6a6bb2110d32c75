"""The form that came before tools: `functions`, `function_call` and messages with the role `function`.

Its calls have no ids. A call is named here by its place in the history, and a result by its function.
"""

from translators.errors import Invalid
from translators.items import Call, Item, Json, Result, to_json
from translators.surfaces.fields import each, inside, need, one_of
from translators.surfaces.request import ClientRequest
from translators.surfaces.tools import read_function, without_repeats

_UNPAIRED = "function "  # With a function's name, this stands for a call's id until `pair_results` finds it.


def read_functions(request: ClientRequest, body: Json) -> None:
    """Call this after `tools` has been read. That may still name servers and a web search."""
    functions = each(body, "functions", read_function)
    if request.for_model.tools:
        raise Invalid("functions", "can't go with functions in 'tools'. Send one or the other")
    request.for_model.tools = without_repeats(functions, "functions")
    request.for_model.one_call = request.calls_lack_ids = True


def read_function_choice(request: ClientRequest, body: Json) -> None:
    for_model = request.for_model
    if body.get("tool_choice") is not None:
        raise Invalid("function_call", "can't go with 'tool_choice'. Send one or the other")
    if not isinstance(body["function_call"], dict):
        mode = one_of(body, "function_call", ("auto", "none"))
        for_model.tool_choice = "none" if mode == "none" else "auto"
        return
    name = inside(body, "function_call", _name)
    if all(tool.name != name for tool in for_model.tools):
        raise Invalid("function_call", f"names '{name[:100]}', which is not among the functions")
    for_model.tool_choice, for_model.forced_tool = "required", name


def read_function_call(request: ClientRequest, place: int, message: Json) -> list[Call]:
    """`place` counts the items before the call, so a longer history gives it the same id."""
    call = need(message, "function_call", dict)
    if not any(call.values()):  # Snowflake puts an empty one in every message.
        return []
    request.calls_lack_ids = True
    arguments = call.get("arguments") or ""
    text = arguments if type(arguments) is str else to_json(arguments)
    return [Call(f"call_function_{place}", inside(message, "function_call", _name), text)]


def _name(holder: Json) -> str:
    return need(holder, "name", str)


def answered_call(request: ClientRequest, message: Json) -> str:
    """The call id for a message with the role `function`."""
    request.calls_lack_ids = True
    return _UNPAIRED + _name(message)


def pair_results(items: list[Item]) -> None:
    """Give each function's result the id of the latest call of that function, if that has no result yet."""
    waiting: dict[str, str] = {}
    for item in items:
        if isinstance(item, Call):
            waiting[_UNPAIRED + item.name] = item.id
        elif isinstance(item, Result):
            item.call_id = waiting.pop(item.call_id, item.call_id)
