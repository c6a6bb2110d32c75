"""What one page says of a turn, the others say too, and their links lead to each other."""

import pytest
from playwright.sync_api import expect

from gateway.simulator import Call, Refuse, Reply
from tests.console.browsing import MARKUP, fits, press, region, say, shows
from tests.console.rig import CLAUDE, GEMINI, LOCAL, model, shop
from tests.harness import in_thread, question

pytestmark = pytest.mark.system


@pytest.fixture
def gateway(sim, tmp_path):
    config = shop(sim.origin, cooldown={"failures": None}, retry={"attempts": 1})
    config["models"]["shop-*"] = {"targets": ["anthropic/*"], "tools": ["shop"]}
    with in_thread(config, tmp_path) as gateway:
        yield gateway


def ask(gateway, name, session):
    reply = gateway.post("/v1/responses", question("responses", name), headers={"x-session-id": session})
    return reply.headers["x-request-id"]


def lists_only(tab, turn):
    expect(tab.locator("tbody a")).to_have_count(1)
    expect(tab.locator("tbody a")).to_have_attribute("href", f"#/turns/{turn}")


def test_a_turn_that_awaits_approval_never_looks_finished(tab, gateway, sim):
    sim.script(model(CLAUDE), Reply(Call("refund", {})), Reply(Call("refund", {})), Reply("Both are done."))
    tab.goto(f"{gateway.origin}/console")
    say(tab, "Refund me")
    shows(tab.locator("footer"), "awaits approval")
    press(tab, "Approve 1 call")
    expect(tab.locator("footer .badge")).to_have_text(["completed", "awaits approval"])
    press(tab, "Approve 1 call")
    expect(tab.locator("footer .badge")).to_have_text(["completed"] * 3)
    press(tab, "Open this turn")
    region(tab, "Details").locator("a[href^='#/sessions/']").press("Enter")
    expect(region(tab, "Turns").locator(".badge")).to_have_text(["awaits approval"] * 2 + ["completed"])
    press(tab, "Turns")
    tab.get_by_role("combobox", name="Outcome").select_option(label="awaits approval")
    press(tab, "Search")
    expect(tab.locator("tbody .badge:first-child")).to_have_text(["awaits approval"] * 2)


def test_a_turn_leads_to_its_session_and_is_found_by_it_or_by_the_target_that_failed(tab, gateway, sim):
    sim.script(model(CLAUDE), Refuse(529))
    sim.script(model(GEMINI), Reply("Hi"))
    sim.script(model(LOCAL), Reply("Hi"))
    fell_back, plain = ask(gateway, "support", MARKUP), ask(gateway, "local", "a/b?c#d%")
    for turn, session in ((fell_back, MARKUP), (plain, "a/b?c#d%")):
        tab.goto(f"{gateway.origin}/console#/turns/{turn}")
        press(tab, session)
        shows(tab.locator("h1"), f"Session {session}")
        lists_only(tab, turn)
    for label, value, turn in (("Session", " a/b?c#d% ", plain), ("Target that failed", CLAUDE, fell_back)):
        press(tab, "Turns")
        expect(tab.locator("tbody a")).to_have_count(2)
        tab.get_by_text("More filters").press("Enter")
        tab.get_by_label(label, exact=True).fill(value)
        tab.keyboard.press("Enter")
        lists_only(tab, turn)


def test_the_playground_ticks_the_tools_of_a_wildcard_alias(tab, gateway):
    tab.goto(f"{gateway.origin}/console")
    tab.get_by_role("combobox", name="Model").select_option(label="Another…")
    box = tab.get_by_role("checkbox", name="shop")
    tab.get_by_label("Model name").fill("shop-new")
    expect(box).to_be_checked()
    expect(box).to_be_disabled()
    tab.get_by_label("Model name").fill("constructor")
    expect(box).not_to_be_checked()


@pytest.mark.parametrize("page", ["playground", "turns", "sessions", "keys"])
def test_markup_in_every_field_stays_text_and_fits(tab, gateway, page):
    tab.goto(f"{gateway.origin}/console#/{page}")
    tab.wait_for_selector("main[aria-busy=false]")
    tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    for field in tab.locator("main :is(input:not([type]), textarea):visible").all():
        field.fill(MARKUP)
    with tab.expect_response(lambda reply: "made" in reply.url + (reply.request.post_data or "")):
        tab.locator("main :is(input:not([type]):visible, [data-focus])").last.press("Enter")
    tab.wait_for_selector("main[aria-busy=false]")
    assert fits(tab) and tab.locator("#made").count() == 0
