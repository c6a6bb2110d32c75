"""Show a client its calls while the model writes them, without ever making them runnable."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from gateway.turn.tools.partial_arguments import PartialArguments, PartialInput
from translators.errors import ProviderFailure
from translators.events import CallDelta, CallStart, ClientCallDelta, ClientCallStart, Event
from translators.fit.toolset import wire_name
from translators.items import Call, Tool, parse_arguments
from translators.surfaces.reply import Reply
from translators.wires.step import OpenCall, Step


@dataclass(slots=True)
class _Draft:
    """A call that the model has begun."""

    start: CallStart
    call: OpenCall
    arguments: PartialArguments
    tool: Tool | None = None  # This is set once the client has been shown the call's start.


class CallStream:
    """Calls start in the model's order, so one that can't stream holds back those after it."""

    def __init__(self, tools: dict[str, Tool], give_id: Callable[[Call, Step], None], reply: Reply) -> None:
        self._tools = tools
        self._give_id = give_id
        self._needs_object = reply.request.runs_partial_json
        self._have_status = reply.calls_have_status
        self._drafts: list[_Draft] = []
        self._limit: float = 0  # The calls from this index on arrive whole.

    @property
    def open(self) -> bool:
        """Whether the client has been shown the start of a call."""
        return any(draft.tool for draft in self._drafts)

    def read(self, event: CallStart | CallDelta, step: Step) -> list[Event]:
        """What the client is to see of this event."""
        if isinstance(event, CallStart) and not event.index:  # A step that is retried begins here again.
            self._drafts, self._limit = [], inf if self._have_status else 1
        if event.index >= self._limit:
            return []
        if isinstance(event, CallStart):
            self._drafts.append(self._draft(event, step))
            return []
        draft = self._drafts[event.index]
        if not (piece := draft.arguments.add(event.arguments)):
            return []
        starts = [] if draft.tool else self._begin(self._drafts[: event.index + 1], step)
        if not draft.tool:
            self._limit = event.index
            return []
        return [*starts, ClientCallDelta(draft.call.item.id, piece)]

    def _draft(self, start: CallStart, step: Step) -> _Draft:
        call = step.call_at(start.index)
        tool = self._tools.get(call.item.name)
        return _Draft(start, call, PartialInput() if tool and tool.kind == "custom" else PartialArguments())

    def _begin(self, drafts: list[_Draft], step: Step) -> list[Event]:
        """Start each of these calls that has not started, or none if any of them can't."""
        waiting = [draft for draft in drafts if not draft.tool]
        if not all(self._can_begin(draft, step) for draft in waiting):
            return []
        starts: list[Event] = []
        for draft in waiting:
            call = draft.call.item
            self._give_id(call, step)
            draft.tool = self._tools[call.name]
            starts.append(ClientCallStart(call, draft.tool, draft.start.block))
        return starts

    def _can_begin(self, draft: _Draft, step: Step) -> bool:
        name, is_text = draft.call.item.name, isinstance(draft.arguments, PartialInput)
        # An empty call beside another of its name may be a stray piece of that one, and then is withdrawn.
        if not draft.call.pieces and sum(call.name == name for call in step.calls) > 1:
            return False
        # Other kinds of call, and arguments with aliases, are rewritten once they are whole.
        if name not in self._tools or wire_name(name) in step.prompt.toolset.aliases:
            return False
        kind = self._tools[name].kind
        return (kind == "custom" and self._have_status) if is_text else kind == "function"

    def check(self) -> None:
        """Raise if a finished call is not the one that the client saw begin, or would be misread."""
        for draft in self._drafts:
            if draft.tool:
                self._check(draft, draft.tool)

    def _check(self, draft: _Draft, tool: Tool) -> None:
        call = draft.call.item
        draft.arguments.keep_spacing(call)
        differs = draft.arguments.unsent(call) is None
        if (self._needs_object or differs) and parse_arguments(call.arguments) is None:
            raise ProviderFailure("malformed_call", f"The model's call of '{call.name}' is not valid JSON.")
        if differs or draft.call.withdrawn or call.name != tool.name:
            raise ProviderFailure("damaged", "The provider changed a call after its start had been streamed.")

    def unsent(self, call: Call) -> str | None:
        """What the client still lacks of a finished call, if it has been shown that call's start."""
        for draft in self._drafts:
            if draft.tool and draft.call.item is call:
                return draft.arguments.unsent(call)
        return None
