"""Where a turn's events go: into its reply, and from there to whatever carries the reply."""

from collections.abc import Awaitable, Callable

from gateway.providers.attempt import Attempt
from gateway.turn.tools.call_stream import CallStream
from translators import events as ev
from translators.events import CallDelta, CallEnd, CallStart, Event, NativeEvent
from translators.items import Call
from translators.surfaces.reply import Reply
from translators.wires.step import Step

_CALL_EVENTS = (CallStart, CallDelta, CallEnd)
Flush = Callable[[], Awaitable[None]]


def shown(events: list[Event], step: Step, calls: CallStream | None = None) -> list[Event]:
    """A step's events. Of its calls there is only what `calls` streams, since the loop hands them over."""
    kept: list[Event] = []
    is_native = bool(step.prompt.source)
    for event in events:
        if type(event) not in _CALL_EVENTS:
            if not is_native or isinstance(event, NativeEvent):
                kept.append(event)
        elif calls and isinstance(event, CallStart | CallDelta):
            kept += calls.read(event, step)
    return kept


def is_prose(event: Event) -> bool:
    if isinstance(event, ev.NativeFrame | ev.NativeBlock):
        return event.block is not None and event.block["type"] == "text"
    return isinstance(event, ev.TextDelta | ev.Citation | ev.Logprobs | ev.Phase)


class TurnOutput:
    def __init__(self, reply: Reply, flush: Flush) -> None:
        self.reply = reply
        self.add = reply.feed
        self.flush = flush
        self.streaming = reply.streaming
        # The client has seen some of this step, which is not in the transcript yet.
        self.partly_shown: Step | None = None
        self.calls: CallStream | None = None  # This is set while the current step's calls may stream.
        self.forwarded: dict[Step, list[Event]] | None = None  # If this is set, it collects steps' events.
        self._warnings = reply.request.warnings

    def unsent(self, call: Call) -> str | None:
        """What the client still lacks of a finished call, if that has been streaming."""
        return self.calls.unsent(call) if self.calls else None

    async def forward(self, attempt: Attempt, step: Step) -> None:
        """Show a running step's new events."""
        taken = step.take_events()
        if self.forwarded is not None:
            self.forwarded.setdefault(step, []).extend(taken)
        if events := shown(taken, step, self.calls):
            # A reply's own fields are not content, so the step can still be retried.
            if not attempt.sent and any(type(event) is not ev.NativeFields for event in events):
                attempt.sent, self.partly_shown = True, step
                self._warnings.messages |= attempt.warnings.messages  # They must be in time for the headers.
            self.add(events)
            await self.flush()
