"""Read a client's JSON, with errors that name the field. A null is taken as absent."""

import json
import re
from collections.abc import Callable, Collection
from typing import TypeVar

import orjson

from translators.errors import Failure, Invalid
from translators.items import Json
from translators.json_text import MAX_VALUES, TooManyValues, levels, loads, most_values, too_deep

T = TypeVar("T")
MAX_DEPTH = 128
MAX_ITEMS = 100_000  # This is Anthropic's limit on messages, the highest that a provider states.
_SHORT = 4096
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"
_NEXT_FIELD = re.compile(r'\s*[{,]\s*"((?:[^"\\]|\\.)*+)"\s*:\s*')
_TYPE_NAMES = {str: "a string", int: "an integer", bool: "true or false", list: "an array", dict: "an object"}


def read_body(raw: bytes) -> Json:
    try:
        body = loads(raw.removeprefix(b"\xef\xbb\xbf"))
    except TooManyValues:
        raise _too_many(f"The body has more than {MAX_VALUES:,} JSON values.") from None
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg and (name := _unfinished_field(error.doc[: error.pos])):
            raise Invalid(name[:100], _TOO_DEEP) from None
        raise Failure(400, "invalid_json", f"The body is not valid JSON: {error}.") from None
    if not isinstance(body, dict):
        raise Failure(400, "invalid_json", "The body must be a JSON object.")
    # In a short body, counting brackets is quicker than looking at the levels.
    may_be_deep = len(raw) > _SHORT or raw.count(b"{") + raw.count(b"[") > MAX_DEPTH
    if may_be_deep and too_deep(body, MAX_DEPTH):
        name = next(name for name, value in body.items() if too_deep([value], MAX_DEPTH))
        raise Invalid(name[:100], _TOO_DEEP)
    if len(raw) > MAX_ITEMS:
        _check_items(body)
    if len(raw) > MAX_VALUES:
        _check_arguments(body)
    return body


def _too_many(message: str) -> Failure:
    return Failure(413, "request_too_large", message)


def _check_items(body: Json) -> None:
    for name, value in body.items():
        # An array of numbers is the tokens of one text.
        if type(value) is list and len(value) > MAX_ITEMS and type(value[0]) is not int:
            raise _too_many(f"'{name[:100]}' has more than {MAX_ITEMS:,} items.")


def _check_arguments(body: Json) -> None:
    """Calls' arguments are JSON in strings, which are parsed later and held all at once."""
    texts = (each.get("arguments") for level in levels(body) for each in level if type(each) is dict)
    if sum(most_values(text) for text in texts if type(text) is str) > MAX_VALUES:
        raise _too_many(f"The arguments of the body's tool calls have more than {MAX_VALUES:,} JSON values.")


def _unfinished_field(start: str) -> str | None:
    """The top-level field in which the start of a body breaks off."""
    decoder, at = json.JSONDecoder(), 0
    while field := _NEXT_FIELD.match(start, at):
        try:
            _, at = decoder.raw_decode(start, field.end())
        except (ValueError, RecursionError):
            return field[1]
    return None


def get(holder: Json, name: str, kind: type[T]) -> T | None:
    value = holder.get(name)
    if value is None or type(value) is kind:
        return value
    if kind is int and type(value) is float and value.is_integer() and abs(value) < 2**63:
        return kind(value)  # type: ignore[call-arg]
    raise Invalid(name, f"must be {_TYPE_NAMES[kind]}", "invalid_type")


def need(holder: Json, name: str, kind: type[T]) -> T:
    value = holder.get(name)
    if type(value) is kind:
        return value
    if (value := get(holder, name, kind)) is None:
        raise Invalid(name, "is required", "missing_required_parameter")
    return value


def flag(holder: Json, name: str) -> bool:
    return get(holder, name, bool) or False


def one_of(holder: Json, name: str, choices: Collection[str]) -> str:
    value = get(holder, name, str)
    if value is not None and value not in choices:
        raise Invalid(name, f"must be one of {', '.join(choices)}")
    return value or ""


def number(holder: Json, name: str, low: float, high: float) -> float | None:
    value = holder.get(name)
    if value is not None and (type(value) not in (int, float) or not low <= value <= high):
        raise Invalid(name, f"must be a number from {low} to {high}")
    return value


def positive(holder: Json, name: str) -> int | None:
    value = get(holder, name, int)
    if value is not None and not 0 < value < 2**31:
        raise Invalid(name, "must be a positive integer")
    return value


def strings(holder: Json, name: str) -> list[str]:
    values = get(holder, name, list) or []
    if not all(type(value) is str for value in values):
        raise Invalid(name, "must be an array of strings", "invalid_type")
    return values


def inside(holder: Json, name: str, read: Callable[[Json], T]) -> T:
    """Read a nested object, which is empty if it is absent."""
    value = get(holder, name, dict) or {}
    try:
        return read(value)
    except Invalid as error:
        raise error.within(name) from None


def each(holder: Json, name: str, read: Callable[[Json], T]) -> list[T]:
    """Read an array of objects."""
    values = get(holder, name, list) or ()
    results: list[T] = []
    try:
        for value in values:
            if type(value) is not dict:
                raise Invalid("", "must be an object", "invalid_type")
            results.append(read(value))
    except Invalid as error:
        raise error.within(f"{name}[{len(results)}]") from None
    return results
