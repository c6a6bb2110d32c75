"""Fit a request's or a reply's body into a record, as JSON that can still be read."""

from typing import Any

import orjson

from translators.items import Json

MAX_BODY = 256 * 1024
# The most characters of a string and members of a list. Each pair is tried until the body fits.
_LIMITS = ((32_000, 1000), (4000, 400), (1000, 200), (400, 60), (100, 10))


def fit_body(body: Json) -> tuple[str, bool]:
    """The body's JSON, and whether any of it was cut."""
    data = orjson.dumps(body)
    if len(data) <= MAX_BODY:
        return data.decode(), False
    for characters, members in _LIMITS:
        data = orjson.dumps(_shortened(body, characters, members))
        if len(data) <= MAX_BODY:
            break
    # Only a body with a great many fields is still too large, and then its JSON has to break off.
    return data[:MAX_BODY].decode(errors="ignore"), True


def _shortened(value: Any, characters: int, members: int) -> Any:
    """Both ends are kept, since a history has its instructions at one and its question at the other."""
    if isinstance(value, str) and len(value) > characters:
        half = characters // 2
        return f"{value[:half]}[… {len(value) - characters} characters cut …]{value[-half:]}"
    if isinstance(value, dict):
        return {name: _shortened(each, characters, members) for name, each in value.items()}
    if isinstance(value, list):
        if len(value) > members:
            half = members // 2
            value = [*value[:half], f"[… {len(value) - members} items cut …]", *value[-half:]]
        return [_shortened(each, characters, members) for each in value]
    return value
