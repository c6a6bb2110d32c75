import re
import time

import pytest

from gateway.simulator import Refuse, Reply, Usage
from tests.console.rig import CLAUDE, GEMINI, KEYS, LOCAL, model, shop
from tests.harness import ROOT

DATA = [f"/console/api/{name}" for name in ("about", "turns", "turns/req_1", "usage", "targets")]


def found(gateway, **query):
    return [each["request_id"] for each in gateway.http.get(DATA[1], params=query).json()["data"]]


@pytest.mark.parametrize("path", ["/console", "/console/"])
def test_the_page_links_to_files_that_are_served_under_a_strict_policy(gateway, path):
    page = gateway.http.get(path)
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "trusted-types 'none'" in policy and "unsafe" not in policy
    links = re.findall(r'(?:src|href)="([^#"]+)"', page.text)
    types = {gateway.http.get(page.url.join(link)).headers["content-type"].split(";")[0] for link in links}
    assert types == {"text/css", "text/javascript", "image/svg+xml"}


@pytest.mark.parametrize("name", ["nothing.js", "..%2Fapp.py", "%2E%2E"])
def test_only_the_consoles_own_files_are_served(gateway, name):
    assert gateway.http.get(f"/console/{name}").status_code == 404


def test_no_script_builds_markup_from_strings():
    scripts = "".join(file.read_text() for file in (ROOT / "gateway" / "console").glob("*.js"))
    assert scripts and not re.findall(r"innerHTML|outerHTML|insertAdjacentHTML|document\.write", scripts)


def test_with_keys_the_data_needs_an_admin_and_the_page_does_not(serve, sim):
    gateway = serve(**shop(sim.origin, keys=KEYS))

    def statuses(key):
        headers = {"authorization": f"Bearer {key}"} if key else {}
        return [gateway.http.get(path, headers=headers).status_code for path in DATA]

    assert statuses(None) == statuses("wrong") == [401] * 5
    assert statuses("team-secret") == [403] * 5
    assert statuses("admin-secret") == [200, 200, 404, 200, 200]
    assert gateway.http.get("/console").is_success


def test_without_keys_another_site_cannot_read_the_data(gateway):
    for headers in ({"origin": "https://other.example"}, {"host": "other.example"}):
        assert {gateway.http.get(path, headers=headers).status_code for path in DATA} == {403}


def test_turns_are_found_by_id_end_user_outcome_and_time(gateway, sim):
    sim.script(model(LOCAL), Reply("Hi"), Refuse(400))
    first = gateway.ask("chat", "local", user="a&b ü")
    between = time.time()
    second = gateway.ask("responses", "local", user="a&b ü")
    one, two = first.headers["x-request-id"], second.headers["x-request-id"]
    assert found(gateway, user="a&b ü") == [two, one]
    assert found(gateway, id=one) == found(gateway, id=first.json()["id"]) == [one]
    assert found(gateway, user="a&b ü", outcome="failed") == found(gateway, since=between) == [two]
    assert found(gateway, user="a&b ü", until=between) == [one]
    assert found(gateway, user="a&b") == found(gateway, key="nobody") == []


@pytest.mark.parametrize(
    "query", ["turns?since=soon", "turns?until=nan", "turns?user=%00", "turns/%00", "usage?days=9999"]
)
def test_a_bad_query_is_refused_by_name(gateway, query):
    reply = gateway.http.get(f"/console/api/{query}")
    assert reply.status_code == 400
    assert reply.json()["error"]["param"] in ("since", "until", "user", "id", "days")


def test_bodies_are_shown_only_while_the_operator_opts_in(serve, sim):
    keeping, plain = (serve(**shop(sim.origin, telemetry={"bodies": on})) for on in (True, False))
    sim.respond(model(LOCAL), lambda _: Reply("A private answer"))
    path = "/console/api/turns/" + keeping.ask("chat", "local", "A private question").headers["x-request-id"]
    shown = keeping.http.get(path)
    assert "A private question" in shown.text and "A private answer" in shown.text
    assert shown.headers["cache-control"] == "no-store"
    assert "private" not in keeping.http.get(DATA[1]).text
    hidden = plain.http.get(path)  # the two share a store
    assert hidden.is_success and "private" not in hidden.text


def test_usage_adds_up_and_keeps_what_has_no_price_apart(serve, sim):
    gateway = serve(**shop(sim.origin))
    sim.script(model(CLAUDE), *[Reply("Hi", usage=Usage(1000, 100))] * 2)
    sim.script(model(LOCAL), Reply("Hi", usage=Usage(7, 3)))
    for name in (CLAUDE, CLAUDE, "local"):
        gateway.ask("chat", name)
    for days, columns in ((1, 24), (7, 7)):
        report = gateway.http.get("/console/api/usage", params={"days": days}).json()
        assert len(report["starts"]) == columns
        assert {row["start"] for row in report["series"]} <= set(report["starts"][-2:])
        assert (report["total"]["turns"], report["total"]["input"]) == (3, 2007)
        costs = {row["model"]: (round(row["cost"], 6), row["unpriced"]) for row in report["models"]}
        assert costs == {CLAUDE: (0.009, 0), "local": (0, 1)}


def test_a_target_that_cools_down_is_shown_with_its_last_failure(serve, sim):
    gateway = serve(**shop(sim.origin, cooldown={"failures": 1}))
    sim.script(model(CLAUDE), Refuse(529))
    sim.script(model(GEMINI), Reply("Hi"))
    turn = gateway.ask("responses", "support").headers["x-request-id"]
    targets = {each["target"]: each for each in gateway.http.get("/console/api/targets").json()["data"]}
    states = {name: (each["healthy"], each["latest"]) for name, each in targets.items()}
    assert states == {CLAUDE: (False, ["overloaded"]), GEMINI: (True, ["ok"]), LOCAL: (True, [])}
    assert targets[CLAUDE]["last_failure"]["turn"] == turn


def test_a_callers_own_mistake_does_not_count_against_a_target(serve, sim):
    gateway = serve(**shop(sim.origin))
    sim.script(model(LOCAL), Refuse(400))
    gateway.ask("chat", "local")
    assert {each["failures"] for each in gateway.http.get("/console/api/targets").json()["data"]} == {0}
