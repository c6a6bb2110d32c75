"""A store of format 0001 is brought up to date with nothing lost, on both databases."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, NullPool, create_engine, select

from gateway.simulator import Reply
from gateway.store import engine
from tests.harness import in_thread
from tests.operations.company import code, keys
from tests.store.released import FIXTURES, MODEL, configure

pytestmark = pytest.mark.system
DAY = 86400


def read(database):
    """Every row of every table, as whichever format the database has."""
    with database.connect() as connection:
        (schema := MetaData()).reflect(connection)
        found = {name: connection.execute(select(table)).mappings() for name, table in schema.tables.items()}
        return {name: [*map(dict, rows)] for name, rows in found.items() if name != "alembic_version"}


def fill_as_released(store, rows):
    with store.engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(engine.__file__).with_name("migrations")))
        command.upgrade(config, "0001")
        (schema := MetaData()).reflect(connection)
        for name, own in rows.items():
            connection.execute(schema.tables[name].insert(), own)


def test_every_row_survives_and_earlier_spending_still_counts(store, sim, tmp_path):
    url = f"sqlite:///file:{FIXTURES}/0001.sqlite?immutable=1&uri=true"
    before = read(create_engine(url, poolclass=NullPool))
    today = int(datetime.now(UTC).timestamp()) // DAY * DAY
    for hour, user in ((today - 3600, "u"), (today, "u"), (today, "v"), (today + 3600, "")):
        before["usage"].append(
            before["usage"][0] | {"owner": "ann", "hour": hour, "end_user": user, "cost": 2.0}
        )
    fill_as_released(store, before)

    store.database().run(False, lambda connection: None)
    after = read(store.engine)
    for name, rows in before.items():
        kept = [{column: row[column] for column in rows[0]} for row in after[name]]
        assert len(kept) == len(rows) and all(row in kept for row in rows), name
    anns = {
        (row["end_user"], row["day"] - today): row["cost"] for row in after["spend"] if row["name"] == "ann"
    }
    assert anns == {("", -DAY): 2, ("u", -DAY): 2, ("", 0): 6, ("u", 0): 2, ("v", 0): 2}

    facts = json.loads((FIXTURES / "0001.json").read_text())
    sim.respond(MODEL, Reply("Next."))
    config = configure(tmp_path, sim.origin) | {"store": store.url, "keys": keys(ann={"daily_budget": 6})}
    with in_thread(config, tmp_path) as gateway:
        assert gateway.ask(
            "chat", "m", "More", facts["key"], conversation_id=facts["conversation"]
        ).is_success
        assert sim.seen()[-1].user_texts == ["Talk", "More"]
        assert gateway.ask("chat", "m", key=facts["revoked"]).status_code == 401
        assert code(gateway.ask("chat", "m", key="ann")) == (429, "insufficient_quota")
