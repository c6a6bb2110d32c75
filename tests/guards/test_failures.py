"""A guard that refuses, breaks or hangs lets nothing through."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from gateway.config.errors import ConfigError
from gateway.guards import function
from gateway.guards.memo import Memo
from gateway.simulator import Call, Reply
from tests.guards.house import SECRET, on, sent
from tests.harness import MODELS, PATHS, ROOT, SURFACES, as_process, question, target
from tests.operations.company import bearer
from tests.runtime import reloading
from tests.sockets import open_socket, refusal

CLAUDE = MODELS["anthropic"]
FAULTY = f"""
import sys

@gateway.guard(on="input")
def check(text):
    fault = text.removesuffix(" {SECRET}")
    if fault == "refuse":
        raise gateway.Refusal("No addresses.")
    return {{"raise": lambda: int(text), "exit": sys.exit, "none": lambda: None}}[fault]()
"""


@pytest.mark.system
def test_each_fault_stops_the_request_and_quotes_no_text(guarded, sim, stored, caplog):
    gateway = guarded(FAULTY)
    faults = {
        "refuse": (400, "No addresses."),
        "raise": (500, "'house' raised ValueError"),
        "exit": (500, "'house' raised SystemExit"),
        "none": (500, "'house' returned NoneType"),
    }
    for surface in SURFACES:
        for fault, (status, message) in faults.items():
            reply = gateway.ask(surface, "anthropic", f"{fault} {SECRET}", stream=True)
            assert (reply.status_code, message in reply.text, SECRET in reply.text) == (status, True, False)
    with open_socket(gateway, "anthropic") as socket:
        assert refusal(socket.ask(f"refuse {SECRET}")) == (400, "guard_refused")
    assert not sim.seen()
    assert "house.py:" in caplog.text
    records = stored(reply)
    assert "guard_refused" in records and "guard_failed" in records
    assert SECRET not in caplog.text + records


@pytest.mark.system
def test_stuck_calls_time_out_and_starve_no_other_key(guarded, sim, monkeypatch):
    monkeypatch.setattr(function, "THREADS", 1)
    source = on("input", 'text == "Hi" or __import__("time").sleep(3); return text')
    gateway = guarded(source, timeout=0.2, keys={name: {"secret": name} for name in ("ann", "bob")})
    sim.respond(CLAUDE, Reply("Done."))
    with ThreadPoolExecutor() as pool:
        stuck = list(pool.map(lambda text: gateway.ask("chat", "anthropic", text, "ann"), "ab"))
    assert [reply.json()["error"]["code"] for reply in stuck] == ["guard_timeout"] * 2
    assert gateway.ask("chat", "anthropic", "Hi", "bob").status_code == 200


def test_a_refused_tool_result_ends_the_turn(guarded, sim, stored):
    gateway = guarded(on("tool_result", 'raise gateway.Refusal("Not that.")'))
    sim.script(CLAUDE, Reply(Call("lookup"), Call("lookup")))
    reply = gateway.ask("responses", "agent")
    assert (reply.status_code, reply.json()["error"]["message"]) == (400, "Not that.")
    assert SECRET not in sent(sim) + reply.text + stored(reply)


def test_the_context_names_the_caller(guarded, sim):
    source = on("input", 'return f"{context.key} {context.user}"', "async def check(text, context)")
    gateway = guarded(source, keys={"ann": {"secret": "s"}})
    sim.respond(CLAUDE, Reply("Done."))
    for surface in SURFACES:
        gateway.ask(surface, "anthropic", "Hi", "s", user=surface)
    assert [seen.user_texts for seen in sim.seen()] == [[f"ann {surface}"] for surface in SURFACES]


@pytest.mark.system
def test_a_stored_key_whose_guard_is_gone_is_refused(guarded, serve, sim):
    keys = {"root": {"secret": "s", "manage": True}}
    made = guarded(keys=keys).post("/admin/keys", {"name": "ann", "guards": ["house"]}, "s")
    reply = serve(keys=keys).ask("chat", target("anthropic"), key=made.json()["secret"])
    assert (reply.status_code, reply.json()["error"]["code"]) == (403, "guard_not_found")


@pytest.mark.parametrize(
    ("source", "config", "problem"),
    [
        ("", {}, "no function is marked"),
        (on("inptu", "return text"), {}, "house.py:2: ValueError"),
        (on("input", "return text", "def check()"), {}, "'check' must take a text"),
        ("", {"keys": {"ann": {"secret": "s", "guards": ["huose"]}}}, "unknown guard 'huose'"),
        ("", {"teams": {"ops": {"guards": ["huose"]}}}, "unknown guard 'huose'"),
    ],
)
def test_a_bad_guard_is_a_config_error(guarded, source, config, problem):
    with pytest.raises(ConfigError, match=problem):
        guarded(source, **config)


def test_an_alias_names_a_guard_that_exists(serve):
    with pytest.raises(ConfigError, match="unknown guard 'house'"):
        serve(models={"a": {"targets": [target("anthropic")], "guards": ["house"]}})


@pytest.mark.system
def test_a_reload_takes_a_changed_guard_to_texts_that_the_old_one_saw(sim, tmp_path):
    def write(answer):
        (tmp_path / "house.py").write_text("import gateway\n" + on("input", f"return {answer!r}"))

    write("old")
    sim.respond("one", Reply("Done."))
    settings = reloading.config(sim, guards={"house": {"python": "house.py"}})
    settings["models"]["smart"]["guards"] = ["house"]
    with as_process(settings, tmp_path) as gateway:
        for _ in range(2):
            gateway.post(PATHS["chat"], question("chat", "smart"), headers=bearer("boss"))
            write("new")
            assert reloading.reload(gateway).status_code == 200
    assert [seen.user_texts for seen in sim.seen()] == [["old"], ["new"]]


def test_the_memo_forgets_what_was_used_least_recently():
    memo = Memo(limit=700)
    memo.keep(1, "a", "a")
    memo.keep(2, "b", "b")
    memo.find(1, "a")
    memo.keep(3, "c", "C")
    assert [memo.find(1, "a"), memo.find(2, "b"), memo.find(3, "c")] == ["a", None, "C"]


@pytest.mark.system
def test_the_example_redacts(serve, sim, tmp_path, monkeypatch):
    monkeypatch.setenv("DO_NOT_TRACK", "1")  # DataFog has telemetry, which the environment could turn on.
    folder = ROOT / "examples" / "guards"
    shutil.copy(folder / "private.py", tmp_path)
    config = yaml.safe_load((folder / "turngate.yaml").read_text())
    config["models"]["assistant"]["targets"] = [target("anthropic")]
    sim.respond(CLAUDE, Reply("Done."))
    serve(**config).ask("chat", "assistant", f"Write to {SECRET} or call 415-555-2671 on 2027-01-02.")
    assert sim.seen()[0].user_texts == ["Write to [EMAIL_1] or call [PHONE_1] on 2027-01-02."]
