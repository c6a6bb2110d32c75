"""The console's turn page explains a cache hit, which has no attempt."""

import pytest

from gateway.simulator import Reply
from tests.console.test_console_browser import shows
from tests.harness import MODELS, target

pytestmark = pytest.mark.system


def test_a_hit_is_explained(tab, serve, sim):
    sim.respond(MODELS["anthropic"], Reply("Yes."))
    gateway = serve(models={"smart": {"targets": target("anthropic"), "cache": True}})
    _, hit = (gateway.ask("chat", "smart").headers["x-request-id"] for _ in range(2))
    tab.goto(f"{gateway.origin}/console#/turns/{hit}")
    shows(tab.locator("main"), "The reply came from the response cache")
    assert "NaN" not in tab.locator("main").text_content()
