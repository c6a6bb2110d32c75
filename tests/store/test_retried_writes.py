"""What a client is told when a turn's write, or its process, fails at the worst moment."""

from pathlib import Path

import pytest

from gateway.simulator import Reply
from gateway.state import retrying
from gateway.store.database import StoreFailure
from tests.harness import as_process, sse
from tests.store.stores import KEY
from tests.store.talk import CLAUDE, KIT, MODEL, call_to, error_of, ok
from translators.transcript.unfinished import INTERRUPTED

GUARDED = {"kit": {"python": str(Path(__file__).with_name("kit.py")), "require_approval": ["lookup", "hang"]}}


def approving(response):
    """The fields of a request that approves this response's first call."""
    asked = next(item for item in response["output"] if item["type"] == "mcp_approval_request")
    answer = {"type": "mcp_approval_response", "approval_request_id": asked["id"], "approve": True}
    return {"model": CLAUDE, "tools": [KIT], "previous_response_id": response["id"], "input": [answer]}


def test_a_lost_commit_is_recognised_in_a_turn_that_called_no_model(store, sim, impatience):
    impatience.setattr(retrying, "FOREGROUND_PATIENCE", 10)
    gateway, lost = store.serve(tools=GUARDED), []
    sim.script(MODEL, lambda seen: Reply(call_to(seen, "lookup", q="a"), call_to(seen, "lookup", q="b")))
    first = ok(gateway.ask("responses", CLAUDE, tools=[KIT]))
    database = gateway.app.process.database
    run = database.run

    def lose_one_answer(writes, *query):
        result = run(writes, *query)
        if writes and not lost and "found a" in store.dump("responses"):
            lost.append(True)
            raise StoreFailure("the connection broke")
        return result

    impatience.setattr(database, "run", lose_one_answer)
    assert ok(gateway.post("/v1/responses", approving(first)))["status"] == "completed" and lost


def test_a_retry_is_forbidden_once_when_there_are_two_reasons(store, sim):
    """SDKs compare the header with `false`, and would read two of them as `false, false`."""
    keys = {"a": {"secret": KEY, "daily_budget": 1}}
    gateway = store.serve(keys=keys, prices={CLAUDE: {"input": 1, "output": 1}})
    costly = {"input": 2_000_000, "output": 1}
    sim.script(MODEL, lambda seen: Reply(call_to(seen, "lookup", q="a"), usage=costly))
    refused = gateway.ask("chat", CLAUDE, tools=[KIT])
    assert (error_of(refused)[0], refused.headers["x-should-retry"]) == (429, "false")


@pytest.mark.system
def test_an_approved_call_in_a_killed_process_is_on_record_and_never_runs_again(store, sim):
    doomed = store.enter_context(as_process(store.config(tools=GUARDED), store.folder))
    survivor = store.serve(tools=GUARDED)
    sim.script(MODEL, lambda seen: Reply(call_to(seen, "hang")), Reply("Fine."))
    approval = approving(ok(survivor.ask("responses", CLAUDE, tools=[KIT])))
    sent = {"json": approval | {"stream": True}, "headers": {"authorization": f"Bearer {KEY}"}}
    lines = store.enter_context(doomed.http.stream("POST", "/v1/responses", **sent)).iter_lines()
    response_id = next(each for line in lines for each in sse(line))["response"]["id"]
    next(line for line in lines if '"type":"mcp_call"' in line)
    doomed.process.kill()
    doomed.process.wait()
    store.execute("UPDATE responses SET lease_until = 1 WHERE lease_until IS NOT NULL")

    (call,) = ok(survivor.http.get(f"/v1/responses/{response_id}"))["output"]
    assert (call["name"], call["status"]) == ("hang", "incomplete")
    assert call["approval_request_id"] == approval["input"][0]["approval_request_id"]
    assert error_of(survivor.post("/v1/responses", approval)) == (400, "approval_not_found")
    ok(survivor.ask("responses", CLAUDE, "Go on", tools=[KIT], previous_response_id=response_id))
    (result,) = sim.seen()[-1].results
    assert INTERRUPTED in result
