"""The console in Chromium. One module, so that a worker starts the browser once."""

import pytest
from playwright.sync_api import expect

from gateway.simulator import Call, Refuse, Reply, Thinking, Usage
from tests.console.rig import CLAUDE, GEMINI, KEYS, LOCAL, model, shop
from tests.harness import in_thread

pytestmark = pytest.mark.system

expect.set_options(timeout=15_000)  # which only keeps a failure from hanging
MARKUP = '<img src="x"><b id="made">bold</b>'


def say(tab, text):
    tab.get_by_label("Message").fill(text)
    tab.keyboard.press("Enter")


def press(tab, name):
    """By keyboard, which shows that it can be, and does not wait for frames as a click does."""
    tab.get_by_role("link", name=name, exact=True).or_(
        tab.get_by_role("button", name=name, exact=True)
    ).last.press("Enter")


def region(tab, name):
    return tab.get_by_role("region", name=name, exact=True)


def shows(where, *texts):
    for text in texts:
        expect(where).to_contain_text(text)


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


def test_a_turn_explains_its_time_cost_and_trouble_at_any_width(tab, gateway, sim):
    sim.script(
        model(CLAUDE),
        Refuse(429),
        Reply(Thinking("Hm."), Call("check_stock"), usage=Usage(1000, 100)),
        Refuse(529),
    )
    sim.script(model(GEMINI), Reply("It is", stop="length", usage=Usage(9000, 2000)))
    turn = gateway.ask("responses", "support", max_output_tokens=2000).headers["x-request-id"]
    tab.goto(f"{gateway.origin}/console#/turns/{turn}")
    expect(tab.locator(".what")).to_have_text(
        [
            f"{CLAUDE}429 rate limit",
            "Backoff",
            f"{CLAUDE}retry",
            "check_stockerror",
            f"{CLAUDE}529 overloaded",
            f"{GEMINI}fallback",
        ]
    )
    shows(region(tab, "Time"), "Backoff", "Failed attempts", "% was spent")
    shows(region(tab, "Cost"), "$0.0465", "Step 2 of 2 cost the most: $0.042", "grew from 1,000 to 9,000")
    shows(
        region(tab, "Outcome"),
        "2,000 output tokens came from the request",
        f"fell back to {GEMINI}",
        "check_stock (error)",
        "reasoning was left out",
    )

    tab.set_viewport_size({"width": 360, "height": 700})
    for name in (turn, "Turns", "Usage", "Targets", "Playground"):
        if name != turn:
            tab.get_by_role("navigation").get_by_text(name).press("Enter")
        expect(tab).to_have_title(f"{name} · Turngate")
        assert tab.evaluate("document.documentElement.scrollWidth") == 360, name


def test_a_search_pages_through_every_match_once_and_survives_a_reload(tab, gateway, sim):
    sim.script(model(LOCAL), Refuse(400))
    sim.respond(model(LOCAL), lambda _: Reply("Hi"))
    sent = [gateway.ask("chat", "local", user="pager").headers["x-request-id"] for _ in range(53)]
    gateway.ask("chat", "local", user="other")
    rows = tab.locator("tbody a")

    def listed(count):
        expect(rows).to_have_count(count)
        return rows.evaluate_all("links => links.map(link => link.hash.split('/').pop())")

    tab.goto(f"{gateway.origin}/console#/turns")
    tab.get_by_label("End user").fill("pager")
    tab.get_by_label("From").fill("2020-01-01T09:00")
    tab.keyboard.press("Enter")
    expect(tab.locator("tbody")).not_to_contain_text("other")
    assert "since=1577836800" in tab.url  # midnight in UTC
    newest = listed(50)
    press(tab, "Older")
    assert newest + listed(3) == sent[::-1]
    tab.reload()
    expect(tab.get_by_label("From")).to_have_value("2020-01-01T09:00")
    tab.get_by_role("combobox", name="Outcome").select_option("failed")
    press(tab, "Search")
    assert listed(1) == sent[:1]
    tab.get_by_label("Request or reply id").fill("req_none")
    press(tab, "Search")
    shows(tab.locator("main"), "No turns match")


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
