"""What a file of guards uses. The decorator only sets an attribute, which the loader reads."""

import inspect
from collections.abc import Callable
from typing import Any, Literal, TypeVar, get_args

F = TypeVar("F", bound=Callable[..., Any])
Stage = Literal["input", "output", "tool_result"]


class Refusal(Exception):
    """A guard raises this to end the request. The client is shown the message."""


def guard(*, on: Stage) -> Callable[[F], F]:
    """Pass texts through a function, sync or async, that returns each one, changed or not.

    A second parameter gets the caller's `ToolContext`. Repeat the decorator to guard several stages.

    on: "input" for all that a client sends, "output" for all that a model writes, or "tool_result".
    """
    if on not in get_args(Stage):
        raise ValueError(f"gateway.guard takes on='input', 'output' or 'tool_result', not {on!r}")

    def mark(function: F) -> F:
        if not inspect.isroutine(function):
            raise TypeError("gateway.guard marks a function")
        vars(function)["_turngate_guard"] = stages_of(function) | {on}
        return function

    return mark


def stages_of(value: object) -> frozenset[Stage]:
    # Only functions are inspected: a lazy proxy among a module's globals may raise on any attribute.
    return getattr(value, "_turngate_guard", frozenset()) if inspect.isroutine(value) else frozenset()
