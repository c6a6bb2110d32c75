"""What any release stored opens, whole, in this one."""

import csv
import json
import shutil
import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
import yaml

from gateway import store
from gateway.config.load import build
from gateway.simulator import Reply
from gateway.store.database import Database
from gateway.store.engine import REVISION
from gateway.store.rows import Account
from gateway.store.tables import metadata
from tests.harness import in_thread, sse
from tests.operations.company import bearer
from tests.store.released import FIXTURES, MODEL, PAYING, TEAM_USAGE, admin_lists, command, configure


def test_the_current_format_has_a_fixture_with_every_kind_of_row():
    file = FIXTURES / f"{REVISION}.sqlite"
    assert file.exists(), "run python -m tests.store.released"
    with closing(sqlite3.connect(f"file:{file}?mode=ro&immutable=1", uri=True)) as database:
        assert [
            name for name in metadata.tables if not database.execute(f"SELECT 1 FROM {name}").fetchone()
        ] == []


def holds(given, earlier):
    """A later release may add fields, and give the sampling settings their defaults."""
    if isinstance(earlier, dict):
        earlier = earlier | {key: 1 for key in ("temperature", "top_p") if earlier.get(key, 1) is None}
        return all(key in given and holds(given[key], value) for key, value in earlier.items())
    if isinstance(earlier, list):
        return len(given) == len(earlier) and all(map(holds, given, earlier))
    return given == earlier


def formats(since):
    files = [file for file in sorted(FIXTURES.glob("*.sqlite")) if file.stem >= since]
    return pytest.mark.parametrize("file", files, ids=[file.stem for file in files])


def unpack(file, folder, sim):
    """Put a copy of the fixture in the folder. Returns the facts about it, and its config."""
    config = configure(folder, sim.origin)
    shutil.copy(file, folder / "turngate.db")
    (folder / "turngate.yaml").write_text(yaml.safe_dump(config))
    return json.loads(file.with_suffix(".json").read_text()), config


@formats(since="0002")
def test_a_released_database_keeps_its_teams_rotation_audit_and_spend(file, sim, tmp_path, monkeypatch):
    facts, config = unpack(file, tmp_path, sim)
    grace_until = next(key["grace_until"] for key in facts["admin"]["keys"] if key["name"] == "team")
    clock = SimpleNamespace(time=lambda: grace_until - 1, monotonic=time.monotonic)
    for module in ("keys", "admin.directory"):
        monkeypatch.setattr(f"gateway.accounts.{module}.time", clock)
    assert holds(admin_lists(tmp_path), facts["admin"])
    assert command(tmp_path, *TEAM_USAGE) == facts["team_usage"]

    cost = sum(float(row["cost_usd"]) for row in csv.DictReader(facts["usage"].splitlines()))
    accounts = [Account("key", "team"), Account("team", "core"), Account("key", "team", "u1")]
    with closing(Database(build(config, tmp_path, {}).config)) as database:
        spent = database.run(False, store.ledger.spent, [(account, 0) for account in accounts])
    assert cost > 0 and spent == pytest.approx([cost] * 3)

    with in_thread(config, tmp_path) as gateway:
        own = gateway.http.get("/v1/key", headers=bearer(facts["retiring"])).json()
        assert (own["name"], own["team_grants"]["monthly_budget"]) == ("team", 1000)
        clock.time = lambda: grace_until
        assert gateway.http.get("/v1/key", headers=bearer(facts["retiring"])).status_code == 401


@formats(since="0001")
def test_a_released_database_reads_and_continues(file, sim, tmp_path):
    facts, config = unpack(file, tmp_path, sim)
    assert (
        command(tmp_path, "usage", "--csv", "--since", "2026-01-01", "--until", "2100-01-01")
        == facts["usage"]
    )
    sim.respond(MODEL, Reply("Next."))
    more = {"role": "user", "content": "More"}

    with in_thread(config, tmp_path) as gateway:
        assert gateway.ask("chat", "m", key=facts["revoked"]).status_code == 401
        gateway.http.headers["authorization"] = f"Bearer {facts['key']}"
        for path, shown in facts["routes"].items():
            assert holds(gateway.http.get(path).json(), shown), path
        replayed = gateway.http.get(f"/v1/responses/{facts['stream']['id']}?stream=true").text
        assert holds(sse(replayed), sse(facts["stream"]["text"]))
        assert facts["previous"] in gateway.http.get("/console/api/turns").text

        def model_sees(path, **body):
            assert gateway.post(path, {"model": "m", "user": "u1", **body}).json()["turn"]["warnings"] == []
            seen = sim.seen()[-1]
            return seen.user_texts, seen.results, len(seen.signatures)

        chained = model_sees("/v1/responses", input="More", previous_response_id=facts["previous"])
        assert chained == (["First", "Second", "More"], ["3", "3"], 4)
        assert b"R0lGODlh" in sim.seen()[-1].raw
        talk = model_sees("/v1/chat/completions", messages=[more], conversation_id=facts["conversation"])
        assert (talk, sim.seen()[-1].system) == ((["Talk", "More"], ["3"], 2), "Be brief.")
        told = [{"role": "user", "content": "Recall"}, {"role": "assistant", "content": "It is 3."}, more]
        assert model_sees("/v1/chat/completions", messages=told) == (["Recall", "More"], ["3"], 2)
        kept = [
            {"role": "user", "content": "Sealed"},
            *(i for i in facts["sealed"] if i["type"] != "mcp_call"),
            more,
        ]
        assert model_sees("/v1/responses", input=kept, store=False) == (["Sealed", "More"], ["3"], 2)
        waiting = facts["waiting"]
        yes = {"type": "mcp_approval_response", "approval_request_id": waiting["request"], "approve": True}
        approved = model_sees(
            "/v1/responses", input=[yes], previous_response_id=waiting["response"], **PAYING
        )
        assert approved == (["Pay"], ["paid"], 1)
