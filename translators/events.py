"""What happens during a turn: any number of events, then one `Ending`.

Wires produce the events from `TextDelta` to `NativeBlock`, and the engine the rest. Surfaces render them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from translators.errors import Failure
from translators.items import Call, Item, Json, Media, Native, Reasoning, Result, Tool


@dataclass(slots=True)
class TextDelta:
    text: str


@dataclass(slots=True)
class RefusalDelta:
    text: str


@dataclass(slots=True)
class ReasoningDelta:
    text: str


@dataclass(slots=True)
class ReasoningDone:
    """A whole reasoning block. It is sent once, even if it has a signature and no text."""

    item: Reasoning


@dataclass(slots=True)
class CallStart:
    """The model has begun a call. `index` counts the calls of the step, whose deltas can interleave."""

    index: int
    id: str
    name: str
    block: Json | None = None  # The call's opening as the provider wrote it, in a step with native events.


@dataclass(slots=True)
class CallDelta:
    index: int
    arguments: str


@dataclass(slots=True)
class CallEnd:
    """The whole call, after the provider's finish signal.

    Its name and arguments override the start and the deltas, since some servers revise what they have sent.
    """

    index: int
    call: Call


@dataclass(slots=True)
class Phase:
    """The text that follows is a new message of this phase."""

    name: str


@dataclass(slots=True)
class Citation:
    """`start` and `end` count back from the end of the text so far, so they fit any split into messages."""

    url: str
    title: str
    start: int
    end: int

    def to_json(self, length: int) -> Json:
        """The fields of OpenAI's `url_citation`, in a text that has `length` characters so far."""
        start, end = max(0, length - self.start), max(0, length - self.end)
        return {"url": self.url, "title": self.title, "start_index": start, "end_index": end}


@dataclass(slots=True)
class Logprobs:
    entries: list[Json]


@dataclass(slots=True)
class Generated:
    media: Media
    details: Json = field(default_factory=dict)  # The other fields of an `image_generation_call` item.


# These are the Responses items of tools that a provider runs, each with the prefix of its ids.
HOSTED_ITEMS = {
    "web_search_call": "ws",
    "file_search_call": "fs",
    "code_interpreter_call": "ci",
    "shell_call": "sh",
    "shell_call_output": "sho",
}


def runs_in_container(shell_call: Json) -> bool:
    """Any other shell call is for the client to run."""
    environment = shell_call.get("environment")
    return isinstance(environment, dict) and str(environment.get("type")).startswith("container")


@dataclass(slots=True)
class Hosted:
    """A record of a tool that the provider ran, as a Responses item without its id."""

    item: Json

    @classmethod
    def search(cls, queries: list[object]) -> "Hosted":
        texts = [query for query in queries if isinstance(query, str)]
        action = {"type": "search", "query": texts[0] if texts else "", "queries": texts}
        return cls({"type": "web_search_call", "status": "completed", "action": action})


@dataclass(slots=True)
class NativeFields:
    """A step in the client's own dialect has begun. These are its reply's fields, apart from the content.

    Such a step is shown through the native events alone.
    """

    fields: Json
    in_delta: set[str]  # A stream gave these fields as changes to the message, and not beside those.


@dataclass(slots=True)
class NativeFrame:
    """A frame as the provider sent it. Its `block`, if it has one, is whole after that block's last frame."""

    frame: Json
    block: Json | None


@dataclass(slots=True)
class NativeBlock:
    """A whole block as the provider made it, for which no frames were reported."""

    block: Json


@dataclass(slots=True)
class ClientCallStart:
    """The client is to see this call being written. It must not be able to run it before its `ClientCall`.

    If the step fails or is cut off, that never comes. Only a reply whose calls have a status gets several.
    """

    call: Call
    tool: Tool
    block: Json | None


@dataclass(slots=True)
class ClientCallDelta:
    """More of a custom tool's input, or of a function's arguments, which never add up to whole JSON."""

    call_id: str
    piece: str


@dataclass(slots=True)
class ClientCall:
    """A whole call for the client to run. Only a step that finished hands any over."""

    call: Call
    tool: Tool | None
    unsent: str | None = None  # This is what its deltas left out, if it had a `ClientCallStart`.


@dataclass(slots=True)
class ToolCall:
    call: Call
    name: str  # The tool's name on its own server.
    step: int
    approved_as: str = ""  # The call's id in the approval request, if there was one.


@dataclass(slots=True)
class ToolOutput:
    result: Result
    name: str
    step: int
    permanently_failed: bool = False


@dataclass(slots=True)
class ToolsListed:
    server: str
    tools: list[Json]  # The tools, in the form of an `mcp_list_tools` item.


@dataclass(slots=True)
class ApprovalRequest:
    call: Call
    name: str


@dataclass(slots=True)
class HiddenItems:
    """What the turn has added since the last such event, for a client that must carry it back sealed."""

    items: list[Item]


@dataclass(slots=True)
class Compacting:
    """More of the summary that the client asked for has been written."""


@dataclass(slots=True)
class Compacted:
    """The history was replaced by this summary, which the client carries back sealed."""

    summary: Native
    room: int  # This many characters of the user's own messages fit well beside it.


CallEvent = CallStart | CallDelta | CallEnd
NativeEvent = NativeFields | NativeFrame | NativeBlock
Event = (
    TextDelta
    | RefusalDelta
    | ReasoningDelta
    | ReasoningDone
    | CallEvent
    | Phase
    | Citation
    | Logprobs
    | Generated
    | Hosted
    | NativeEvent
    | ClientCallStart
    | ClientCallDelta
    | ClientCall
    | ToolCall
    | ToolOutput
    | ToolsListed
    | ApprovalRequest
    | HiddenItems
    | Compacting
    | Compacted
)


class Stop(StrEnum):
    """Why a provider ended a step. Any other reason is a failure."""

    END = "end"
    LENGTH = "length"
    FILTER = "filter"
    CONTEXT = "context"
    PAUSE = "pause"  # The reply is unfinished, and the model continues when it is sent back.


class Outcome(StrEnum):
    COMPLETED = "completed"
    LENGTH = "length"
    CONTENT_FILTER = "content_filter"
    STEP_CAP = "step_cap"
    CONTEXT_FULL = "context_full"
    STEERED = "steered"
    INTERRUPTED = "interrupted"
    FAILED = "failed"
    TIME_LIMIT = "time_limit"
    STALLED = "stalled"
    CANCELLED = "cancelled"
    REFUSED = "refused"  # Only a record has this outcome. The client gets an error.


@dataclass  # Every record holds it, and orjson takes three times as long to write a class with slots.
class Usage:
    """`input` includes the cache counts, `cache_write` its long-lived parts, and `output` the reasoning."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    reasoning: int = 0
    estimated: bool = False
    cost: float | None = 0.0  # In US dollars, or None if any part has no known price.
    cache_write_12h: int = 0
    service_tier: str = ""  # As the provider reported it. A sum has the last one.

    def add(self, other: "Usage") -> None:
        self.input += other.input
        self.output += other.output
        self.cache_read += other.cache_read
        self.cache_write += other.cache_write
        self.cache_write_1h += other.cache_write_1h
        self.cache_write_12h += other.cache_write_12h
        self.service_tier = other.service_tier or self.service_tier
        self.reasoning += other.reasoning
        self.estimated |= other.estimated
        self.cost = None if self.cost is None or other.cost is None else self.cost + other.cost


@dataclass(slots=True)
class Ending:
    outcome: Outcome
    usage: Usage
    error: Failure | None = None
    answered: bool = False  # The model finished its reply.
    raw_stop_reason: str | None = None
    provider: str | None = None
    model: str | None = None
    steps: int = 0
    attempts: int = 0
    warnings: list[str] = field(default_factory=list)
    last_usage: Usage | None = None  # This is the last step's part of `usage`.
    conversation: Json | None = None  # The ids of the conversation and of this reply in it.
    ended_at: int | None = None  # In seconds since the epoch.
    choices: Sequence["Ending"] = ()  # How each choice ended, if the turn had several.
