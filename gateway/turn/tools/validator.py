"""A JSON Schema validator that stops at a deadline, whatever the schema and the value.

The libraries that this imports are slow to load, so it is imported by the first check.
"""

import json
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from fractions import Fraction
from functools import lru_cache
from typing import Any

import regex  # type: ignore[import-untyped]
from jsonschema import Draft202012Validator, ValidationError
from jsonschema.validators import extend

from translators.items import Json

_Keyword = Callable[[Any, Any, Any, Json], Any]
_STANDARD = Draft202012Validator.VALIDATORS
_deadline: ContextVar[float] = ContextVar("deadline")
_compiled = lru_cache(1024)(regex.compile)


def allow(seconds: float) -> None:
    """Checks raise TimeoutError once this thread has used this much more CPU. Waiting does not count."""
    _deadline.set(time.thread_time() + seconds)


def _time_left() -> float:
    if (left := _deadline.get() - time.thread_time()) <= 0:
        raise TimeoutError
    return left


def _matches(pattern: str, text: str) -> bool:
    """Unlike `re`, `regex` can be stopped, and lets other threads run meanwhile."""
    return _compiled(pattern).search(text, timeout=_time_left(), concurrent=True) is not None


def _pattern(validator: Any, pattern: str, value: Any, schema: Json) -> Iterator[Any]:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: Json, value: Any, schema: Json) -> Iterator[Any]:
    for pattern, inner in patterns.items() if isinstance(value, dict) else ():
        for name in value:
            if _matches(pattern, name):
                yield from validator.descend(value[name], inner, path=name, schema_path=pattern)


def _additional_properties(validator: Any, inner: Any, value: Any, schema: Json) -> Iterator[Any]:
    """The standard keyword would match `patternProperties` with `re`, so it is given the names instead."""
    if not (isinstance(value, dict) and (patterns := schema.get("patternProperties"))):
        yield from _STANDARD["additionalProperties"](validator, inner, value, schema)
        return
    matched = {name: True for name in value if any(_matches(pattern, name) for pattern in patterns)}
    named = {"properties": schema.get("properties", {}) | matched}
    for error in _STANDARD["additionalProperties"](validator, inner, value, named):
        if inner is False:
            error.message += f"; other names must match {' or '.join(map(repr, patterns))}"
        yield error


def _unique_items(validator: Any, unique: bool, value: Any, schema: Json) -> Iterator[Any]:
    """The standard keyword compares every pair of objects."""
    if unique and isinstance(value, list):
        items = json.loads(json.dumps(value), parse_float=_plain_number)
        spellings = set()
        for item in items:
            _time_left()
            spellings.add(json.dumps(item, sort_keys=True))
        if len(spellings) < len(items):
            yield ValidationError(f"{value!r} has non-unique elements")


def _plain_number(digits: str) -> float:
    """1.0 and 1 are the same number, so they must be spelled alike."""
    return int(number) if (number := float(digits)).is_integer() else number


def _multiple_of(validator: Any, step: float, value: Any, schema: Json) -> Iterator[Any]:
    # A float's `repr` has the decimal digits that were written, which its binary value only nears.
    if validator.is_type(value, "number") and Fraction(repr(value)) % Fraction(repr(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")


def _timed(keyword: _Keyword) -> _Keyword:
    def run(validator: Any, setting: Any, value: Any, schema: Json) -> Any:
        _time_left()
        return keyword(validator, setting, value, schema)

    return run


_KEYWORDS: dict[str, _Keyword] = {
    **_STANDARD,
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "uniqueItems": _unique_items,
    "multipleOf": _multiple_of,
}
Validator = extend(  # type: ignore[no-untyped-call]
    Draft202012Validator, {name: _timed(keyword) for name, keyword in _KEYWORDS.items()}
)
