"""The admin API on two real processes that share a PostgreSQL and a Redis."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from gateway.simulator import Reply
from tests.api.admin.kit import CONFIG, OK, Client, ask, live_a_keys_life
from tests.harness import as_process, providers
from tests.operations.company import write_config
from tests.services import private_postgres, private_redis

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def fleet(simulator, tmp_path_factory):
    if not os.environ.get("TURNGATE_TEST_POSTGRES"):
        pytest.skip("TURNGATE_TEST_POSTGRES is unset")
    folder = tmp_path_factory.mktemp("admin-replicas")
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        store, redis = map(stack.enter_context, (private_postgres(), private_redis()))
        shared = {"providers": providers(simulator.origin), "store": store.url, "redis": redis.url}
        write_config(folder, CONFIG | shared)
        yield list(pool.map(stack.enter_context, [as_process(None, folder) for _ in range(2)]))


@pytest.fixture
def replicas(fleet, sim):
    sim.respond("paid", Reply("Hello."))
    return fleet


def test_a_key_is_made_used_narrowed_rotated_and_revoked(replicas):
    live_a_keys_life(*replicas)


def test_patches_at_once_on_both_lose_nothing(replicas):
    admins = [Client(each) for each in replicas]
    admins[0].make("busy")
    names = ("daily_budget", "monthly_budget", "concurrent_turns", "tokens_per_minute", "user_daily_budget")
    with ThreadPoolExecutor(len(names)) as pool:
        for value in range(1, 6):
            sent = [
                pool.submit(admins[index % 2], "PATCH", "/admin/keys/busy", {name: value})
                for index, name in enumerate(names)
            ]
            assert all(each.result() for each in sent)
            assert dict.fromkeys(names, value).items() <= admins[1]("GET", "/admin/keys/busy").items()


def test_a_team_is_either_joined_or_deleted(replicas):
    a, b = map(Client, replicas)
    with ThreadPoolExecutor() as pool:
        for name in (f"race{index}" for index in range(10)):
            a("POST", "/admin/teams", {"name": name})
            joined = pool.submit(a.send, "POST", "/admin/keys", {"name": name, "team": name})
            deleted = b.send("DELETE", f"/admin/teams/{name}")
            assert (joined.result().status_code, deleted.status_code) in ((200, 409), (400, 200))


def test_the_reports_run_on_postgresql(replicas):
    admin = Client(replicas[0])
    secret = admin.make("reported")
    assert [ask(replicas[0], secret) for _ in range(2)] == [OK, OK]
    for by in ("", "day,hour,key,team,end_user,tag,model,target"):
        assert admin("GET", "/admin/usage", key="reported", group_by=by)["total"]["cost"] == 2
        assert admin("GET", "/admin/usage", tag="unused", group_by=by)["data"] == []
    assert len(admin.walk("/admin/turns", key="reported", limit=1)) == 2
    assert admin.walk("/admin/audit", name="reported", until="9999-12-31")
    for path in ("/admin/keys/%00", "/admin/teams/%00", "/admin/turns/%00"):
        assert admin.send("GET", path).status_code == 404
