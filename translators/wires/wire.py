"""What a wire must provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from translators.fit.profiles import Target
from translators.fit.prompt import Prompt
from translators.items import Json
from translators.wires.endings import Endings
from translators.wires.sse import EventSplitter
from translators.wires.step import Step


@dataclass(slots=True)
class WireRequest:
    """An HTTP request, without its host and credentials. One without a body is a GET."""

    path: str
    body: Json | None = None
    headers: dict[str, str] = field(default_factory=dict)


class Decoder(ABC):
    """Reads one reply into a `Step`. A frame of the wrong shape may raise any of `reader.SHAPE_ERRORS`."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.finished = False  # The wire's finish signal has come, though usage may still follow.
        self.done = False  # No more frames are expected.
        self.endings = Endings(step)

    @abstractmethod
    def frame(self, frame: Json) -> None: ...

    @abstractmethod
    def whole(self, body: Json) -> None: ...

    def sentinel(self) -> None:  # noqa: B027
        """Handle `[DONE]`, which only the Chat wire takes as a finish signal."""

    def close(self) -> None:  # noqa: B027
        """Report what had to wait for the last frame of a finished reply."""


class Splitter(Protocol):
    def feed(self, chunk: bytes) -> list[bytes]: ...

    def rest(self) -> bytes: ...


@dataclass(frozen=True, slots=True)
class Lookup:
    """A request other than a model call, and how to read its reply."""

    request: WireRequest
    read: Callable[[Any], Any]
    reply_headers: tuple[str, ...] = ()  # `read` finds these headers among the fields of the body.


@dataclass(frozen=True, slots=True)
class EmbeddingBatch:
    inputs: list[Any]  # Each input is a text or a list of token ids.
    dimensions: int | None
    extra: Json


@dataclass(frozen=True, slots=True)
class Wire:
    encode: Callable[[Prompt], WireRequest]
    decoder: Callable[[Step], Decoder]
    key_header: tuple[str, str] = ("authorization", "Bearer {}")
    stream_type: str = "text/event-stream"
    splitter: Callable[[], Splitter] = EventSplitter
    always_limited: bool = False  # Every request carries an output limit, by default the profile's.
    chains: bool = False  # The provider can store a reply, and then be sent only what follows it.
    versioned_base: bool = False  # The base URL ends with a version, such as /v1.
    relays: bool = False  # Its providers may serve OpenAI's audio, image, moderation and completion routes.
    list_models: Callable[[Target], Lookup] | None = None  # Its result is {model: context window or None}.
    count_tokens: Callable[[Prompt], Lookup] | None = None  # Its result is the number of tokens.
    embed: Callable[[Target, EmbeddingBatch], Lookup] | None = None  # It gives (vectors, tokens or None).
    embed_batch: int = 2048  # The most inputs in one embeddings request.
