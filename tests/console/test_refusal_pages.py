"""The console's pages show a refusal, which has no model, attempt or body."""

import pytest

from tests.console.browsing import press, region, shows

pytestmark = pytest.mark.system


def test_a_refusal_is_listed_and_explained(tab, serve):
    gateway = serve()
    refused = gateway.http.post("/v1/chat/completions", content="{").headers["x-request-id"]
    tab.goto(f"{gateway.origin}/console#/turns?outcome=refused")
    shows(tab.locator("main table"), "refused")
    tab.goto(f"{gateway.origin}/console#/turns/{refused}")
    shows(region(tab, "Outcome"), "invalid_json (400)")
    shows(region(tab, "Why it was refused"), "The body is not a JSON object.")
    assert "NaN" not in tab.locator("main").text_content()
    press(tab, "Targets")
    shows(tab.locator("main h1"), "Targets")
