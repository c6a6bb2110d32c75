"""The shape of every list."""

from collections.abc import Iterable
from itertools import islice

from translators.items import Json


def listed(data: list[Json], has_more: bool, last_id: str | None) -> Json:
    return {"object": "list", "data": data, "has_more": has_more, "last_id": last_id}


def first_page(entries: Iterable[Json], limit: int) -> Json:
    found = list(islice(entries, limit + 1))
    data = found[:limit]
    return listed(data, len(found) > limit, data[-1]["id"] if data else None)
