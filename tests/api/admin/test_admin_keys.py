"""Keys and teams, through the admin API."""

import json
import time
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway import store
from gateway.config.errors import ConfigError
from gateway.config.load import build
from tests.api.admin.kit import NOT_ALLOWED, OK, UNKNOWN, Client, ask, execute, live_a_keys_life
from tests.operations.company import PAID, code, keys
from tests.sockets import open_socket, refusal


def test_a_key_is_made_used_narrowed_rotated_and_revoked(gateway):
    live_a_keys_life(gateway, gateway)


def test_the_old_secret_stops_when_its_grace_ends(gateway, admin, monkeypatch):
    old = admin.make("graceful")
    rotated = admin("POST", "/admin/keys/graceful/rotate", {"grace": 60})
    assert ask(gateway, old) == OK
    later = types.SimpleNamespace(time=lambda: rotated["grace_until"], monotonic=time.monotonic)
    monkeypatch.setattr("gateway.accounts.keys.time", later)
    assert [ask(gateway, old), ask(gateway, rotated["secret"])] == [UNKNOWN, OK]


@pytest.mark.parametrize("past", [1_000_000_000, "2001-09-09T03:46:40+02:00"])
def test_an_expired_key_is_told_so_and_can_be_renewed(gateway, admin, past):
    name = f"expired-{type(past).__name__}"
    secret = admin.make(name, expires_at=past)
    refused = gateway.ask("chat", PAID, key=secret)
    assert code(refused) == UNKNOWN and "expired at 2001-09-09" in refused.text
    key = admin("GET", f"/admin/keys/{name}")
    assert (key["state"], key["expires_at"]) == ("expired", past)
    admin("PATCH", f"/admin/keys/{name}", {"expires_at": "2999-01-01"})
    assert ask(gateway, secret) == OK


def test_a_patch_merges_and_is_audited(admin):
    admin.make("patched", daily_budget=5, admin=True, tools=["do*"], single_user=True)
    patch = {"daily_budget": None, "admin": None, "single_user": False, "models": []}
    response = admin.send("PATCH", "/admin/keys/patched", patch)
    assert [response.json()[name] for name in (*patch, "tools")] == [None, False, False, [], ["do*"]]
    [record] = admin("GET", "/admin/audit", name="patched", action="key.update")["data"]
    assert (record["actor"], record["request_id"]) == ("boss", response.headers["x-request-id"])
    assert record["before"]["daily_budget"] == 5 and record["after"] == {"tools": ["do*"], "models": []}


def test_patches_at_once_lose_nothing(admin):
    admin.make("busy")
    fields = {"daily_budget": 1, "monthly_budget": 2, "concurrent_turns": 3, "tokens_per_minute": 4}
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda pair: admin("PATCH", "/admin/keys/busy", dict([pair])), fields.items()))
    assert fields.items() <= admin("GET", "/admin/keys/busy").items()


def test_a_change_whose_audit_record_fails_is_undone(admin, monkeypatch):
    def fail(*args):
        raise OSError("the disk is full")

    monkeypatch.setattr(store.audit, "add", fail)
    assert admin.send("POST", "/admin/keys", {"name": "undone"}).status_code == 503
    assert admin.send("GET", "/admin/keys/undone").status_code == 404


@pytest.mark.parametrize(
    ("grants", "complaint"),
    [
        ({"team": "fixd"}, "unknown team 'fixd'; did you mean 'fixed'?"),
        ({"guards": ["house"]}, "unknown guard 'house'"),
        ({"tools": ["doc"]}, "unknown tool server 'doc'"),
        ({"daily_budgt": None}, "did you mean 'daily_budget'?"),
        ({"daily_budget": -1}, "daily_budget"),
        ({"concurrent_turns": str(10**30)}, "concurrent_turns"),
        ({"expires_at": "soon"}, "expires_at"),
        ({"secret": "mine"}, "secret: unknown key"),
        ({"name": "a/b"}, "name"),
    ],
)
def test_a_bad_grant_is_named_and_changes_nothing(admin, grants, complaint):
    admin.send("POST", "/admin/keys", {"name": "sound"})
    latest = admin("GET", "/admin/audit", limit=1)
    made = admin.send("POST", "/admin/keys", {"name": "bad"} | grants)
    for response in (made, admin.send("PATCH", "/admin/keys/sound", grants)):
        error = response.json()["error"]
        assert (response.status_code, error["param"]) == (400, *grants) and complaint in error["message"]
    assert admin("GET", "/admin/audit", limit=1) == latest


@pytest.mark.parametrize(
    ("method", "path", "body", "expected"),
    [
        ("POST", "/admin/keys", {"name": "plain"}, (409, "name_taken")),
        ("PATCH", "/admin/keys/plain", {}, (409, "read_only")),
        ("POST", "/admin/keys/plain/rotate", {}, (409, "read_only")),
        ("DELETE", "/admin/keys/plain", None, (409, "read_only")),
        ("POST", "/admin/keys/nobody/rotate", {"grace": -1}, (400, "invalid_value")),
        ("DELETE", "/admin/keys/nobody", None, (404, "key_not_found")),
        ("POST", "/admin/teams", {"name": "fixed"}, (409, "name_taken")),
        ("POST", "/admin/teams", {"name": "bosses", "manage": True}, (400, "invalid_value")),
        ("PATCH", "/admin/teams/fixed", {}, (409, "read_only")),
        ("DELETE", "/admin/teams/fixed", None, (409, "read_only")),
        ("GET", "/admin/teams/nobody", None, (404, "team_not_found")),
    ],
)
def test_what_cannot_be_done_is_refused(admin, method, path, body, expected):
    assert code(admin.send(method, path, body)) == expected


def test_a_revoked_key_keeps_its_name_and_stays_revoked(admin):
    admin.make("gone")
    admin("DELETE", "/admin/keys/gone")
    assert code(admin.send("POST", "/admin/keys", {"name": "gone"})) == (409, "name_taken")
    assert code(admin.send("POST", "/admin/keys/gone/rotate")) == (409, "key_revoked")
    assert "gone" in [key["name"] for key in admin.walk("/admin/keys", state="revoked")]


def test_pages_hold_every_key_once_and_no_secret(admin):
    admin.make("paged", team="fixed")
    whole = admin.send("GET", "/admin/keys")
    assert admin.walk("/admin/keys", limit=4) == whole.json()["data"]
    assert "secret" not in whole.text and "sha256" not in whole.text
    members = [(key["name"], key["source"]) for key in admin.walk("/admin/keys", team="fixed", limit=1)]
    assert members == [("member", "config"), ("paged", "store")]


def test_a_team_narrows_its_keys_and_outlives_them(gateway, admin):
    admin("POST", "/admin/teams", {"name": "lab", "models": ["another"]})
    secret = admin.make("scientist", team="lab")
    assert [ask(gateway, secret), ask(gateway, "member", "openai-chat/other")] == [NOT_ALLOWED] * 2
    assert admin("PATCH", "/admin/teams/lab", {"models": [PAID]}) in admin.walk("/admin/teams", limit=1)
    assert ask(gateway, secret) == OK
    own = Client(gateway, secret)("GET", "/v1/key")
    assert (own["name"], own["team"], own["team_grants"]["models"]) == ("scientist", "lab", [PAID])

    refused = admin.send("DELETE", "/admin/teams/lab")
    assert code(refused) == (409, "team_in_use") and "scientist" in refused.text
    admin("PATCH", "/admin/keys/scientist", {"expires_at": 1})
    assert admin("DELETE", "/admin/teams/lab")["deleted"]
    admin("PATCH", "/admin/keys/scientist", {"expires_at": None})
    assert ask(gateway, secret) == (403, "unknown_team")
    assert [each["action"] for each in admin.walk("/admin/audit", name="lab", limit=2)] == [
        "team.delete", "team.update", "team.create",
    ]  # fmt: skip


def test_a_change_reaches_an_open_websocket(gateway, admin):
    with open_socket(gateway, PAID, admin.make("socket")) as socket:
        assert socket.ask()["status"] == "completed"
        admin("PATCH", "/admin/keys/socket", {"models": []})
        assert refusal(socket.ask()) == NOT_ALLOWED
        admin("DELETE", "/admin/keys/socket")
        assert refusal(socket.ask()) == UNKNOWN


def test_spend_is_this_days_and_months(gateway, admin):
    secret = admin.make("spender")
    admin("POST", "/admin/teams", {"name": "spender"})
    today = int(time.time()) // 86400 * 86400
    first = today - (time.gmtime(today).tm_mday - 1) * 86400
    spent = [
        ("key", "", today, 1),
        ("key", "u", today, 1),
        ("key", "", first - 86400, 8),
        ("team", "", first, 4),
    ]
    execute(
        gateway, "INSERT INTO spend (kind, name, end_user, day, cost) VALUES (?, 'spender', ?, ?, ?)", spent
    )
    assert admin("GET", "/admin/keys/spender")["spend"] == {"day": 1, "month": 1}
    assert Client(gateway, secret)("GET", "/v1/key")["spend"] == {"day": 1, "month": 1}
    assert admin("GET", "/admin/teams/spender")["spend"] == {"day": 4 * (first == today), "month": 4}


def test_a_key_from_a_later_version_is_listed_and_can_be_repaired(gateway, admin):
    secret = admin.make("later")
    execute(gateway, "UPDATE keys SET grants = ? WHERE name = 'later'", [[b'{"only_on_mondays": true}']])
    assert (
        gateway.http.get("/admin/keys/later", headers={"x-api-key": "boss"}).json()["state"] == "unreadable"
    )
    gateway.http.patch("/admin/keys/later", json={"only_on_mondays": None}, headers={"x-api-key": "boss"})
    assert admin("GET", "/admin/keys/later")["state"] == "active" and ask(gateway, secret) == OK


def test_keys_are_not_read_again_unless_one_has_changed(gateway, admin, monkeypatch):
    admin.make("settled")
    reads, list_all = [], store.keys.list_all
    monkeypatch.setattr(store.keys, "list_all", lambda connection: reads.append(1) or list_all(connection))
    assert ask(gateway, "unknown, so it asks for a read") == UNKNOWN and not reads
    admin("DELETE", "/admin/keys/settled")
    assert reads


def test_the_commands_make_the_same_changes(gateway, admin, command):
    command("teams", "create", "ops", "--daily-budget", "30")
    command("teams", "update", "ops", "--models", PAID)
    old = command("keys", "create", "typed", "--team", "ops", "--admin").strip()
    command("keys", "update", "typed", "--unset", "admin", "--expires-at", "2999-01-01")
    new = command("keys", "rotate", "typed", "--grace", "60").strip()
    assert [ask(gateway, new, "openai-chat/other"), ask(gateway, old, "openai-chat/other")] == [
        NOT_ALLOWED
    ] * 2
    assert json.loads(command("keys", "show", "typed")) == admin("GET", "/admin/keys/typed")
    assert json.loads(command("teams", "show", "ops")) == admin("GET", "/admin/teams/ops")
    assert command("keys", "list", "--team", "ops").splitlines()[1].split() == [
        "typed", "store", "active", "team=ops", "expires_at=2999-01-01",
    ]  # fmt: skip
    assert f"models={PAID} daily_budget=30" in command("teams", "list")
    with pytest.raises(SystemExit, match="active keys: typed"):
        command("teams", "delete", "ops")
    assert [each["via"] for each in admin.walk("/admin/audit", name="typed")] == ["cli"] * 3
    assert "admin=unset expires_at=2999-01-01" in command("audit", "--name", "typed")


def test_reading_leaves_no_store_behind(turngate, tmp_path):
    assert turngate("keys", "list").split() == ["name", "from", "state", "grants"]
    assert not list(tmp_path.iterdir())


def test_the_config_takes_the_same_names_as_the_api(tmp_path):
    build({"keys": keys(a={"tools": ["pub*"]}), "teams": {"t": {"tools": ["*"]}}}, tmp_path, {})
    with pytest.raises(ConfigError, match=r"teams\.t\.tools: unknown tool server 'pub'"):
        build({"teams": {"t": {"tools": ["pub"]}}}, tmp_path, {})
