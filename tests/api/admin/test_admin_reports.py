"""Usage and records, through the admin API and the commands."""

import csv
import io
import json
from datetime import UTC, datetime

import pytest

from gateway.store import derived, ledger, tables
from tests.api.admin.kit import Client
from tests.operations.company import PAID, code
from translators.events import Usage

DAY = int(datetime(2020, 3, 1, tzinfo=UTC).timestamp())
MARCH = {"since": "2020-03-01", "until": "2020-03-02"}
# Each cost is a power of two, so a sum shows which rows are in it.
USAGE = [
    ("ada", DAY, "u1", "smart", "a/x", "red", "prod,web", 1),
    ("ada", DAY + 3600, "=cmd()", "smart", "b/y", "red", "prod", 2),
    ("bob", DAY + 86400, "", "fast", "a/x", "", "", 4),
    ("bob", DAY + 86400 + 82800, "u1", "fast", "a/x", "", "Prod,production", 8),
    ("bob", DAY + 2 * 86400, "", "fast", "a/x", "", "", 16),
]


@pytest.fixture(scope="module", autouse=True)
def history(shared):
    counts = dict.fromkeys(tables.COUNTS, 0) | {"turns": 1}
    usage = [counts | dict(zip((*ledger.GROUP, "cost"), row, strict=True)) for row in USAGE]
    turns = []
    for index in range(450):
        name, moment = f"req_{index:03}", DAY + index // 7  # Several share an instant.
        fields = {"reply_id": "", "outcome": "failed" if index % 2 else "completed"}
        record = fields | {"request_id": name, "time": moment, "key": "old", "user": None, "attempts": []}
        record |= {"model": "rare" if index in (3, 440) else "usual", "target": None, "error": None}
        record |= {"team": "red", "tags": ["web"]} if index == 9 else {}
        row = {"id": name, "owner": "old", "end_user": "", "created_at": moment, "expires_at": None}
        turns.append(
            row | fields | derived.columns(record, Usage()) | {"record": json.dumps(record).encode()}
        )

    def add(connection):
        ledger.add_usage(connection, usage)
        connection.execute(tables.turns.insert(), turns)

    shared.app.process.database.run(True, add)


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("day", [("2020-03-01", 3), ("2020-03-02", 12)]),
        ("key", [("ada", 3), ("bob", 12)]),
        ("team", [(None, 12), ("red", 3)]),
        ("end_user", [(None, 4), ("=cmd()", 2), ("u1", 9)]),
        ("user", [(None, 4), ("=cmd()", 2), ("u1", 9)]),
        ("tag", [(None, 4), ("Prod", 8), ("prod", 3), ("production", 8), ("web", 1)]),
        ("model,target", [("fast", "a/x", 12), ("smart", "a/x", 1), ("smart", "b/y", 2)]),
        ("", [(15,)]),
    ],
)
def test_usage_is_grouped(admin, by, expected):
    rows = admin.walk("/admin/usage", group_by=by, limit=3, **MARCH)
    assert [(*(row[name] for name in by.split(",") if name), row["cost"]) for row in rows] == expected
    assert admin("GET", "/admin/usage", group_by=by, **MARCH)["total"]["cost"] == 15


@pytest.mark.parametrize(
    ("params", "cost"),
    [
        ({"tag": "prod"}, 3),
        ({"tag": "%"}, 0),
        ({"user": "u1", "key": "bob"}, 8),
        ({"team": "red", "target": "b/y"}, 2),
        ({"model": "fast", "until": "2020-03-03"}, 28),
        ({"since": DAY + 3600, "until": DAY + 2 * 86400}, 14),
        ({"since": "2020-03-01T02:30:00+01:00", "until": "2020-03-02T23:00:00Z"}, 6),
    ],
)
def test_usage_is_filtered(admin, params, cost):
    assert admin("GET", "/admin/usage", group_by=["day", "hour"], **MARCH | params)["total"]["cost"] == cost


def test_the_csv_is_the_commands_and_holds_no_formula(admin, command):
    text = admin.send("GET", "/admin/usage", group_by="hour,end_user", format="csv", **MARCH).text
    assert text == command(
        "usage", "--by", "hour,end_user", "--csv", "--since", "20200301", "--until", "2020-03-02"
    )
    row = list(csv.DictReader(io.StringIO(text)))[1]
    assert (row["hour"], row["end_user"], row["cost_usd"]) == (
        "2020-03-01T01:00:00Z",
        "'=cmd()",
        "2.000000000",
    )


@pytest.mark.parametrize(
    ("path", "params"),
    [
        ("/admin/usage", {"group_by": "colour"}),
        ("/admin/usage", {"since": "2020-13-01"}),
        ("/admin/usage", {"since": "2020-03-05", "until": "2020-03-01"}),
        ("/admin/usage", {"teem": "red"}),
        ("/admin/usage", {"user": ["u1", "u2"]}),
        ("/admin/turns", {"key": "a\0"}),
        ("/admin/turns", {"limit": 0}),
        ("/admin/turns", {"after": "req_none"}),
        ("/admin/audit", {"after": "audit_none"}),
    ],
)
def test_a_bad_query_is_named(admin, path, params):
    response = admin.send("GET", path, **params)
    assert code(response) == (400, "invalid_value") and next(iter(params)) in response.text


def test_a_turn_is_found_as_soon_as_it_ends(gateway, admin, command):
    response = gateway.ask("chat", PAID, key=admin.make("finder"), user="u9")
    request_id, reader = response.headers["x-request-id"], Client(gateway, "reader")
    record = reader("GET", f"/admin/turns/{request_id}")
    assert (
        record
        == reader("GET", f"/admin/turns/{response.json()['id']}")
        == json.loads(command("turns", request_id))
    )
    assert (
        reader.walk("/admin/turns", request_id=request_id)
        == reader.walk("/admin/turns", user="u9")
        == [record]
    )
    assert request_id in command("turns", "--key", "finder")
    assert reader("GET", "/admin/usage", key="finder")["total"]["cost"] == 1


def test_pages_of_turns_skip_and_repeat_nothing(admin, monkeypatch):
    def found(**params):
        return [int(each["id"][4:]) for each in admin.walk("/admin/turns", key="old", **params)]

    assert found(limit=10, since=DAY + 1, until=DAY + 5) == list(range(34, 6, -1))
    assert found(outcome="failed", until=DAY + 1) == [5, 3, 1]
    assert found(team="red") == found(tag="web") == [9]
    assert found(model="rare") == [440, 3]
    # Every record now has the digest that is searched for, as if all had collided with it.
    monkeypatch.setattr("gateway.store.reports.digest", lambda facet: "")
    monkeypatch.setattr("gateway.accounts.admin.history._MAX_SCANNED", 200)
    assert admin("GET", "/admin/turns", model="rare")["has_more"] and found(model="rare") == [440, 3]


def test_before_leads_back_through_the_same_pages(admin):
    def page(**params):
        found = admin("GET", "/admin/turns", key="old", limit=3, **params)
        return [int(each["id"][4:]) for each in found["data"]], found["has_more"]

    assert page(before="req_005") == ([8, 7, 6], True)
    assert page(before="req_447") == ([449, 448], False)
    assert code(admin.send("GET", "/admin/turns", before="req_005", after="req_009"))[0] == 400
