"""Keys, teams, Connect and the frame around them, in Chromium."""

import json
import subprocess
import sys
import tomllib

import pytest
from playwright.sync_api import expect

from gateway.simulator import Reply, Usage
from tests.console.browsing import MARKUP, press, region, shows
from tests.console.rig import CLAUDE, KEYS, model, shop
from tests.harness import ROOT, clean_env, in_thread

pytestmark = pytest.mark.system

MANAGER = "manager-secret"
MEMBERS = [f"zz{number:03}" for number in range(101)]
AWKWARD = 'it\'s "$(echo no)" `echo no` \\n ${HOME} <b>é😀</b>'


@pytest.fixture(scope="module")
def gateway(simulator, tmp_path_factory):
    keys = KEYS | {"boss": {"secret": MANAGER, "manage": True}}
    keys |= {name: {"secret": f"{name}-secret", "team": "fixed"} for name in MEMBERS}
    config = shop(simulator.origin, keys=keys, teams={"fixed": {"daily_budget": 0}})
    config["models"][AWKWARD] = {"targets": [CLAUDE]}
    with in_thread(config, tmp_path_factory.mktemp("accounts")) as gateway:
        yield gateway


def admin(gateway, method, path, **body):
    headers = {"authorization": f"Bearer {MANAGER}"}
    reply = gateway.http.request(method, f"/admin/{path}", json=body or None, headers=headers)
    return reply.raise_for_status().json()


def works(gateway, secret):
    return gateway.http.get("/v1/key", headers={"authorization": f"Bearer {secret}"}).is_success


def visit(tab, gateway, page, key=MANAGER, prefix=""):
    tab.goto(f"{gateway.origin}{prefix}/console#/{page}")
    tab.get_by_label("Admin key").fill(key)
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("button", name="Sign out")).to_be_visible()


def control(tab, label):
    return tab.get_by_label(label, exact=True)


def take_secret(tab):
    tab.context.grant_permissions(["clipboard-read", "clipboard-write"])
    press(tab, "Copy the secret")
    shows(tab.locator("dialog"), "Copied")
    tab.keyboard.press("Escape")
    press(tab, "Done")
    expect(tab.locator("dialog")).to_have_count(0)
    return tab.evaluate("navigator.clipboard.readText()")


def test_a_key_is_made_with_a_secret_that_is_shown_once_and_then_spends_its_budget(tab, gateway, sim):
    visit(tab, gateway, "keys")
    press(tab, "New key")
    expect(control(tab, "Name")).to_be_focused()
    control(tab, "Name").fill("ops")
    control(tab, "Daily budget").fill("0.004")
    control(tab, "Expires at").fill("2999-01-31")
    control(tab, "Models allowed").select_option("listed")
    control(tab, "Models").fill(" support \n\nlocal")
    press(tab, "Create key")
    shows(tab.get_by_role("alert"), "The name 'ops' is taken")
    expect(control(tab, "Name")).to_be_focused()
    control(tab, "Name").fill("zoë@shop")
    press(tab, "Create key")
    secret = take_secret(tab)
    expect(tab).to_have_title("zoë@shop · Turngate")
    assert secret not in tab.content() + tab.url + tab.evaluate(
        "JSON.stringify([sessionStorage, localStorage])"
    )
    made = admin(gateway, "GET", "audit?name=zoë@shop")["data"][0]["after"]
    assert made == {"models": ["support", "local"], "daily_budget": 0.004, "expires_at": "2999-01-31"}

    sim.script(model(CLAUDE), Reply("Hi", usage=Usage(1000, 100)))
    assert gateway.ask("responses", "support", key=secret).is_success
    press(tab, "Keys")
    shows(tab.get_by_role("row", name="zoë@shop active"), "$0.0045 of $0.004 spent", "support, local")


def test_an_edit_sends_only_what_changed_and_a_failed_save_can_be_sent_again(tab, gateway):
    admin(
        gateway, "POST", "keys", name="edited", models=["local"], tools=[], monthly_budget=5, expires_at=4e9
    )
    visit(tab, gateway, "keys/edited")
    press(tab, "Save")
    shows(tab.get_by_role("status"), "Nothing was changed")
    admin(gateway, "PATCH", "keys/edited", concurrent_turns=3)
    control(tab, "Models").fill("")
    control(tab, "Monthly budget").fill("")
    control(tab, "Daily budget").fill("0")
    control(tab, "Stored ids").fill(MARKUP)
    control(tab, "Single user").press("Space")
    tab.route("**/admin/keys/edited", lambda route: route.abort(), times=1)
    press(tab, "Save")
    shows(tab.get_by_role("alert"), "could not be reached", "Check that it is running")
    with tab.expect_request(lambda request: request.method == "PATCH") as sent:
        press(tab, "Save")
    assert sent.value.post_data_json == {
        "models": [],
        "monthly_budget": None,
        "daily_budget": 0,
        "stored_ids": [MARKUP],
        "single_user": True,
    }
    shows(
        region(tab, "Recent changes"), "models: local → none", "monthly budget: 5 → not set", "boss", MARKUP
    )
    expect(control(tab, "Concurrent turns")).to_have_value("3")
    assert tab.locator("main img, #made").count() == 0


def test_a_key_is_rotated_once_with_grace_and_revoked_only_when_confirmed(tab, gateway):
    old = admin(gateway, "POST", "keys", name="leaky")["secret"]
    visit(tab, gateway, "keys/leaky")
    press(tab, "Rotate…")
    tab.get_by_role("button", name="Rotate", exact=True).evaluate(
        "button => [button.click(), button.click()]"
    )
    new = take_secret(tab)
    shows(region(tab, "Overview"), "The old secret works until")
    assert new != old and works(gateway, old) and works(gateway, new)
    press(tab, "Revoke…")
    tab.keyboard.press("Enter")  # The focus is on Cancel.
    expect(tab.locator("dialog")).to_have_count(0)
    assert works(gateway, new)
    held = []
    tab.route("**/admin/keys/leaky", lambda route: held.append(route), times=1)
    press(tab, "Revoke…")
    press(tab, "Revoke")
    press(tab, "Cancel")
    expect(tab.locator("dialog")).to_have_count(0)
    held[0].abort()
    shows(tab.get_by_role("alert"), "could not be reached")  # A failure outlasts its dialog.
    press(tab, "Revoke…")
    press(tab, "Revoke")
    shows(tab.locator("main"), "A revoked key can't be changed", "key.revoke")
    assert not works(gateway, old) and not works(gateway, new)


def test_a_manager_who_rotates_their_own_key_gets_the_secret_even_without_a_clipboard_api(tab, gateway):
    old = admin(gateway, "POST", "keys", name="self", manage=True)["secret"]
    tab.add_init_script("delete Navigator.prototype.clipboard")
    visit(tab, gateway, "keys/self", old)
    press(tab, "Rotate…")
    shows(tab.locator("dialog"), "You are signed in with this key")
    tab.get_by_label("The old secret still works").select_option("0")
    press(tab, "Rotate")
    press(tab, "Copy the secret")
    shows(tab.locator("dialog"), "Copied")
    press(tab, "Done")
    tab.get_by_label("Admin key").fill("")
    tab.keyboard.press("ControlOrMeta+V")
    tab.keyboard.press("Enter")
    shows(region(tab, "Recent changes"), "key.rotate")
    assert not works(gateway, old)


def test_a_team_is_made_changed_and_deleted_once_it_has_no_keys(tab, gateway):
    visit(tab, gateway, "teams")
    press(tab, "New team")
    control(tab, "Name").fill("sales")
    press(tab, "Create team")
    shows(region(tab, "Recent changes"), "team.create")
    admin(gateway, "POST", "keys", name="sales", team="sales")
    control(tab, "Monthly budget").fill("20")
    press(tab, "Save")
    shows(region(tab, "Overview"), "$0 of $20.00")
    expect(region(tab, "Recent changes")).not_to_contain_text("key.create")
    press(tab, "Delete…")
    press(tab, "Delete")
    shows(tab.get_by_role("alert"), "has active keys: sales")
    admin(gateway, "DELETE", "keys/sales")
    press(tab, "Delete")
    expect(tab.get_by_role("group", name="Teams").locator("td:first-child a")).to_have_text(["fixed"])


def test_a_teams_keys_are_listed_in_pages_both_ways(tab, gateway):
    visit(tab, gateway, "teams/fixed")
    press(tab, "Its keys")
    listed = tab.get_by_role("group", name="Keys").locator("td:first-child a")
    expect(listed).to_have_text(MEMBERS[:50])
    for button, start in (("Next", 50), ("Next", 100), ("Previous", 50), ("Previous", 0)):
        press(tab, button)
        expect(listed).to_have_text(MEMBERS[start : start + 50])
    tab.get_by_role("combobox", name="State").select_option("revoked")
    press(tab, "Filter")
    shows(tab.locator("main"), "No keys match")


def test_those_who_cannot_edit_are_told_why(tab, gateway):
    admin(gateway, "POST", "keys", name="seen", tools=[], daily_budget=0)
    visit(tab, gateway, "keys/seen", "admin-secret")
    shows(region(tab, "Grants and limits"), "Your key, ops, can only read", "Toolsnone", "Daily budget0")
    assert tab.locator("main button, main input").count() == 0
    press(tab, "Keys")
    shows(tab.locator("main"), "config", "can only read")
    expect(tab.get_by_text("New key")).to_have_count(0)
    press(tab, "Sign out")
    visit(tab, gateway, "keys/ops")
    shows(region(tab, "Grants and limits"), "This key is in the config file")
    assert tab.locator("main button, main input").count() == 0


def test_a_gateway_with_no_keys_says_how_to_begin(tab, tmp_path):
    with in_thread({}, tmp_path) as demo:
        tab.goto(f"{demo.origin}/console#/keys")
        shows(tab.locator("main"), "No keys yet", "turngate keys create NAME --manage", "None is on record")
        press(tab, "Teams")
        shows(tab.locator("main"), "No teams yet")
        press(tab, "Connect")
        shows(tab.locator("main"), "TURNGATE_KEY=unused")


def test_a_narrow_window_shows_every_section_and_scrolls_to_every_column(tab, gateway):
    tab.set_viewport_size({"width": 380, "height": 700})
    visit(tab, gateway, "keys?create=1")
    for name in ("Connect", "Teams", "Keys"):
        assert tab.evaluate("document.documentElement.scrollWidth") == 380
        tab.get_by_role("navigation").get_by_text(name).press("Enter")
        expect(tab).to_have_title(f"{name} · Turngate")
    for link in tab.get_by_role("navigation").get_by_role("link").all():
        expect(link).to_be_in_viewport(ratio=1)
    last = tab.get_by_role("group", name="Keys").locator("td[data-label=Models]").first
    expect(last).to_be_in_viewport()

    tab.set_viewport_size({"width": 920, "height": 900})
    tab.evaluate("document.querySelector('table').style.fontSize = '40px'")  # A reader has enlarged the text.
    expect(last).not_to_be_in_viewport()
    tab.get_by_role("button", name="Filter").press("Tab")
    expect(tab.get_by_role("group", name="Keys")).to_be_focused()
    for _ in range(20):
        tab.keyboard.press("ArrowRight")
    expect(last).to_be_in_viewport()


def test_behind_a_proxys_prefix_the_address_keeps_it_and_a_gateway_that_is_down_is_named(tab, gateway):
    def proxy(route):
        _, prefixed, path = route.request.url.partition("/llm/")
        assert prefixed
        route.continue_(url=f"{gateway.origin}/{path}")

    tab.route("**/*", proxy)
    visit(tab, gateway, "connect", prefix="/llm")
    shows(region(tab, "Codex"), f'"{gateway.origin}/llm/v1"')
    shows(region(tab, "Claude Code"), f"'{gateway.origin}/llm'")
    tab.route("**/admin/teams?*", lambda route: route.fulfill(status=502, body="Bad Gateway"), times=1)
    press(tab, "Teams")
    shows(tab.get_by_role("alert"), "The gateway did not answer (status 502", "Check that it is running")
    press(tab, "Try again")
    shows(tab.get_by_role("group", name="Teams"), "fixed")


def test_a_stream_that_breaks_off_names_the_gateway(tab, gateway):
    tab.goto(f"{gateway.origin}/console")
    read = """async () => {
        const { events } = await import("/console/api.js");
        const body = new ReadableStream({ pull: (stream) => stream.error(new TypeError("network error")) });
        return events(new Response(body)).next().catch((error) => error.message);
    }"""
    assert "The connection to the gateway was lost" in tab.evaluate(read)


def test_the_snippets_run_and_an_awkward_model_name_stays_text(tab, gateway, sim, tmp_path):
    def snippet(client):
        return region(tab, client).locator("pre").text_content()

    def run(*command):
        env = clean_env(TURNGATE_KEY="team-secret", HOME=str(tmp_path))
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True, timeout=60).stdout

    sim.respond(model(CLAUDE), lambda _: Reply("Connected."))
    visit(tab, gateway, "connect")
    tab.get_by_role("combobox", name="Model").select_option(AWKWARD)
    assert MANAGER not in tab.content()

    assert json.loads(run("sh", "-c", snippet("curl")))["model"] == AWKWARD
    assert run(sys.executable, "-c", snippet("Python")) == "Connected.\n"
    assert f"model: {json.dumps(AWKWARD, ensure_ascii=False)},\n" in snippet("Node")

    codex = tomllib.loads(snippet("Codex"))
    tested = tomllib.loads((ROOT / "tests/clients/codex/config.toml").read_text())["model_providers"]
    assert codex["model_providers"] == {"turngate": tested["turngate"] | {"base_url": f"{gateway.origin}/v1"}}
    assert (codex["model"], codex["model_provider"]) == (AWKWARD, "turngate")

    exported = run("sh", "-c", snippet("Claude Code").removesuffix("claude") + "env")
    env = dict(line.split("=", 1) for line in exported.splitlines())
    assert (env["ANTHROPIC_BASE_URL"], env["ANTHROPIC_AUTH_TOKEN"]) == (gateway.origin, "team-secret")
    assert env["ANTHROPIC_MODEL"] == env["ANTHROPIC_DEFAULT_HAIKU_MODEL"] == AWKWARD
    assert codex["model_auto_compact_token_limit"] < int(env["CLAUDE_CODE_MAX_CONTEXT_TOKENS"])
