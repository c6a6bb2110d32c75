"""Read JSON as real clients and models write it."""

import json
import re
from contextlib import suppress
from typing import Any

import orjson

_MAX_LEVELS = 200  # This leaves room for the levels that a request or a reply puts around a value.
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_LONG_NUMBER = b"0" * 19
# An escaped backslash or a whole surrogate pair is captured, so that only half of a pair is left over.
_ESCAPE = re.compile(
    rb"(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE
)
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_CONTROL_ESCAPES = {code: json.dumps(chr(code))[1:-1] for code in range(32)}


def loads(data: bytes) -> Any:
    """Half of a surrogate pair, which JavaScript leaves when it cuts an emoji, becomes U+FFFD."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        return orjson.loads(whole_characters(data))


def loads_exact(data: bytes) -> Any:
    """Like `loads`, for text that may hold a tool's arguments, and so an integer beyond 64 bits.

    orjson would round such an integer. It becomes a fragment, which orjson writes back digit for digit.
    orjson also reads deeper text than it can write, and such text raises `RecursionError`.
    """
    value = loads(data)
    may_be_deep = len(data) > 2 * _MAX_LEVELS and data.count(b"{") + data.count(b"[") > _MAX_LEVELS
    if may_be_deep and too_deep(value, _MAX_LEVELS):
        raise RecursionError(f"JSON is nested more than {_MAX_LEVELS} levels deep")
    if _LONG_NUMBER not in data.translate(_DIGITS_AS_ZEROS):
        return value
    return json.loads(whole_characters(data), parse_int=_integer)


def too_deep(value: Any, limit: int) -> bool:
    # orjson writes at most 254 levels, and finds that out far faster than a walk in Python would.
    for _ in range(254 - limit):
        value = [value]
    try:
        orjson.dumps(value)
    except orjson.JSONEncodeError:
        return True
    return False


def whole_characters(data: bytes) -> bytes:
    """JSON text in which each escape for half of a surrogate pair is replaced by that for U+FFFD."""
    return _ESCAPE.sub(lambda found: found[1] or rb"\ufffd", data)


def mended_arguments(text: str) -> str:
    """The JSON object that a call's arguments stand for, or the same text if they stand for none.

    Models leave raw line breaks in strings, and models and clients encode the whole object a second time.
    """
    with suppress(ValueError, RecursionError):
        inner, value = text, json.loads(text, strict=False)
        if isinstance(value, str):
            inner, value = value, json.loads(value, strict=False)
        if isinstance(value, dict):
            mended = _STRING.sub(lambda found: found[0].translate(_CONTROL_ESCAPES), inner)
            loads(mended.encode())  # Unlike `json`, this refuses NaN.
            return mended
    return text


def _integer(digits: str) -> int | orjson.Fragment:
    fits = len(digits) <= 20 and -(2**63) <= int(digits) < 2**64
    return int(digits) if fits else orjson.Fragment(digits)
