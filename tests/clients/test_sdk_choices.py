"""OpenAI's stream helpers fold several choices, with calls in either form."""

import json
import shutil

import pytest

from gateway.simulator import Call, Reply
from tests.clients.rig import HERE, KEY
from tests.harness import MODELS

pytestmark = pytest.mark.clients
FORMS = {
    "tool_calls": {"tools": [{"type": "function", "function": {"name": "look"}}]},
    "function_call": {"functions": [{"name": "look"}]},
}


@pytest.fixture(params=FORMS)
def form(request, sim, wire):
    calling = Reply("Let me look.", Call("look", {"at": "the sky"}), chunk=2, delay=0.002)
    sim.script(MODELS[wire], calling, Reply("It is sunny.", chunk=2, delay=0.002))
    return request.param


def check(choices, form):
    calling, answering = sorted(choices, key=lambda choice: choice["finish_reason"] == "stop")
    message = calling["message"]
    call = message.get("function_call") or message["tool_calls"][0]["function"]
    assert (calling["finish_reason"], message["content"]) == (form, "Let me look.")
    assert (call["name"], json.loads(call["arguments"])) == ("look", {"at": "the sky"})
    assert (answering["finish_reason"], answering["message"]["content"]) == ("stop", "It is sunny.")


def test_pythons_helper(gateway, form):
    completions, messages = gateway.client(KEY).chat.completions, [{"role": "user", "content": "Hi"}]
    with completions.stream(model="streaming", messages=messages, n=2, **FORMS[form]) as stream:
        check(stream.get_final_completion().to_dict()["choices"], form)


def test_nodes_helper(run, form, node_modules, tmp_path):
    (tmp_path / "node_modules").symlink_to(node_modules)
    script = shutil.copy(HERE / "node" / "openai_choices.mjs", tmp_path)
    check(json.loads(run("node", script, json.dumps(FORMS[form])).stdout), form)
