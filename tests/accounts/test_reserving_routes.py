"""What a step reserves under an alias's params and context fallbacks, and over a WebSocket."""

import pytest

from gateway.simulator import Reply
from tests.api.rig import rig
from tests.harness import until
from tests.operations.company import PAID, PRICES, Held, code, in_flight, keys
from tests.sockets import open_socket, refusal

SPENT = (429, "insufficient_quota")
CHEAP = "openai-chat/cheap"
CONFIG = {
    # A token of `paid`'s output costs 10 cents, so 4,096 of them cost more than any budget here.
    "keys": keys(**{name: {"daily_budget": 50} for name in ("terse", "roomy", "leaves")})
    | keys(socket={"daily_budget": 2}, solo={"daily_budget": 2, "user_daily_budget": 9, "single_user": True}),
    "prices": PRICES | {"cheap": {"input": 1, "output": 1}},
    "models": {
        "terse": {"targets": PAID, "params": {"max_tokens": 10}},
        "roomy": {"targets": CHEAP, "context_fallbacks": [PAID]},
    },
    "telemetry": {"metrics_token": "scraper"},
}


@pytest.fixture(scope="module")
def shared(simulator, tmp_path_factory):
    with rig(simulator, tmp_path_factory.mktemp("reserving"), **CONFIG) as gateway:
        yield gateway


@pytest.fixture
def gateway(shared, sim):
    for model in ("paid", "cheap"):
        sim.respond(model, Reply("Hello."))
    return shared


def test_an_aliass_max_tokens_limits_the_reservation_unless_the_request_has_its_own(gateway, sim):
    with in_flight(sim, "paid", lambda: gateway.ask("chat", "terse", key="terse")):
        assert gateway.ask("chat", "terse", key="terse").is_success
    with in_flight(sim, "paid", lambda: gateway.ask("chat", "terse", key="terse", max_tokens=1000)):
        assert code(gateway.ask("chat", "terse", key="terse")) == SPENT


def test_a_step_reserves_at_the_price_of_a_dearer_context_fallback(gateway, sim):
    with in_flight(sim, "cheap", lambda: gateway.ask("chat", "roomy", key="roomy")):
        assert code(gateway.ask("chat", "roomy", key="roomy")) == SPENT


def test_a_sockets_responses_reserve_settle_and_are_refused(gateway, sim):
    with open_socket(gateway, PAID, "socket") as socket:
        with in_flight(sim, "paid", socket.ask):
            assert "reserved the rest" in gateway.ask("chat", PAID, key="socket").text
        with in_flight(sim, "cheap", lambda: gateway.ask("chat", "roomy", key="socket")):
            assert refusal(socket.ask()) == SPENT
        assert socket.ask()["status"] == "completed"
        assert "has spent its $2" in socket.ask()["error"]["message"]


def test_closing_a_socket_frees_its_reservation(gateway, sim):
    sim.script("paid", held := Held())
    with open_socket(gateway, PAID, "leaves") as socket:
        socket.send()
        until(lambda: held.waiting)
        assert code(gateway.ask("chat", CHEAP, key="leaves")) == SPENT
    until(lambda: gateway.ask("chat", CHEAP, key="leaves").is_success)
    held.release()


def test_the_metric_shows_the_tighter_of_a_single_users_two_budgets(gateway):
    assert gateway.ask("chat", PAID, key="solo").is_success
    page = gateway.http.get("/metrics", headers={"authorization": "Bearer scraper"}).text
    assert 'name="solo",period="day",scope="key"} 0.5\n' in page
