"""What a test tells the simulator to send, and what the simulator tells the test it saw."""

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

Json = dict[str, Any]


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Thinking:
    """Reasoning, signed as the wire signs it. `redacted` sends only the opaque part."""

    text: str = ""
    redacted: bool = False


@dataclass(frozen=True)
class Call:
    """A tool call. String arguments are sent as they are, so they can be malformed.

    Where only an object fits, a malformed string ends the reply as the provider would: Gemini with
    MALFORMED_FUNCTION_CALL, a whole Bedrock reply with malformed_tool_use, and a whole Anthropic reply with
    empty input and max_tokens. The id is left out of comparisons because each wire mints its own.
    """

    name: str
    arguments: Json | str = field(default_factory=dict)
    id: str | None = field(default=None, compare=False)

    @property
    def text(self) -> str:
        if isinstance(self.arguments, str):
            return self.arguments
        return json.dumps(self.arguments, ensure_ascii=False)

    @property
    def object(self) -> Json | None:
        """The arguments as an object, or None if they are malformed."""
        if not isinstance(self.arguments, str):
            return self.arguments
        try:
            value = json.loads(self.arguments or "{}")
        except ValueError:
            return None
        return value if isinstance(value, dict) else None


Block = Text | Thinking | Call


@dataclass(frozen=True)
class Usage:
    """Totals and their parts: `input` includes cache reads and writes, `output` includes reasoning."""

    input: int = 10
    output: int = 5
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0
    cache_write_1h: int = 0  # The part of `cache_write` that has the long lifetime.

    def __post_init__(self) -> None:
        if self.uncached < 0 or self.reasoning > self.output or self.cache_write_1h > self.cache_write:
            raise ValueError("input includes cache_read and cache_write, and output includes reasoning")

    @property
    def uncached(self) -> int:
        return self.input - self.cache_read - self.cache_write


@dataclass(frozen=True)
class Refuse:
    """An HTTP error in the wire's shape. `code` goes where the wire keeps its machine-readable reason."""

    status: int
    message: str = "The simulator was scripted to fail."
    code: str | None = None
    retry_after: float | str | None = None
    _: KW_ONLY
    param: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Raw:
    body: bytes | str
    status: int = 200
    content_type: str = "application/json"
    headers: Mapping[str, str] = field(default_factory=dict)


# A number of frames (negative counts from the end), or a place that means the same on every wire:
# "content" is just after the first delta, and "ending" is just before the finish signal.
Position = int | Literal["content", "ending"]


@dataclass(frozen=True)
class Faults:
    """How a reply goes wrong.

    On a whole (unstreamed) reply, `cut_after` and `garbage_at` leave half of the body, `error_after` makes
    it an HTTP error, and `stall_after` stalls between the headers and the body.
    """

    cut_after: Position | None = None  # Where to end the body early.
    cut_at_byte: int | None = None
    abort: bool = False  # Drop the connection where the body ends, instead of finishing it cleanly.
    error_after: Position | None = None  # Where to end the stream with `error` as a frame.
    error: Refuse = Refuse(503, "Overloaded")
    bare_error: bool = False  # Send that error as multi-line JSON with no "data:", as Gemini does.
    garbage_at: Position | None = None  # Where to insert a frame that does not parse.
    repeat_ending: bool = False
    crlf: bool = False
    stall: float = 0  # Seconds of silence, before the headers unless `stall_after` is given.
    stall_after: Position | None = None
    ping_every: float | None = None  # Seconds between keep-alives in a stalled stream. Bedrock has none.
    delay: float = 0  # Seconds between frames.
    split: int | None = None  # Bytes in each write.


DEFAULT_USAGE = Usage()


class Reply:
    """A model's answer, written in the form of whichever wire asks for it.

    `stop` is "end" (the default, also with calls), "length", "filter" or a raw value of the wire.
    `usage=None` reports none where the wire allows that. `chunk` is the number of characters per delta;
    by default a block takes three. Other keywords are the fields of `Faults`.
    """

    def __init__(
        self,
        *blocks: Block | str,
        stop: str | None = None,
        usage: Usage | Mapping[str, int] | None = DEFAULT_USAGE,
        chunk: int | None = None,
        headers: Mapping[str, str] | None = None,
        **faults: Any,
    ) -> None:
        self.blocks = tuple(Text(block) if isinstance(block, str) else block for block in blocks)
        self.stop = stop or "end"
        self.usage = Usage(**usage) if isinstance(usage, Mapping) else usage
        self.chunk = chunk
        self.headers = headers or {}
        self.faults = Faults(**faults)

    def __repr__(self) -> str:
        return f"Reply({', '.join(map(repr, self.blocks))}, stop={self.stop!r})"

    @property
    def calls(self) -> list[Call]:
        return [block for block in self.blocks if isinstance(block, Call)]

    @property
    def thinks(self) -> bool:
        return any(isinstance(block, Thinking) for block in self.blocks)

    def deltas(self, text: str) -> list[str]:
        size = self.chunk or max(1, -(-len(text) // 3))
        return [text[start : start + size] for start in range(0, len(text), size)]

    def stop_reason(self, *, end: str, calls: str, length: str, filter: str) -> str:
        names = {"end": calls if self.calls else end, "length": length, "filter": filter}
        return names.get(self.stop, self.stop)


@dataclass
class Seen:
    """One request. The fields from `system` on read the same on every wire.

    On a chained Responses request they cover the stored history too: they are what the model would see.
    """

    wire: str
    model: str
    path: str = ""
    query: str = ""
    headers: dict[str, str] = field(default_factory=dict)  # The names are in lower case.
    raw: bytes = field(default=b"", repr=False)
    body: Json = field(default_factory=dict)
    stream: bool = False
    action: str = "generate"  # One of "generate", "count", "embed" and "list", or a relayed route's path.
    refusal: str | None = None  # Why the simulator refused the request. A scripted `Refuse` does not count.
    disconnected: bool = False  # Whether the caller left before the reply ended.

    system: str = ""
    tools: list[str] = field(default_factory=list)
    user_texts: list[str] = field(default_factory=list)
    assistant_texts: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    signatures: list[str] = field(default_factory=list)  # The opaque reasoning that was sent back.
    last: str = ""  # Who spoke last: "user", "assistant" or "tool".

    def add_text(self, role: str, text: str) -> None:
        if role in ("system", "developer"):
            self.system += f"\n\n{text}" if self.system else text
        else:
            self.last = "user" if role == "user" else "assistant"
            (self.user_texts if role == "user" else self.assistant_texts).append(text)

    def add_call(self, name: str, arguments: Json | str, id: str | None) -> None:
        parsed = Call(name, arguments).object
        self.calls.append(Call(name, arguments if parsed is None else parsed, id))
        self.last = "assistant"

    def add_result(self, text: str) -> None:
        self.results.append(text)
        self.last = "tool"


Answer = Reply | Refuse | Raw
Entry = Answer | Callable[[Seen], Answer | Awaitable[Answer]]
