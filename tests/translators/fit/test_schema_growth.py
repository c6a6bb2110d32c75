"""Fitting a schema takes time and space in proportion to it."""

import pytest

from tests.translators.fit.writing import send, tool
from translators.errors import Invalid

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


@pytest.mark.parametrize("union", ["anyOf", "allOf"])
def test_a_root_whose_variants_would_copy_a_million_names_is_refused(union):
    shared = {"required": [f"p{number}" for number in range(1000)]}
    schema = {union: [{"$ref": "#/$defs/a"}] * 1000, "$defs": {"a": shared}}
    with pytest.raises(Invalid, match="over 1,000,000 required properties"):
        send("anthropic", tools=[tool(schema=schema)])


def test_old_dependencies_join_those_that_are_already_there():
    schema = {"type": "object", "dependentRequired": {"a": ["b"]}, "dependencies": {"c": "d", "e": ["f"]}}
    sent = send("openai-chat", tools=[tool(schema=schema)]).body["tools"][0]["function"]["parameters"]
    assert sent["dependentRequired"] == {"a": ["b"], "c": ["d"], "e": ["f"]}
