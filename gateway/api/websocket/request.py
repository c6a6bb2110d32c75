"""Read a `response.create` frame as a turn."""

from functools import partial

from gateway.api.endpoint import RequestContext
from gateway.api.guarding import guard_request
from gateway.api.inlining import inline_files
from gateway.api.turns import plan_request
from gateway.state.history import StoredHistory, resolve_references
from gateway.state.memory import ConnectionMemory
from gateway.state.settled import settled_history
from gateway.turn.turn import Turn
from translators.errors import Failure, Invalid
from translators.items import Call, Json, Result
from translators.surfaces.fields import flag, get
from translators.surfaces.request import ClientRequest, HistoryRef
from translators.surfaces.responses import SURFACE
from translators.surfaces.responses.request import find_history

_OF_THE_FRAME = ("type", "generate", "stream_id")


async def read_turn(context: RequestContext, frame: Json, memory: ConnectionMemory) -> Turn:
    if flag(frame, "background"):
        raise Invalid("background", "can't be used on a WebSocket", "unsupported_parameter")
    generate = get(frame, "generate", bool) is not False
    body = {name: value for name, value in frame.items() if name not in _OF_THE_FRAME} | {"stream": True}
    named, warnings, seal = find_history(body), context.warnings(), await context.seal()
    allowance = context.allowance(body)
    if history := memory.find(context.key, named.previous_id, allowance):
        await resolve_references(named.input, "input", context.key, context.database, allowance)
        if get(body, "store", bool):
            warnings.adapted("store", "the previous response was not stored", "nor is this one")
        body["store"] = False
    else:
        history = await _load(context, named, body)
    if not (generate or history.items):
        history.items.append([])  # A warm-up needs no input, and an empty reply stands in for it.
    await inline_files(context, body, history.size)
    guards, guarded = await guard_request(context, body, history, seal)
    request = SURFACE.parse(body, warnings, seal, guarded)
    request.streams_arguments_by_default = True
    if named.previous_id:
        _check_outputs(request)
    return Turn(plan_request(SURFACE, context, request, history, guards), SURFACE, history, seal, generate)


async def _load(context: RequestContext, named: HistoryRef, body: Json) -> StoredHistory:
    try:
        return await settled_history(named, context.key, context.process, partial(context.allowance, body))
    except Failure as failure:
        if failure.status != 404 or failure.code == "item_not_found" or not named.previous_id:
            raise
    message = f"'{named.previous_id[:100]}' is neither stored nor remembered here. Send the whole history."
    raise Failure(400, "previous_response_not_found", message, "previous_response_id")


def _check_outputs(request: ClientRequest) -> None:
    """HTTP repairs such a history. Here it means that the client and the gateway hold different ones."""
    places = {
        item["call_id"]: index
        for index, item in enumerate(request.new_input)
        if type(item.get("call_id")) is str
    }
    if not places:
        return
    items = request.for_model.items
    calls = {item.id for item in items if type(item) is Call}
    for item in items:
        if type(item) is Result and item.call_id in places and item.call_id not in calls:
            raise Invalid(f"input[{places[item.call_id]}].call_id", "answers no tool call in the history")
