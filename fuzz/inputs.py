"""The form of every input: three bytes that make a target's choices, and then what is to be parsed."""

from collections.abc import Sequence
from typing import Any, TypeVar

import orjson

T = TypeVar("T")
CHOICES = 3


def make_input(value: Any, *choices: int) -> bytes:
    return bytes(choice % 256 for choice in choices).ljust(CHOICES, b"\0") + orjson.dumps(value)


def split_input(data: bytes) -> tuple[bytes, bytes]:
    return data[:CHOICES].ljust(CHOICES, b"\0"), data[CHOICES:]


def pick(options: Sequence[T], choice: int) -> T:
    return options[choice % len(options)]
