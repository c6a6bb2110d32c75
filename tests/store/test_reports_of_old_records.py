"""Reports read the same on both databases, also from records that the first release stored."""

import orjson
import pytest
from sqlalchemy import NullPool, create_engine

from gateway.accounts.admin import history, sessions, targets, usage
from gateway.accounts.admin.inputs import SessionsQuery, Span, TurnQuery, UsageQuery, parse
from gateway.config.load import build
from tests.store.released import FIXTURES
from tests.store.test_migrating import fill_as_released, read

pytestmark = pytest.mark.system


def test_old_records_are_found_summed_and_counted(store, tmp_path):
    url = f"sqlite:///file:{FIXTURES}/0001.sqlite?immutable=1&uri=true"
    before = read(create_engine(url, poolclass=NullPool))
    before["turns"] = [row | {"expires_at": None} for row in before["turns"]]
    fill_as_released(store, before)
    records, database = [orjson.loads(row["record"]) for row in before["turns"]], store.database()
    ever = {"since": "0", "until": "2100-01-01"}

    model = records[0]["model"]
    found = database.run(False, history.list_turns, parse(TurnQuery, {"model": model}))
    assert len(found["data"]) == sum(record["model"] == model for record in records)
    found = database.run(False, sessions.list_sessions, parse(SessionsQuery, {"order": "cost"}))
    assert sum(each["turns"] for each in found["data"]) == sum(bool(r["conversation"]) for r in records) > 0
    found = database.run(False, targets.report, build({}, tmp_path, {}).config, parse(Span, ever), {})
    assert sum(each["attempts"] for each in found["data"]) == sum(len(r["attempts"]) for r in records) > 0
    found = database.run(False, usage.report, parse(UsageQuery, ever))
    assert found["total"]["input"] == sum(row["input"] for row in before["usage"]) > 0
