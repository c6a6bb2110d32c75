"""Read a `response.steer` frame, and spell the events that answer it."""

from dataclasses import dataclass

from translators.errors import Failure
from translators.items import Call, Item, Json, Result
from translators.surfaces.responses.input import OUTPUT_TYPES
from translators.surfaces.responses.listing import as_items

_FIELDS = {"type", "previous_response_id", "input"}
_MESSAGE_FIELDS = {"type", "role", "content"}


@dataclass(frozen=True, slots=True)
class Steer:
    frame: Json
    size: int
    id: str | None = None  # It gets one when it is accepted.

    def accepted(self) -> Json:
        return {"type": "response.steer.accepted", "steer": self._named()}

    def pending(self, required: list[Json]) -> Json:
        why = {"reason": "waiting_for_required_input", "required_input": required}
        return {"type": "response.steer.pending", "steer": self._named(), **why}

    def failed(self, code: str, message: str) -> Json:
        error = {"type": "invalid_request_error", "code": code, "message": message}
        returned = self._named() | {"input": self.frame.get("input")}
        return {"type": "response.steer.failed", "steer": returned, "error": error}

    def _named(self) -> Json:
        parent = {"previous_response_id": self.frame.get("previous_response_id")}
        return {"id": self.id, **parent} if self.id else parent


def check_steer(frame: Json) -> None:
    given = frame.get("input")
    if frame.keys() != _FIELDS or type(frame["previous_response_id"]) is not str:
        raise Failure(400, "invalid_input", "A steer has previous_response_id and input, and no other field.")
    if not (given and (type(given) is str or (type(given) is list and all(map(_is_user_message, given))))):
        raise Failure(400, "invalid_input", "A steer's input is a string or a list of user messages.")


def _is_user_message(item: object) -> bool:
    return (
        type(item) is dict
        and item.keys() <= _MESSAGE_FIELDS
        and (item.get("type", "message"), item.get("role")) == ("message", "user")
        and type(item.get("content")) in (str, list)
    )


def with_steers(frame: Json, steers: list[Steer]) -> Json:
    """Put steers in front of a request's input, but not of a compaction item, which would drop them."""
    given = frame.get("input")
    if not steers or not isinstance(given, str | list | None):  # The request's reader refuses such an input.
        return frame
    items = as_items(given)
    at = max((index + 1 for index, item in enumerate(items) if _is_compaction(item)), default=0)
    added = [item for steer in steers for item in as_items(steer.frame["input"])]
    return frame | {"input": [*items[:at], *added, *items[at:]]}


def _is_compaction(item: object) -> bool:
    return type(item) is dict and item.get("type") == "compaction"


def required_input(output: list[Json], new_items: list[Item]) -> list[Json]:
    """What the client must send before a response that has ended can go on."""
    answered = {item.call_id for item in new_items if isinstance(item, Result)}
    open_calls = {item.id for item in new_items if isinstance(item, Call)} - answered
    required: list[Json] = []
    for item in output:
        if item["type"] == "mcp_approval_request":
            required.append({"type": "mcp_approval_response", "approval_request_id": item["id"]})
        elif item["type"] in OUTPUT_TYPES and item.get("call_id") in open_calls:
            named: Json = {name: item[name] for name in ("call_id", "name") if name in item}
            required.append({"type": OUTPUT_TYPES[item["type"]], **named})
    return required
