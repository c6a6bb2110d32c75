"""The Turns, Turn and Usage pages in Chromium."""

import csv
import json
import re
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect

from gateway.cli import main
from gateway.simulator import Call, Refuse, Reply, Thinking, Usage
from tests.console.browsing import MARKUP, ORDER, press, region, shows
from tests.console.rig import CLAUDE, GEMINI, KEYS, LOCAL, model, shop
from tests.harness import SURFACES, in_thread

pytestmark = pytest.mark.system

ADMIN = KEYS["ops"]["secret"]
TEAM = KEYS["team"]["secret"]


@pytest.fixture(scope="module")
def with_bodies(simulator, tmp_path_factory):
    config = shop(simulator.origin, cooldown={"failures": None}, telemetry={"bodies": True})
    # Only Responses can ask for approval, so the other surfaces need tools that never do.
    config["tools"]["open"] = {"python": config["tools"]["shop"]["python"]}
    config["models"]["open"] = {"targets": [CLAUDE], "tools": ["open"]}
    with in_thread(config, tmp_path_factory.mktemp("bodies")) as gateway:
        yield gateway


def open_turn(tab, gateway, reply):
    turn = reply.headers["x-request-id"]
    tab.goto(f"{gateway.origin}/console#/turns/{turn}")
    shows(tab.locator("main h1"), turn)


def listed(tab, turns):
    """Wait until the page lists just these turns."""
    links = "[...document.querySelectorAll('tbody a')].map(link => link.hash.split('/').pop())"
    expect(tab.locator(f"tbody tr:first-child a[href$='{turns[0]}']")).to_be_visible()
    expect(tab.locator("tbody tr")).to_have_count(len(turns))
    assert tab.evaluate(links) == turns


def rewrite_record(tab, change):
    """Show a record as an earlier release, or a rarer event, would have left it."""

    def answer(route):
        record = route.fetch().json()
        change(record)
        route.fulfill(json=record)

    tab.route("**/admin/turns/*", answer)


def breakdown(tab, *headings):
    """Each row's names and cost."""
    table = region(tab, "Breakdown")
    for index, heading in enumerate([*headings, "Requests"]):
        expect(table.locator("th").nth(index)).to_have_text(heading)
    rows = [row.locator("td").all_text_contents() for row in table.locator("tbody tr").all()]
    return [(*row[: len(headings)], row[-1]) for row in rows]


def group_by(tab, first, second):
    tab.get_by_role("combobox", name="Group by").select_option(label=first)
    tab.get_by_role("combobox", name="Then by").select_option(label=second)
    press(tab, "Show")


def test_usage_says_what_each_key_spent_on_the_model_that_answered(tab, sim, tmp_path, capsys):
    keys = {**KEYS, "team": {**KEYS["team"], "team": "shop"}}
    config = shop(sim.origin, keys=keys, teams={"shop": {}}, store="sqlite:///usage.db")
    (tmp_path / "turngate.yaml").write_text(json.dumps(config))
    sim.script(model(CLAUDE), Reply("Hi", usage=Usage(1_000_000, 0)), Refuse(529))
    sim.script(model(GEMINI), Reply("Hi", usage=Usage(1_000_000, 0)))
    with in_thread(config, tmp_path) as gateway:
        gateway.ask("responses", "support", key=ADMIN, user=MARKUP, metadata={"tags": ["a", "=b"]})
        gateway.ask("responses", "support", key=TEAM)
        tab.goto(f"{gateway.origin}/console#/usage")
        tab.get_by_label("Admin key").fill(ADMIN)
        tab.keyboard.press("Enter")
        total = ("Total", "", "$5.00")
        assert breakdown(tab, "Key", "Target that answered") == [
            ("ops", CLAUDE, "$3.00"),
            ("team", GEMINI, "$2.00"),
            total,
        ]
        expect(tab.get_by_role("link", name="Today")).to_have_attribute("aria-current", "true")
        expect(tab.get_by_label("From (UTC)")).to_have_value(time.strftime("%Y-%m-%d", time.gmtime()))
        group_by(tab, "Team", "Requested model")
        assert breakdown(tab, "Team", "Requested model") == [
            ("(no team)", "support", "$3.00"),
            ("shop", "support", "$2.00"),
            total,
        ]

        group_by(tab, "Tag", "End user")
        assert breakdown(tab, "Tag", "End user") == [
            ("=b", MARKUP, "$3.00"),
            ("a", MARKUP, "$3.00"),
            ("(no tag)", "(no end user)", "$2.00"),
            total,
        ]
        expect(region(tab, "Cost").locator(".big")).to_have_text("$5.00")
        expect(region(tab, "Cost").locator(".column[tabindex]").last).to_have_accessible_name(
            re.compile(r"\$[25]\.00")  # The hour may have turned between the two requests.
        )
        with tab.expect_download() as download:
            press(tab, "Download CSV")
        saved = Path(download.value.path()).read_text()
        capsys.readouterr()
        main(["usage", "--config", str(tmp_path / "turngate.yaml"), "--group-by", "tag,end_user", "--csv"])
        assert saved.splitlines() == capsys.readouterr().out.splitlines()
        assert [row["tag"] for row in csv.DictReader(saved.splitlines())] == ["", "'=b", "a"]

        tab.get_by_label("From (UTC)").fill("2020-01-01")
        group_by(tab, "Key", "Key")
        assert breakdown(tab, "Key")[-1] == ("Total", "$5.00")
        assert region(tab, "Cost").locator(".column").count() <= 100
        tab.get_by_label("To (UTC)").fill("2020-01-01")
        press(tab, "Show")
        shows(tab.locator("main"), "No usage in this period")
        tab.get_by_label("To (UTC)").fill("2019-12-31")
        press(tab, "Show")
        shows(tab.get_by_role("alert"), "must not be later")
        press(tab, "7 days")
        press(tab, "team")
        shows(tab.locator("tbody"), "shop", "fell back")
        expect(tab.locator("tbody tr")).to_have_count(1)


def test_a_long_breakdown_shows_its_dearest_rows_and_says_so(tab, sim, tmp_path):
    with in_thread(shop(sim.origin), tmp_path) as gateway:
        for n in range(1, 203):
            sim.script(model(CLAUDE), Reply("Hi", usage=Usage(n, 1)))
            gateway.ask("chat", CLAUDE, user=f"user-{n}")
        tab.goto(f"{gateway.origin}/console#/usage?by=end_user&days=7")
        shows(tab.locator("main"), "the 200 dearest rows")
    shows(tab.locator("tbody tr").last, "Total", "202")
    shows(tab.locator("tbody tr").first, "user-202")
    expect(tab.locator("tbody tr")).to_have_count(201)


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


def test_no_column_vanishes_in_a_narrow_window(tab, gateway, sim):
    sim.script(model(LOCAL), Reply("Hi"))
    gateway.ask("chat", "local", user="narrow" * 20)
    hidden = """[...document.querySelectorAll("td:not(:empty), td .clip:not(:empty)")].filter((cell) =>
        !cell.checkVisibility() || cell.getBoundingClientRect().right > innerWidth
        || cell.scrollWidth > cell.clientWidth + 1).map((cell) => cell.textContent)"""
    for page, last in (("turns", "Steps"), ("usage?by=end_user,target", "Reasoning")):
        tab.goto(f"{gateway.origin}/console#/{page}")
        shows(tab.locator("thead"), last)
        for width in (380, 800):
            tab.set_viewport_size({"width": width, "height": 700})
            assert tab.evaluate(hidden) == []


def test_a_failure_is_explained_and_quotes_the_provider_only_where_that_is_safe(
    tab, gateway, with_bodies, sim
):
    sim.script(model(LOCAL), *[Refuse(400, f"Bad prompt {MARKUP}")] * 2, *[Refuse(429, "Slow down.")] * 2)
    why = region(tab, "Why it failed")
    open_turn(tab, gateway, gateway.ask("chat", "local"))
    shows(why, "The provider refused the request as invalid.", "telemetry: {bodies: true}")
    expect(why).not_to_contain_text("Bad prompt")
    open_turn(tab, with_bodies, with_bodies.ask("chat", "local"))
    shows(why, "The provider refused the request as invalid.", MARKUP)
    expect(why).not_to_contain_text("not kept")
    open_turn(tab, gateway, gateway.ask("chat", "local"))
    shows(why, "The provider's rate limit was reached.", "Slow down.")


def test_refusals_and_embeddings_are_found_by_request_id(tab, gateway, sim):
    refused = gateway.ask("chat", "nowhere")
    embedded = gateway.post("/v1/embeddings", {"model": "openai-chat/embedder", "input": "Hi"})
    for reply, heading, text in (
        (refused, "Why it was refused", "No model has the name"),
        (embedded, "Outcome", "The request was answered."),
    ):
        tab.goto(f"{gateway.origin}/console#/turns")
        tab.get_by_label("Request or reply id").fill(f" {reply.headers['x-request-id']} ")
        tab.keyboard.press("Enter")
        listed(tab, [reply.headers["x-request-id"]])
        tab.locator("tbody a").press("Enter")
        shows(region(tab, heading), text)


def test_a_retry_that_follows_another_target_is_not_called_a_fallback(tab, gateway, sim):
    sim.script(model(CLAUDE), Refuse(529, "Slow down."), Reply("Hi"))
    sim.script(model(GEMINI), Refuse(529))
    open_turn(tab, gateway, gateway.ask("responses", "support"))
    expect(tab.locator(".what .badge.warn")).to_have_text(["fallback", "retry"])
    shows(region(tab, "Failed attempts"), "Slow down.")

    rewrite_record(tab, lambda record: [attempt.pop("kind") for attempt in record["attempts"]])
    tab.reload()
    expect(tab.locator(".what .badge.warn")).to_have_text(["fallback", "retry"])


def test_a_turn_that_waits_for_approval_does_not_look_finished(tab, with_bodies, sim):
    sim.script(model(CLAUDE), Reply(Call("refund")))
    body = {"model": "support", "input": "Refund me", "metadata": {"tags": ["eu", "vip"]}}
    open_turn(tab, with_bodies, with_bodies.post("/v1/responses", body, headers={"session-id": "a/b"}))
    shows(region(tab, "Outcome"), "awaits approval", "has not run")
    shows(region(tab, "Request and reply"), "refund", "needs approval")
    expect(tab.get_by_role("link", name="a/b")).to_have_attribute("href", "#/sessions/a%2Fb?")
    press(tab, "vip")
    expect(tab.get_by_label("Tag", exact=True)).to_have_value("vip")
    shows(tab.locator("tbody"), "awaits approval", "eu, vip")
    expect(tab.locator("tbody")).not_to_contain_text("completed")


def history_with_a_call(surface):
    """A system prompt, a question, the model's call and the client's result."""
    asked, arguments = {"role": "user", "content": MARKUP}, '{"n":12345678901234567890}'
    if surface == "chat":
        call = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": arguments}}
        return {
            "messages": [
                {"role": "system", "content": "Be brief."},
                asked,
                {"role": "assistant", "tool_calls": [call]},
                {"role": "tool", "tool_call_id": "c1", "content": "Seen."},
            ]
        }
    if surface == "responses":
        call = {"type": "function_call", "call_id": "c1", "name": "look", "arguments": arguments}
        output = {"type": "function_call_output", "call_id": "c1", "output": "Seen."}
        return {"instructions": "Be brief.", "input": [asked, call, output]}
    call = {"type": "tool_use", "id": "c1", "name": "look", "input": json.loads(arguments)}
    output = {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "Seen."}]}
    return {
        "system": "Be brief.",
        "messages": [asked, {"role": "assistant", "content": [call]}, {"role": "user", "content": [output]}],
    }


@pytest.mark.parametrize("surface", SURFACES)
def test_bodies_read_as_a_conversation(tab, with_bodies, sim, surface):
    sim.script(model(CLAUDE), Reply("One 🙂 moment.", Call("find_order")), Reply("It has shipped."))
    open_turn(tab, with_bodies, with_bodies.ask(surface, "open", **history_with_a_call(surface)))
    request, reply = (tab.get_by_role("group", name=name, exact=True) for name in ("Request", "Reply"))
    expect(request.locator(".role")).to_have_text(["system", "user", "assistant", "tool"])
    expect(request.locator(".parts")).to_contain_text(
        ["Be brief.", MARKUP, re.compile("Call tolook.*12345678901234567890", re.S), "Result oflookc1Seen."]
    )
    expect(reply.locator(".prose, .tool-part")).to_contain_text(
        ["One 🙂 moment.", "Call tofind_order", "Result offind_order", "It has shipped."]
    )
    assert reply.locator(".tool-part pre").last.text_content() == ORDER
    expect(tab.locator("main img, #made, mark, .body .notice")).to_have_count(0)


def test_a_built_in_tool_reads_as_a_call_and_an_odd_field_stays_text(tab, with_bodies, sim):
    sim.script(model(LOCAL), Reply("Hi"))
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": {"id": "made"}}]},
        {"type": "shell_call", "call_id": "c1", "action": {"commands": ["ls"]}},
        {"type": "shell_call_output", "call_id": "c1", "output": [{"stdout": "a.txt"}]},
    ]
    rewrite_record(tab, lambda record: record["bodies"].update(request=json.dumps({"input": items})))
    open_turn(tab, with_bodies, with_bodies.ask("chat", "local"))
    expect(tab.locator(".parts")).to_contain_text(['{"id":"made"}', "Call toshell", "Result ofshell", "Hi"])


def test_every_cut_is_marked(tab, with_bodies, sim):
    sim.respond(model(LOCAL), lambda _: Reply("Nothing is [… 5 items cut …] here."))
    messages = [{"role": role, "content": "Hi"} for role in ("user", "assistant") * 501]
    messages.append({"role": "user", "content": "long " * 60_000})
    open_turn(tab, with_bodies, with_bodies.ask("chat", "local", messages=messages))
    expect(tab.locator(".messages mark")).to_have_text(["[… 3 items cut …]", "[… 268000 characters cut …]"])
    expect(tab.get_by_text("cut in the middle")).to_have_count(1)
    expect(tab.locator(".body .notice")).to_have_text(
        ["This was too large to keep whole. Each cut is marked."]
    )

    rewrite_record(tab, lambda record: record.update(bodies={"request": '{"input":"broke', "reply": "{}"}))
    tab.reload()
    shows(tab.locator(".body .notice"), "It breaks off")
    expect(tab.get_by_text('{"input":"broke')).to_be_visible()


def test_a_search_pages_both_ways_through_every_match_and_survives_a_reload(tab, gateway, sim):
    sim.script(model(LOCAL), Refuse(400))
    sim.respond(model(LOCAL), lambda _: Reply("Hi"))
    sent = [gateway.ask("chat", "local", user="pager").headers["x-request-id"] for _ in range(5)][::-1]
    gateway.ask("chat", "local", user="other")
    # Pages of two need far fewer turns.
    tab.route("**/admin/turns?*", lambda it: it.continue_(url=it.request.url.replace("limit=50", "limit=2")))
    tab.goto(f"{gateway.origin}/console#/turns")
    shows(tab.get_by_role("search"), "Times are in Asia/Tokyo.")
    tab.get_by_label("End user").fill(" pager\t")
    tab.get_by_label("From").fill("2020-01-01T09:00")
    tab.keyboard.press("Enter")
    listed(tab, sent[:2])
    assert "since=1577836800" in tab.url  # This is midnight in UTC.
    for link, start in (("Older", 2), ("Older", 4), ("Newer", 2), ("Newer", 0), ("Older", 2)):
        press(tab, link)
        listed(tab, sent[start : start + 2])
        expect(tab.get_by_role("link", name="Newer")).to_have_count(int(start > 0))
    tab.reload()
    expect(tab.get_by_label("From")).to_have_value("2020-01-01T09:00")
    tab.get_by_role("combobox", name="Outcome").select_option("failed")
    press(tab, "Search")
    listed(tab, sent[-1:])
    tab.get_by_label("Request or reply id").fill("req_none")
    press(tab, "Search")
    shows(tab.locator("main"), "No turns match")


def test_to_includes_its_own_minute_and_a_backward_range_keeps_the_form(tab, gateway, sim):
    sim.script(model(LOCAL), Reply("Hi"))
    turn = gateway.ask("chat", "local", user="minute").headers["x-request-id"]
    in_tokyo = gateway.http.get(f"/admin/turns/{turn}").json()["time"] + 9 * 3600
    minute = time.strftime("%Y-%m-%dT%H:%M", time.gmtime(in_tokyo))
    tab.goto(f"{gateway.origin}/console#/turns?user=minute")
    for label in ("From", "To"):
        tab.get_by_label(label, exact=True).fill(minute)
    press(tab, "Search")
    expect(tab).to_have_url(re.compile("until="))
    tab.reload()
    listed(tab, [turn])
    expect(tab.get_by_label("To", exact=True)).to_have_value(minute)
    tab.get_by_label("To", exact=True).fill("2020-01-01T09:00")
    press(tab, "Search")
    shows(tab.get_by_role("alert"), "expected a time before")
    expect(tab.get_by_label("End user")).to_have_value("minute")


def test_a_search_that_pauses_does_not_claim_that_nothing_matches(tab, gateway):
    paused = {"data": [], "has_more": True, "last_id": "req_edge"}
    tab.route("**/admin/turns?*", lambda route: route.fulfill(json=paused))
    tab.goto(f"{gateway.origin}/console#/turns?tag=rare")
    shows(tab.locator("main"), "No match so far")
    expect(tab.get_by_role("link", name="Older")).to_have_attribute("href", "#/turns?tag=rare&older=req_edge")
