"""Chat's `conversation_id`. A conversation is stored as Responses items, whichever surface adds to it."""

from collections.abc import Iterable
from dataclasses import replace

from translators.errors import Invalid
from translators.events import Ending, Event, ToolsListed
from translators.items import Json, Message
from translators.surfaces.chat.functions import pair_results
from translators.surfaces.chat.reply import ChatReply
from translators.surfaces.fields import each, get
from translators.surfaces.request import ClientRequest, History, HistoryRef
from translators.surfaces.responses.input import read_input
from translators.surfaces.responses.listing import from_transcript
from translators.surfaces.responses.reply import ResponsesReply
from translators.transcript.packing import Seal


def find_history(body: Json) -> HistoryRef | None:
    conversation_id, parent_id = get(body, "conversation_id", str), get(body, "parent_id", str)
    if conversation_id is None:
        if parent_id is not None:
            raise Invalid("parent_id", "needs conversation_id")
        return None
    only_system = all(each(body, "messages", lambda message: message.get("role") in ("system", "developer")))
    return HistoryRef(conversation_id=conversation_id, parent_id=parent_id, regenerate=only_system)


def join_history(request: ClientRequest, history: History, seal: Seal) -> None:
    """Put the conversation between the request's system prompt and its new messages."""
    if request.store is False:
        raise Invalid("conversation_id", "stores the turn, so it can't go with 'store': false")
    items = request.for_model.items
    is_system = [isinstance(item, Message) and item.role == "system" for item in items]
    start = [*is_system, False].index(False)
    system, new = items[:start], items[start:]
    servers = request.servers.copy()
    stored = read_input(request, {}, "input", seal, history.items)
    request.servers = servers  # Chat can't show the approvals that a server from the history may ask for.
    if not (stored or new):
        raise Invalid("messages", "must not be empty")
    stored_system = read_input(request, {}, "input", seal, history.system)
    if request.calls_lack_ids:
        pair_results([*stored, *new])
    request.new_input = from_transcript(new)
    request.new_system = from_transcript(system) if system != stored_system else []
    request.for_model.items = [*(system or stored_system), *stored, *new]


def make_reply(request: ClientRequest, token: str, created: int, seal: Seal) -> ChatReply:
    if request.body.get("conversation_id"):
        return _ConversationReply(request, token, created, seal)
    return ChatReply(request, token, created)


class _ConversationReply(ChatReply):
    def __init__(self, request: ClientRequest, token: str, created: int, seal: Seal) -> None:
        super().__init__(request, token, created)
        self._as_items = ResponsesReply(replace(request, body={}, stream=False), token, created, seal)

    def feed(self, events: Iterable[Event]) -> None:
        shown = [event for event in events if not isinstance(event, ToolsListed)]
        super().feed(shown)
        self._as_items.feed(shown)

    def conversation_items(self, ending: Ending, entry_id: str) -> list[Json]:
        items = self._as_items.conversation_items(ending, entry_id)
        if messages := [item for item in items if item["type"] == "message"]:
            messages[-1]["id"] = entry_id
        if self.tool_events:  # A client that reloads the conversation then has them as they were sent.
            items[-1]["tool_events"] = self.tool_events
        return items
