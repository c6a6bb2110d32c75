"""Fitting a schema takes time and space in proportion to it."""

import pytest

from tests.translators.fit.writing import send, tool

DEPTH = 16


@pytest.mark.parametrize(
    "wrap",
    [
        lambda inner: {"properties": [inner]},
        lambda inner: {"not": inner},
        lambda inner: {"if": inner, "then": {"minLength": 1}},
        lambda inner: {"anyOf": [inner, 7]},
    ],
)
def test_keywords_that_move_at_every_level_are_quoted_once(wrap):
    schema = {"minimum": "low"}
    for _ in range(DEPTH):
        schema = wrap(schema)
    sent = send("anthropic", tools=[tool(schema={"type": "object", "properties": {"a": schema}})])
    assert "low" in sent.raw
    assert len(sent.raw) < 100 * DEPTH


def test_old_dependencies_join_those_that_are_already_there():
    schema = {"type": "object", "dependentRequired": {"a": ["b"]}, "dependencies": {"c": "d", "e": ["f"]}}
    sent = send("openai-chat", tools=[tool(schema=schema)]).body["tools"][0]["function"]["parameters"]
    assert sent["dependentRequired"] == {"a": ["b"], "c": ["d"], "e": ["f"]}
