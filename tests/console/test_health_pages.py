"""The Targets and Sessions pages in Chromium."""

import pytest
from playwright.sync_api import expect

from gateway.simulator import Refuse, Reply, Usage
from tests.console.browsing import fits, region, shows
from tests.console.rig import CLAUDE, GEMINI, model, shop
from tests.harness import in_thread, question

pytestmark = pytest.mark.system
SESSION = '<b id="made">run/1</b>'


@pytest.fixture
def gateway(sim, tmp_path):
    config = shop(sim.origin, cooldown={"failures": 1, "seconds": 600}, retry={"attempts": 1})
    config["models"]["support"]["tools"] = []
    with in_thread(config, tmp_path) as gateway:
        yield gateway


def work(gateway, sim):
    """A session that falls back after two turns."""
    warm = Reply("Hi", usage=Usage(42_000, 300, cache_read=40_000))
    sim.script(model(CLAUDE), Reply("Hi", usage=Usage(40_000, 500)), warm, Refuse(529))
    sim.script(model(GEMINI), Reply("Hi", usage=Usage(45_000, 200)))
    for _ in range(3):
        gateway.post("/v1/chat/completions", question("chat", "support"), headers={"x-session-id": SESSION})


def test_targets_show_why_one_cools_and_where_its_traffic_went(tab, gateway, sim):
    tab.goto(f"{gateway.origin}/console#/targets")
    shows(region(tab, "Fallbacks"), "None in this period")
    work(gateway, sim)
    tab.get_by_role("link", name="7 d").press("Enter")
    shows(region(tab, "Health"), "cooling down", "1 failure in a row, the last: overloaded", "Until", "33%")
    shows(region(tab, "Fallbacks"), CLAUDE, GEMINI, "1 overloaded")
    assert fits(tab)
    tab.get_by_role("link", name="overloaded").press("Enter")
    shows(region(tab, "Timeline"), "overloaded")


def test_a_session_says_why_it_cost_what_it_did(tab, gateway, sim):
    tab.goto(f"{gateway.origin}/console#/sessions")
    expect(tab.locator("main")).to_contain_text("No sessions in this period")
    work(gateway, sim)
    tab.get_by_role("link", name="Costliest").press("Enter")
    link = tab.get_by_role("link", name=SESSION)
    expect(link).to_be_visible()
    assert fits(tab)
    link.press("Enter")
    shows(region(tab, "Why"), "1 turn missed the cache, probably after a change of provider")
    shows(region(tab, "Turns"), f"Moved from {CLAUDE}", "95%")
    assert fits(tab) and tab.locator("#made").count() == 0
