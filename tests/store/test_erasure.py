import pytest
import yaml

from gateway.cli import main
from gateway.simulator import Reply
from tests.harness import MODELS, providers, until
from tests.store import talk
from tests.store.stores import CONTENT, OTHER_KEY
from tests.store.talk import CLAUDE, KIT, MODEL, ok, researcher, user

MARKER = "zebra-marker"
GPT = MODELS["openai-responses"]


@pytest.fixture
def erase(store, capsys, monkeypatch):
    monkeypatch.setattr("os.environ", {})  # no real provider is to switch on
    file = store.folder / "erase.yaml"
    file.write_text(yaml.safe_dump(store.config()))

    def run(*args):
        main(["erase", "--config", str(file), *args])
        return capsys.readouterr().out

    return run


def settled(store, turns):
    """Turn records and usage are written a moment later."""
    until(lambda: len(store.rows("turns")) == turns)


@pytest.mark.parametrize("who", [["--user", f"{MARKER}-ann"], []], ids=["one user", "the whole key"])
def test_nothing_of_theirs_is_left_in_any_table(store, sim, erase, who):
    usual, name = providers(sim.origin), f"{MARKER}-ann"
    chains = {"chains": {**usual["openai-responses"], "continuity": True}}
    gateway = store.serve(providers=usual | chains, telemetry={"bodies": True})
    talk.everywhere(sim, researcher)
    for mechanism in (talk.PreviousResponse, talk.Conversation, talk.ChatConversation, talk.ChatOwnTool):
        mechanism(gateway, user=name).say(f"chains/{GPT}", MARKER)
    gateway.ask("responses", CLAUDE, MARKER, tools=[KIT], user=name, background=True, stream=True)
    ok(gateway.ask("responses", CLAUDE, MARKER, tools=[{**KIT, "require_approval": "always"}], user=name))
    ok(gateway.post("/v1/conversations", {"items": [user(MARKER)], "metadata": {"a": MARKER}, "user": name}))
    others = [
        ok(gateway.ask("responses", CLAUDE, "Hi", key, tools=[KIT], user="bob")) for key in (None, OTHER_KEY)
    ]
    settled(store, 9)
    assert all(MARKER in store.dump(table) for table in (*CONTENT, "turns", "usage"))

    before = store.dump()
    rehearsal = erase("--key", "a", *who, "--dry-run")
    assert store.dump() == before
    report = erase("--key", "a", *who)
    assert report.splitlines()[1:] == rehearsal.splitlines()[1:]
    assert MARKER not in store.dump()
    assert not any(MARKER.encode() in file.read_bytes() for file in store.folder.glob("store.db*"))
    assert [each["id"] in store.dump("responses") for each in others] == [bool(who), True]
    chained_from = {seen.body.get("previous_response_id") for seen in sim.seen(GPT)} - {None}
    assert len(chained_from) == 4 and all(f"chains: {each}" in report for each in chained_from)


def test_replies_that_could_quote_them_go_too(store, sim, erase):
    gateway = store.serve(telemetry={"bodies": True})
    sim.respond(MODEL, lambda seen: Reply(f"You began with {seen.user_texts[0]}"))
    for client in (talk.PreviousResponse(gateway, user="ann"), talk.Conversation(gateway, user="ann")):
        client.say(CLAUDE, MARKER)
        client.fields["user"] = "bob"
        client.say(CLAUDE, "What did she say?")
    settled(store, 4)
    erase("--key", "a", "--user", "ann")
    assert MARKER not in store.dump()


def test_a_later_turn_inherits_the_end_user(gateway, shared, sim):
    sim.respond(MODEL, Reply("Fine."))
    first = ok(gateway.ask("responses", CLAUDE, safety_identifier="ann"))
    second = ok(gateway.ask("responses", CLAUDE, previous_response_id=first["id"]))
    assert [row.end_user for row in shared.rows("responses") if row.id == second["id"]] == ["ann"]
