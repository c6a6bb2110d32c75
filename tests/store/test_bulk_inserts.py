"""SQLite keeps each statement's last values, so a long statement must not hold long values."""

import pytest
from sqlalchemy import create_engine, event, func, select

from gateway.store.sql import insert_many
from gateway.store.tables import items


@pytest.mark.parametrize(("size", "lengths"), [(1000, [256, 128, 64, 32, 19]), (20_000, [32] * 15 + [19])])
def test_every_row_is_stored_and_only_small_ones_share_long_statements(size, lengths):
    engine, sent = create_engine("sqlite://"), []
    with engine.begin() as connection:
        items.create(connection)
        event.listen(connection, "before_cursor_execute", lambda *given: sent.append(len(given[3]) // 2))
        insert_many(connection, items, [{"id": b"%d" % n, "data": bytes(size)} for n in range(499)])

        assert sent == lengths
        assert connection.scalar(select(func.count()).select_from(items)) == 499
    engine.dispose()
