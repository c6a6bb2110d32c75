"""The compact route. It is a turn that only compacts, and whose reply is the next request's input."""

from collections.abc import Iterable

from translators import events as ev
from translators.errors import Invalid, Warnings
from translators.items import Json, to_json
from translators.surfaces.request import ClientRequest, History
from translators.surfaces.responses import request as responses
from translators.surfaces.responses.listing import listed
from translators.surfaces.responses.reply import ResponsesReply
from translators.transcript.packing import Seal, unpack


def parse(body: Json, warnings: Warnings, seal: Seal, history: History | None = None) -> ClientRequest:
    for name in ("stream", "background", "conversation", "prompt"):
        if body.get(name):
            raise Invalid(name, "can't be used on this route", "unsupported_parameter")
    request = responses.parse({**body, "store": False}, warnings, seal, history)
    request.compact = True
    return request


class CompactReply(ResponsesReply):
    _room = 0
    _system_messages = 0

    def feed(self, events: Iterable[ev.Event]) -> None:
        for event in events:
            if isinstance(event, ev.Compacted):
                self._room, self._system_messages = event.room, len(unpack(event.summary.block["system"]))
            super().feed([event])

    def body(self, ending: ev.Ending) -> Json:
        response = super().body(ending)
        kept = _kept(self.request.new_input, self._room)
        # Any system message before the item replaces all of the item's own, so it is all or none.
        if sum(map(_is_system, kept)) < self._system_messages:
            kept = [item for item in kept if not _is_system(item)]
        if sum(map(_adds_tools, kept)) < len(self.request.added_tools):  # The same holds for added tools.
            kept = [item for item in kept if not _adds_tools(item)]
        return {
            "id": self.id,
            "object": "response.compaction",
            "created_at": self.created,
            "output": [*listed(kept, self.id.removeprefix("resp_")), *response["output"]],
            "usage": response["usage"],
            "turn": response["turn"],
        }


def _kept(items: list[Json], room: int) -> list[Json]:
    """System messages, added tools, and as many of the user's newest messages as fit in `room` characters."""
    kept = []
    for item in reversed(items):
        if item.get("role") == "user":
            room -= len(to_json(item.get("content")))
            if room >= 0:
                kept.append(item)
        elif _is_system(item) or _adds_tools(item):
            kept.append(item)
    return kept[::-1]


def _is_system(item: Json) -> bool:
    return item.get("role") in ("system", "developer") and not _adds_tools(item)


def _adds_tools(item: Json) -> bool:
    return item.get("type") == "additional_tools"
