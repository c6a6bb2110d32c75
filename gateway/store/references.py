"""Find the items that a request names by id. An id's token tells which turn made the item."""

from collections import Counter
from collections.abc import Iterable

import orjson
from sqlalchemy import Connection, func, select

from gateway.store.allowance import Allowance
from gateway.store.responses import BODY_SIZE, INPUT_SIZE, input_of, outputs
from gateway.store.sql import batches, in_portions, live
from gateway.store.tables import conversations, entries, responses
from translators.items import Json
from translators.surfaces.responses.listing import listed, token_of

# An item is read with the rest of its row, such as the tools that a response repeats. So a search may read
# this many times `max_body`, a little at a time.
_READ_FACTOR = 16


def find(connection: Connection, key: str, wanted: Counter[str], allowance: Allowance) -> dict[str, Json]:
    """The items that exist. Each is taken from the allowance as many times as it is wanted."""
    search, c = _Search(connection, key, wanted, allowance), responses.c
    sizes = select(c.id, BODY_SIZE, INPUT_SIZE, c.created_at)
    ids = [f"resp_{token}" for token in search.missing_tokens()]
    rows = connection.execute(sizes.where(c.id.in_(ids), c.owner == key, live(responses))).all()
    search.outputs({row[0]: row[1] for row in rows})
    search.conversations()
    search.inputs({row[0]: row[2] for row in sorted(rows, key=lambda row: -row.created_at)})
    return search.found


class _Search:
    def __init__(self, connection: Connection, key: str, wanted: Counter[str], allowance: Allowance) -> None:
        self.found: dict[str, Json] = {}
        self._connection = connection
        self._key = key
        self._missing = dict(wanted)
        self._tokens = Counter(token for named in wanted if (token := token_of(named)))
        self._allowance = allowance
        self._reading = Allowance(allowance.limit, {})

    def missing_tokens(self) -> list[str]:
        return list(+self._tokens)

    def outputs(self, sizes: dict[str, int]) -> None:
        self._will_read(sum(sizes.values()))
        for output in outputs(self._connection, sizes):
            self._keep(output)

    def conversations(self) -> None:
        c, e, sizes = conversations.c, entries.c, dict[str, int]()
        mine = select(e.id, func.length(e["items"])).join(conversations, c.id == e.conversation_id)
        mine = mine.where(c.owner == self._key, live(conversations))
        ids = [*filter(token_of, self._missing), *(f"msg_{token}" for token in self.missing_tokens())]
        for batch in batches(ids):
            sizes |= {row[0]: row[1] for row in self._connection.execute(mine.where(e.id.in_(batch)))}
        self._will_read(sum(sizes.values()))
        for _, items in in_portions(self._connection, select(e.id, e["items"]), sizes):
            self._keep(orjson.loads(items))

    def inputs(self, sizes: dict[str, int]) -> None:
        """`sizes` has the newest response first. Its input usually holds all that the earlier ones held."""
        for position, (response_id, size) in enumerate(sizes.items()):
            token = response_id.removeprefix("resp_")
            if self._missing and (position == 0 or self._tokens[token]):
                self._will_read(size)
                self._keep(listed(input_of(self._connection, self._key, response_id), token))

    def _will_read(self, size: int) -> None:
        self._reading.take(size // _READ_FACTOR)

    def _keep(self, items: Iterable[Json]) -> None:
        for item in items:
            if times := self._missing.pop(item["id"], 0):
                data = orjson.dumps(item)
                self._allowance.take(times * len(data))
                self._allowance.count(data, times)
                self.found[item["id"]] = item
                if token := token_of(item["id"]):
                    self._tokens[token] -= 1
