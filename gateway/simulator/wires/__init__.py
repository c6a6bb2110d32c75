"""A module per wire, each with the same few functions."""

from collections.abc import Iterator
from typing import Protocol

from ..exchange import Exchange
from ..framing import Frame
from ..script import Json, Refuse, Reply
from . import anthropic, bedrock, gemini, openai_chat, openai_responses


class Wire(Protocol):
    STREAM_TYPE: str
    PING: bytes
    GARBAGE: bytes

    def read(self, x: Exchange) -> None:
        """Fill in the neutral reading of the request."""

    def check(self, x: Exchange) -> None:
        """Raise `Refused` if the provider would refuse the request."""

    def whole(self, reply: Reply, x: Exchange) -> Json: ...

    def stream(self, reply: Reply, x: Exchange) -> Iterator[Frame]: ...

    def error(self, refuse: Refuse) -> Json: ...

    def error_frames(self, refuse: Refuse, position: int) -> list[bytes]: ...

    def measure(self, x: Exchange) -> Json:
        """The answer to a token count or an embedding request."""

    def listing(self, models: list[str]) -> Json: ...


BY_NAME: dict[str, Wire] = {
    "anthropic": anthropic,
    "gemini": gemini,
    "openai-chat": openai_chat,
    "openai-responses": openai_responses,
    "bedrock": bedrock,
}
WIRES = tuple(BY_NAME)
