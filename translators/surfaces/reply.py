"""What every surface's reply provides, and the fields that OpenAI's surfaces share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from translators.errors import Failure
from translators.events import Ending, Event, ToolCall, ToolOutput, Usage
from translators.items import Json, Result, Text
from translators.surfaces.request import ClientRequest

ReplyEvent = tuple[bytes, bytes]  # An event's name, which may be empty, and its data.
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class Reply(ABC):
    """Folds a turn's events into one reply. If it streams, it also yields the surface's own events."""

    # Clients tell an unfinished call by its own status, so several can be open, and free text can stream.
    calls_have_status = False
    # A request for several choices gets a reply for each. The first is sent, and speaks for these too.
    others: Sequence["Reply"] = ()

    def __init__(self, request: ClientRequest, reply_id: str, created: int) -> None:
        self.request = request
        self.id = reply_id
        self.created = created
        self.streaming = request.stream or request.background
        self.pending: list[ReplyEvent] = []
        self.sequence = 0  # The number of the next event, on a surface that numbers them.
        self.tool_events: list[Json] = []

    def take(self) -> list[ReplyEvent]:
        """The events since the last call, for a transport to frame."""
        events = self.pending.copy()
        self.pending.clear()  # The other choices add to this same list.
        return events

    @abstractmethod
    def feed(self, events: Iterable[Event]) -> None: ...

    @abstractmethod
    def text(self) -> str:
        """All the text that the client has been shown."""

    @abstractmethod
    def body(self, ending: Ending) -> Json:
        """The whole reply."""

    @abstractmethod
    def error_body(self, ending: Ending, error: Failure) -> Json:
        """The reply to a turn that failed before its stream began."""

    @abstractmethod
    def close(self, ending: Ending) -> None:
        """Yield the last events."""

    def heartbeat(self) -> None:
        """Yield an event that changes nothing. An empty one asks the transport for its own keep-alive."""
        self.pending.append((b"", b""))

    def opening(self) -> Json:
        """The reply before it has any output. Only a surface with background turns needs this."""
        raise NotImplementedError

    def conversation_items(self, ending: Ending, entry_id: str) -> list[Json]:
        """The reply as a conversation stores it. Only a surface with conversations needs this."""
        raise NotImplementedError


def openai_error(failure: Failure, tool_events: list[Json] | None = None) -> Json:
    status = failure.status
    kind = _ERROR_TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    if failure.code == "insufficient_quota":
        kind = failure.code
    error = {"message": failure.message, "type": kind, "param": failure.param, "code": failure.code}
    return {"error": error, "tool_events": tool_events} if tool_events else {"error": error}


def turn_json(ending: Ending) -> Json:
    return {
        "outcome": str(ending.outcome),
        "raw_stop_reason": ending.raw_stop_reason,
        "provider": ending.provider,
        "model": ending.model,
        "steps": ending.steps,
        "attempts": ending.attempts,
        "warnings": ending.warnings,
    }


def usage_json(usage: Usage, prompt: str, completion: str) -> Json:
    """`prompt` and `completion` are the surface's words for input and output tokens."""
    counts: Json = {
        f"{prompt}_tokens": usage.input,
        f"{completion}_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
        f"{prompt}_tokens_details": {
            "cached_tokens": usage.cache_read,
            "cache_write_tokens": usage.cache_write,
            "cache_write_5m_tokens": usage.cache_write - usage.cache_write_1h,
            "cache_write_1h_tokens": usage.cache_write_1h,
        },
        f"{completion}_tokens_details": {"reasoning_tokens": usage.reasoning},
        "cost": usage.cost and round(usage.cost, 12),
    }
    if usage.estimated:
        counts["estimated"] = True
    return counts


def output_text(result: Result) -> str:
    return "\n\n".join([part.text if isinstance(part, Text) else f"[{part.mime}]" for part in result.parts])


def call_event(event: ToolCall, text_offset: int) -> Json:
    call = event.call
    value = {"id": call.id, "name": event.name, "arguments": call.arguments, "step": event.step}
    return {"type": "tool_call", "value": {**value, "text_offset": text_offset}}


def output_event(event: ToolOutput) -> Json:
    result = event.result
    value = {"id": result.call_id, "name": event.name, "step": event.step, "output": output_text(result)}
    failure = {"error": result.error, "permanently_failed": event.permanently_failed}
    return {"type": "tool_output", "value": value | failure}
