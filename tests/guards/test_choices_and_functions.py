"""Guards see every choice, and know a function's result for a tool's."""

from gateway.simulator import Reply
from tests.harness import MODELS

SHOUT = """
@gateway.guard(on="tool_result")
@gateway.guard(on="output")
def shout(text):
    return text.upper()
"""


def test_every_choice_and_a_functions_result_are_guarded(guarded, sim):
    sim.respond(MODELS["openai-chat"], lambda seen: Reply("quiet"))
    messages = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "function_call": {"name": "look", "arguments": "{}"}},
        {"role": "function", "name": "look", "content": "seen"},
    ]
    body = guarded(SHOUT).ask("chat", "openai-chat", messages=messages, n=2).json()
    assert [choice["message"]["content"] for choice in body["choices"]] == ["QUIET"] * 2
    assert [seen.results for seen in sim.seen()] == [["SEEN"]] * 2
