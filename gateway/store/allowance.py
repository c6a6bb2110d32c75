"""How much stored data one request may bring into memory. Importing this does not load SQLAlchemy."""

from functools import cached_property
from typing import Any

import orjson

from translators.errors import Failure
from translators.items import Json
from translators.json_text import MAX_VALUES, TooManyValues, count_values


class Allowance:
    """What is left of `max_body` after a request's own body, for all that the request names by id."""

    def __init__(self, limit: int, body: Json, taken: int = 0) -> None:
        self.limit = limit
        self._body = body
        self.taken = taken
        self._values = MAX_VALUES

    @cached_property
    def left(self) -> int:
        """The body is measured on first use, so a request that names nothing does not pay for it."""
        return self.limit - len(orjson.dumps(self._body)) - self.taken

    def take(self, size: int) -> None:
        """Call this before loading the bytes."""
        if size > self.left:
            raise _too_large(f"{self.limit} bytes (max_body)")
        self.left -= size
        self.taken += size

    def count(self, data: bytes, times: int = 1) -> None:
        """Count the values in JSON that has been taken, which parsed can take far more than its bytes."""
        if self.taken <= MAX_VALUES:  # So few bytes can't hold too many.
            return
        try:
            self._values -= times * count_values(data, self._values // times)
        except TooManyValues:
            raise _too_large(f"{MAX_VALUES} JSON values") from None

    def loads(self, data: bytes) -> Any:
        self.count(data)
        return orjson.loads(data)


def _too_large(limit: str) -> Failure:
    message = f"With the stored items and history that it names, the request is over the limit of {limit}."
    return Failure(413, "request_too_large", message)
