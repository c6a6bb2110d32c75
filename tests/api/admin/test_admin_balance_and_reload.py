"""A caller's balance, and a reload from the command line."""

import json

import pytest

from gateway.cli import main
from tests.api.admin.kit import CONFIG, OK, UNKNOWN, Client, ask
from tests.harness import as_process, providers
from tests.operations.company import keys, write_config


def test_a_key_sees_its_own_its_teams_and_an_end_users_balance(gateway, admin):
    admin("POST", "/admin/teams", {"name": "savers", "monthly_budget": 50})
    secret = admin.make("saver", team="savers", daily_budget=10, user_daily_budget=3)
    assert [ask(gateway, secret, user=user) for user in ("ann", "ben")] == [OK, OK]
    own = Client(gateway, secret)("GET", "/v1/key", user="ann")
    assert {each["scope"]: each["remaining"] for each in own["balances"]} == {"key": 8, "team": 48, "user": 2}
    assert own["spend"] == admin("GET", "/admin/teams/savers")["spend"] == {"day": 2, "month": 2}


@pytest.mark.system
def test_the_reload_command_needs_a_manager_and_reports_a_bad_config(sim, tmp_path, monkeypatch, capsys):
    config = CONFIG | {"providers": providers(sim.origin)}
    with as_process(config, tmp_path) as gateway:

        def reload(key):
            monkeypatch.setenv("TURNGATE_KEY", key)
            main(["reload", gateway.origin])
            return json.loads(capsys.readouterr().out)

        write_config(tmp_path, config | {"keys": keys(boss={"manage": True}, reader={"admin": True})})
        for key, complaint in (("", "set TURNGATE_KEY"), ("reader", "manage: true")):
            with pytest.raises(SystemExit, match=complaint):
                reload(key)
        assert reload("boss") == Client(gateway)("POST", "/admin/reload")
        assert ask(gateway, "plain") == UNKNOWN
        write_config(tmp_path, config | {"max_turns": "many"})
        with pytest.raises(SystemExit, match="max_turns"):
            reload("boss")
        trail = Client(gateway)("GET", "/admin/audit", action="config.reload")["data"]
        assert [each["actor"] for each in trail] == ["boss"] * 3
