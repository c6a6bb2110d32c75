"""How a request tells the stand-in provider what to answer: a line of its prompt, which any wire carries."""

import re
from dataclasses import dataclass
from typing import Self

RESULT = "exit status 0"  # Each tool result holds this once, so that the provider can count them.
OUTPUT_TOKENS = 25  # Every reply reports this many.
_WORDS = ("The  ", "quick", " fox ", "jumps", ", so ")
DELTA_SIZE = 5
_PATTERN = re.compile(rb"CUE deltas (\d+) gap (\d+) results (\d+) rounds (\d+)")


@dataclass(frozen=True, slots=True)
class Cue:
    deltas: int = 20
    gap_ms: int = 0  # The pause between frames. With none, a stream goes out in one write.
    results: int = 0  # The tool results in the history. The provider refuses a request that lost any.
    rounds: int = 0  # The tool calls to make, one in each reply, before answering.

    def __str__(self) -> str:
        return f"CUE deltas {self.deltas} gap {self.gap_ms} results {self.results} rounds {self.rounds}"

    @classmethod
    def find(cls, body: bytes) -> Self | None:
        """The last cue counts, so that a history can grow without any change to its start."""
        found = _PATTERN.match(body, body.rfind(b"CUE deltas "))
        return cls(*map(int, found.groups())) if found else None

    @property
    def answer(self) -> str:
        return "".join(_WORDS[i % len(_WORDS)] for i in range(self.deltas))
