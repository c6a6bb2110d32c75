"""The playground in Chromium: whatever interrupts a conversation, nothing of it is lost."""

import pytest
from playwright.sync_api import expect

from gateway.simulator import Call, Refuse, Reply, Thinking
from gateway.store.failed import failed_response
from tests.console.browsing import ORDER, say
from tests.console.rig import CLAUDE, GEMINI, LOCAL, model, shop
from tests.harness import in_thread, sse, until
from translators.errors import Failure

pytestmark = pytest.mark.system

CREATE = "**/v1/responses"
HALF = Reply("It has shipped", chunk=6, stall=60, stall_after="content")
FILL_STORAGE = """() => {
    for (let size = 1 << 23; size; size >>= 1) try { sessionStorage.setItem(size, "x".repeat(size)) } catch {}
}"""


@pytest.fixture
def page(tab, gateway):
    tab.goto(f"{gateway.origin}/console")
    return tab


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def shows(page, index, *texts):
    for text in texts:
        expect(page.locator("article").nth(index)).to_contain_text(text)


def test_a_stopped_reply_is_continued_with_its_tool_rounds_even_at_once(page, sim):
    look_up = Reply(Thinking("Look it up."), Call("find_order", {"order": 7}))
    sim.script(model(CLAUDE), look_up, HALF, Reply("On Friday."))
    say(page, "Where is it?")
    expect(page.locator(".text")).to_have_text("It has")
    page.get_by_label("Message").fill("go on")
    page.keyboard.press("Escape")
    page.keyboard.press("Enter")
    shows(page, 1, "On Friday.")
    seen = sim.seen(model(CLAUDE))[-1]
    assert (seen.user_texts, seen.assistant_texts) == (["Where is it?", "go on"], ["It has"])
    assert len(seen.results) == 1
    page.reload()
    shows(page, 0, "Where is it?", "Look it up.", "It has", "cancelled", "Open this turn")
    assert page.locator(".call pre").all_text_contents() == ['{\n  "order": 7\n}', ORDER]


def test_a_message_that_is_stopped_before_the_first_event_stays_in_the_history(page, sim):
    sim.respond(model(CLAUDE), lambda seen: Reply("Yes.", stall=0 if "go on" in seen.user_texts else 60))
    held = []
    page.route(CREATE, lambda route: route.continue_() if held else held.append(route))
    say(page, "Where is it?")
    button(page, "Stop").press("Enter")
    say(page, "go on")
    until(lambda: page.title() and held)[0].continue_()  # Playwright handles routes only during a call.
    shows(page, 1, "Yes.")
    shows(page, 0, "cancelled")
    assert sim.seen(model(CLAUDE))[-1].user_texts == ["Where is it?", "go on"]


def test_a_failed_reply_is_continued_unless_the_message_itself_was_refused(page, sim):
    cut = Reply("Half an answer", cut_after="content")
    sim.script(model(CLAUDE), Reply(Call("find_order")), cut, Refuse(400, "Not that."))
    sim.script(model(GEMINI), Reply("Hello."))
    say(page, "Cut")
    shows(page, 0, "Half", "provider_stream_cut", "Open this turn")
    page.get_by_role("combobox", name="Model").select_option(label="Another…")
    page.get_by_label("Model name").fill(CLAUDE)
    say(page, "Refused")
    shows(page, 1, "Not that.", "left out of the conversation")
    page.get_by_label("Model name").fill("nowhere")
    say(page, "Again")
    shows(page, 2, "model_not_found")
    expect(page.locator("article").nth(2).get_by_role("link")).to_have_count(0)  # No turn began.
    page.get_by_label("Model name").fill(GEMINI)
    button(page, "Try again").press("Enter")
    shows(page, 2, "Again", "Hello.")
    (seen,) = sim.seen(model(GEMINI))
    assert (seen.user_texts, len(seen.results)) == (["Cut", "Again"], 1)


def test_an_approval_that_failed_can_be_given_again_and_then_reads_approved(page, sim):
    sim.script(model(LOCAL), Reply(Call("refund")), Reply("All done."))
    page.get_by_role("combobox", name="Model").select_option("local")
    page.get_by_role("checkbox", name="shop").press("Space")
    say(page, "Refund me")
    shows(page, 0, "needs approval", "Open this turn")
    page.route(CREATE, lambda route: route.abort(), times=1)
    button(page, "Approve 1 call").press("Enter")
    shows(page, 1, "could not be reached")
    page.get_by_role("checkbox", name="shop").press("Space")
    button(page, "Approve 1 call").press("Enter")
    shows(page, 1, "must still offer")
    page.reload()
    page.get_by_role("checkbox", name="shop").press("Space")
    button(page, "Approve 1 call").press("Enter")
    shows(page, 1, "Refunded.", "All done.")
    expect(page.locator(".call .badge")).to_have_text(["approved", "ok"])
    expect(button(page, "Deny")).to_have_count(0)


def test_a_request_for_approval_says_that_it_was_denied_or_withdrawn(page, sim):
    sim.script(model(CLAUDE), Reply(Call("refund")), Reply(Call("refund")), Reply("As you wish."))
    say(page, "Refund me")
    button(page, "Deny").press("Enter")
    shows(page, 1, "needs approval", "Open this turn")
    say(page, "Never mind")
    shows(page, 2, "As you wish.")
    expect(page.locator(".call .badge")).to_have_text(["denied", "withdrawn"])


def test_a_reload_keeps_the_draft_the_settings_and_a_reply_that_has_not_begun(page, sim):
    sim.script(model(CLAUDE), Reply("Here it is.", stall=1))
    say(page, "Where is it?")
    until(lambda: sim.seen(model(CLAUDE)))
    page.get_by_label("Message").fill("And then")
    page.get_by_label("Instructions").press_sequentially("Be")
    page.reload()
    expect(page.get_by_label("Message")).to_have_value("And then")
    expect(page.get_by_label("Instructions")).to_have_value("Be")
    shows(page, 0, "Where is it?", "Here it is.", "completed")
    assert len(sim.seen(model(CLAUDE))) == 1


def test_a_reply_goes_on_after_a_reload_and_can_still_be_stopped(page, sim):
    sim.script(model(CLAUDE), Reply(Call("find_order")), HALF)
    say(page, "Where is it?")
    expect(page.locator(".text")).to_have_text("It has")
    page.reload()
    expect(page.locator(".text")).to_have_text("It has")
    button(page, "Stop").press("Enter")
    shows(page, 0, "shipped", "It has", "cancelled")


def test_a_double_click_sends_once_and_stops_nothing(page, sim):
    sim.script(model(CLAUDE), Reply("Here it is.", stall=0.3))
    page.get_by_label("Message").fill("Where is it?")
    button(page, "Send").dblclick(delay=60)
    shows(page, 0, "Here it is.", "completed")
    expect(page.locator("article")).to_have_count(1)


def test_a_lost_connection_is_explained_and_the_reply_is_picked_up_again(page, sim):
    sim.script(model(CLAUDE), Reply("Here it is."))

    def cut_short(route):
        reply = route.fetch()
        route.fulfill(response=reply, body=reply.text().partition("event: response.output_item")[0])

    page.route(CREATE, cut_short)
    say(page, "Where is it?")
    shows(page, 0, "connection to the gateway was lost")
    button(page, "Reconnect").press("Enter")
    shows(page, 0, "Here it is.", "completed")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_reply_that_a_dead_gateway_never_stored_says_so_and_is_not_offered_again(page, sim):
    sim.script(model(CLAUDE), Reply(Call("find_order")), Reply("Here it is."))

    def abandon(route):
        reply = route.fetch()
        frames = reply.text().partition("event: response.completed")[0]
        _, ending = failed_response(sse(frames)[0]["response"], 99, Failure(500, "abandoned", "It died."))
        route.fulfill(response=reply, body=frames + ending.data.decode())

    page.route(CREATE, abandon)
    say(page, "Where is it?")
    shows(page, 0, "It died.", "find_order", "will not know of any tools")
    expect(button(page, "Try again")).to_have_count(0)


def test_a_full_storage_is_announced_and_the_conversation_goes_on(page, sim):
    sim.script(model(CLAUDE), Reply("Here it is."))
    page.get_by_label("Message").wait_for()
    page.evaluate(FILL_STORAGE)
    say(page, "Where is it?")
    shows(page, 0, "Here it is.")
    expect(page.get_by_text("storage is full")).to_be_visible()


def test_a_reply_that_is_no_longer_stored_does_not_break_the_conversation(page, gateway, sim):
    sim.script(model(CLAUDE), Reply("One."), Reply("Two."))
    say(page, "First")
    turn = page.get_by_role("link", name="Open this turn").get_attribute("href")
    gateway.http.delete(f"/v1/responses/{turn.rpartition('/')[2]}").raise_for_status()
    say(page, "Second")
    shows(page, 0, "no longer stored")
    button(page, "Try again").press("Enter")
    shows(page, 1, "Two.")


def test_each_key_has_a_conversation_of_its_own(tab, sim, tmp_path):
    keys = {name: {"secret": f"{name}-secret", "admin": True} for name in ("ann", "bob")}
    sim.respond(model(CLAUDE), Reply("Hello."))

    def sign_in(name):
        tab.get_by_label("Admin key").fill(f"{name}-secret")
        tab.keyboard.press("Enter")

    def lose_key():
        tab.evaluate("sessionStorage.setItem('turngate.key', 'revoked')")

    with in_thread(shop(sim.origin, keys=keys), tmp_path) as gateway:
        tab.goto(f"{gateway.origin}/console")
        sign_in("ann")
        say(tab, "I am Ann")
        shows(tab, 0, "completed")
        lose_key()
        tab.get_by_role("link", name="Turns").press("Enter")
        sign_in("bob")
        tab.get_by_role("link", name="Playground", exact=True).press("Enter")
        say(tab, "I am Bob")
        shows(tab, 0, "I am Bob", "completed")
        lose_key()
        say(tab, "Who am I?")
        button(tab, "Sign in again").press("Enter")
        sign_in("ann")
        say(tab, "Again")
        shows(tab, 1, "completed")
    asked = [seen.user_texts for seen in sim.seen(model(CLAUDE))]
    assert asked == [["I am Ann"], ["I am Bob"], ["I am Ann", "Again"]]


def test_each_reply_shows_its_settings_and_new_instructions_waste_one_attempt_at_most(page, sim):
    sim.respond("house-model", Reply(Thinking("Hm."), "Hello."))
    page.get_by_role("combobox", name="Model").select_option(label="Another…")
    page.get_by_label("Model name").fill("anthropic/house-model")
    page.get_by_role("combobox", name="Reasoning").select_option("low")
    for index, instructions in enumerate(["Be brief.", "Be <b>bold</b>.", "Be <b>bold</b>."]):
        page.get_by_label("Instructions").fill(instructions)
        say(page, "Hi")
        shows(page, index, "completed")
    assert [bool(seen.refusal) for seen in sim.seen("house-model")] == [False, True, False, False]
    page.reload()
    expect(page.locator(".used pre")).to_have_text(["Be brief.", "Be <b>bold</b>.", "Be <b>bold</b>."])
    expect(page.locator(".used summary .badge")).to_have_count(1)
    shows(page, 1, "anthropic/house-model", "low", "changed")
