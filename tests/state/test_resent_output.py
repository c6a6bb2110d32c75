"""Output that a client sends back unfinished, or with fields left out."""

import pytest

from gateway.simulator import Call, Reply, Thinking
from tests.corpus.standard import conform
from tests.harness import function, sse
from tests.store.talk import CLAUDE, MODEL, ok

TOOLS = [function("responses", "write", {"type": "object"})]
GO = {"role": "user", "content": "Go."}


@pytest.fixture
def cut_off(gateway, sim):
    """The output of a response whose streamed call met the token limit."""
    call = Call("write", {"text": "a" * 40})
    cut = Reply(Thinking("Hm."), "Writing.", call, stop="length", stall=0.05, stall_after="ending")
    sim.script(MODEL, cut, Reply("Done."))
    events = sse(gateway.ask("responses", CLAUDE, [GO], tools=TOOLS, stream=True, stream_arguments=True).text)
    output = events[-1]["response"]["output"]
    assert (output[-1]["type"], output[-1]["status"]) == ("function_call", "incomplete")
    return output


def test_an_unfinished_call_is_left_out_as_it_is_from_the_stored_history(gateway, sim, cut_off):
    made = ok(gateway.ask("responses", CLAUDE, [GO, *cut_off, GO], tools=TOOLS))

    assert (sim.seen()[-1].calls, sim.seen()[-1].results) == ([], [])
    assert made["turn"]["warnings"] == ["history: a call that the model did not finish was left out"]


def test_an_unfinished_call_stays_if_the_client_answered_it(gateway, sim, cut_off):
    answer = {"type": "function_call_output", "call_id": cut_off[-1]["call_id"], "output": "Bad JSON"}

    ok(gateway.ask("responses", CLAUDE, [GO, *cut_off, answer], tools=TOOLS))

    assert (len(sim.seen()[-1].calls), sim.seen()[-1].results) == (1, ["Bad JSON"])


def test_citations_and_logprobs_are_listed_with_all_their_fields(gateway, sim):
    sim.script(MODEL, Reply("Hi"))
    cited, scored = {"type": "url_citation", "url": "https://a.test"}, {"token": "a", "logprob": -1}
    parts = [
        {"annotations": [cited], "logprobs": [scored | {"top_logprobs": [scored | {"bytes": None}]}, scored]},
        {"annotations": "none", "logprobs": [None]},
    ]
    said = {"role": "assistant", "content": [{"type": "output_text", "text": "a", **each} for each in parts]}
    made = ok(gateway.ask("responses", CLAUDE, [GO, said, GO]))

    page = ok(gateway.http.get(f"/v1/responses/{made['id']}/input_items"))

    conform(page)
    first, second = page["data"][1]["content"]
    assert first["annotations"] == [cited | {"title": "", "start_index": 0, "end_index": 0}]
    assert first["logprobs"][1] == scored | {"bytes": [], "top_logprobs": []}
    assert (second["annotations"], second["logprobs"]) == ([], [])
