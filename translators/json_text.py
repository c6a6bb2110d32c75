"""Read JSON as real clients and models write it."""

import gc
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import orjson

MAX_VALUES = 1_000_000  # Parsed, a value takes up to a hundred bytes, however few it took as text.
_SCAN = 1 << 20
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'",[{'))
_MAX_LEVELS = 200  # This leaves room for the levels that a request or a reply puts around a value.
_OUTLINE = bytes.maketrans(b"123456789[", b"000000000{")  # All digits look alike, as do opening brackets.
_HAS_LONG_NUMBER = re.compile(b"0" * 19).search  # On a call's arguments or a delta, this is faster than `in`.
# An escaped backslash or a whole surrogate pair is captured, so that only half of a pair is left over.
_ESCAPE = re.compile(
    rb"(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE
)
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_CONTROL_ESCAPES = {code: json.dumps(chr(code))[1:-1] for code in range(32)}


class TooManyValues(ValueError):
    pass


def most_values(text: str) -> int:
    """The most values that this text can hold as JSON: each follows a comma or an opening bracket."""
    return text.count(",") + text.count("[") + text.count("{")


def _check_count(data: bytes, limit: int) -> None:
    if len(data.translate(None, _NOT_STRUCTURE)) > limit:
        count_values(data, limit)


def count_values(data: bytes, limit: int) -> int:
    """Count commas and opening brackets outside strings, without building anything."""
    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    if marks.count(b'"') > 4 * limit:  # A value and its name have at most four quotes.
        raise TooManyValues
    count = quotes = 0
    for start in range(0, len(marks), _SCAN):
        pieces = marks[start : start + _SCAN].split(b'"')
        count += sum(map(len, pieces[quotes % 2 :: 2]))
        quotes += len(pieces) - 1
        if count > limit:
            raise TooManyValues
    return count


def loads(data: bytes, max_values: int = MAX_VALUES) -> Any:
    """Half of a surrogate pair, which JavaScript leaves when it cuts an emoji, becomes U+FFFD."""
    if len(data) > max_values:
        _check_count(data, max_values)
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        return orjson.loads(whole_characters(data))


def loads_exact(data: bytes, max_values: int = MAX_VALUES) -> Any:
    """Like `loads`, for text that may hold a tool's arguments, and so an integer beyond 64 bits.

    orjson would round such an integer. It becomes a fragment, which orjson writes back digit for digit.
    orjson also reads deeper text than it can write, and such text raises `RecursionError`.
    """
    value, outline = loads(data, max_values), data.translate(_OUTLINE)
    if len(data) > _MAX_LEVELS and outline.count(b"{") > _MAX_LEVELS and too_deep(value, _MAX_LEVELS):
        raise RecursionError(f"JSON is nested more than {_MAX_LEVELS} levels deep")
    if not _HAS_LONG_NUMBER(outline):
        return value
    return json.loads(whole_characters(data), parse_int=_integer)


def levels(value: Any) -> Iterator[list[Any]]:
    """The values at each depth. The collector lists them far faster than Python can, and reads no text."""
    level = [value]
    while level := gc.get_referents(*level):
        yield level


def too_deep(value: Any, limit: int) -> bool:
    return any(islice(levels(value), limit, None))


def whole_characters(data: bytes) -> bytes:
    """JSON text in which each escape for half of a surrogate pair is replaced by that for U+FFFD."""
    return _ESCAPE.sub(lambda found: found[1] or rb"\ufffd", data)


def mended_arguments(text: str) -> str:
    """The JSON object that a call's arguments stand for, or the same text if they stand for none.

    Models leave raw line breaks in strings, and models and clients encode the whole object a second time.
    """
    with suppress(ValueError, RecursionError):
        inner, value = text, _loads_leniently(text)
        if isinstance(value, str):
            inner, value = value, _loads_leniently(value)
        if isinstance(value, dict):
            mended = _STRING.sub(lambda found: found[0].translate(_CONTROL_ESCAPES), inner)
            loads(mended.encode())  # Unlike `json`, this refuses NaN.
            return mended
    return text


def _loads_leniently(text: str) -> Any:
    _check_count(text.encode(), MAX_VALUES)
    return json.loads(text, strict=False)


def _integer(digits: str) -> int | orjson.Fragment:
    fits = len(digits) <= 20 and -(2**63) <= int(digits) < 2**64
    return int(digits) if fits else orjson.Fragment(digits)
