"""The console in Chromium. One module, so that a worker starts the browser once."""

import pytest
from playwright.sync_api import expect

from gateway.simulator import Call, Reply, Thinking
from tests.console.browsing import MARKUP, press, region, say, shows
from tests.console.rig import CLAUDE, KEYS, LOCAL, model, shop
from tests.harness import in_thread

pytestmark = pytest.mark.system


def test_a_fresh_demo_leads_from_empty_pages_to_a_first_timeline(tab, tmp_path):
    with in_thread({}, tmp_path) as demo:
        tab.goto(f"{demo.origin}/console#/turns")
        shows(tab.locator("body"), "Demo: simulated models", "No turns yet", f"{demo.origin}/v1")
        press(tab, "Usage")
        shows(tab.locator("main"), "No usage in this period")
        press(tab, "Open the playground")
        press(tab, "What time is it?")
        shows(tab.get_by_role("log"), "I will call current_time", "This is a simulated reply", "cost unknown")
        press(tab, "Open this turn")
        shows(region(tab, "Timeline"), "current_time")
        shows(region(tab, "Request and reply"), "Not kept")
        press(tab, "Usage")
        expect(region(tab, "Cost").locator(".big")).to_have_text("unknown")
        assert "$0" not in tab.locator("main").text_content()


def test_an_admin_signs_in_and_what_others_wrote_stays_text(tab, serve, sim):
    gateway = serve(**shop(sim.origin, keys=KEYS, telemetry={"bodies": True}))
    sim.script(model(CLAUDE), Reply(Thinking(MARKUP), Call("echo", {"text": MARKUP})), Reply(MARKUP))
    sim.script(model(LOCAL), Reply("Hi"))
    gateway.ask("chat", "local", key="team-secret", user=MARKUP)
    made = tab.locator("main img, #made")

    tab.goto(f"{gateway.origin}/console#/turns")
    for key, seen in (("wrong", "not known"), ("team-secret", "This needs a key"), ("admin-secret", MARKUP)):
        tab.get_by_label("Admin key").fill(key)
        tab.keyboard.press("Enter")
        shows(tab.locator("main"), seen)
    assert made.count() == 0
    press(tab, "Playground")
    say(tab, MARKUP)
    for part in (".prompt", ".reasoning p", ".result pre", ".text"):
        expect(tab.locator(part)).to_have_text(MARKUP)
    assert made.count() == 0
    press(tab, "Open this turn")
    shows(region(tab, "Request and reply"), "bold</b>")
    assert made.count() == 0

    assert tab.evaluate("localStorage.length + document.cookie") == "0"
    press(tab, "Sign out")
    expect(tab.get_by_label("Admin key")).to_be_focused()
    assert tab.evaluate("sessionStorage.length") == 0
