"""Work that is skipped, or done only once, leaves the provider's request as it would otherwise be."""

from dataclasses import replace

import orjson
import pytest

from tests.harness import WIRES as WIRE_NAMES
from tests.translators.fit.writing import calls, parse, result, send, target_of, tool, user
from translators.errors import Warnings
from translators.fit.prompt import prepare
from translators.items import Call
from translators.wires.registry import WIRES


def test_a_calls_arguments_are_read_once_and_again_after_a_change():
    call = Call("a", "look", '{"q": 1}')
    assert call.input() is call.input()
    assert replace(call, arguments='{"q": 2}').input() == {"q": 2}


def test_a_history_that_other_wires_have_sent_is_written_as_a_fresh_one_is():
    arguments = ['{"a b": 123456789012345678901234567890}', "", "[1]", '{"a b": "x\ny"}', "{}"]
    rounds = [(calls(f"c{i}", arguments=each), result(f"c{i}")) for i, each in enumerate(arguments)]
    body = {
        "messages": [user("Hi"), *(message for pair in rounds for message in pair)],
        "tools": [tool(schema={"type": "object", "properties": {"a b": {}}})],
    }

    def written(request, wire):
        warnings = Warnings()
        prompt = prepare(request.for_model, target_of(wire), False, warnings)
        return orjson.dumps(WIRES[wire].encode(prompt).body), list(warnings.messages)

    shared = parse(body, Warnings())
    for wire in [*WIRE_NAMES, *WIRE_NAMES]:
        assert written(shared, wire) == written(parse(body, Warnings()), wire)


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ({"type": "string", "default": None}, {"type": "string", "default": None}),
        ({"type": "STRING"}, {"type": "string"}),
        ({"type": ["string", "string"]}, {"type": ["string"]}),
        ({"type": "string", "description": None}, {"type": "string"}),
        ({"type": "string", "maxLength": "3"}, {"type": "string", "maxLength": 3}),
        ({"items": [{}]}, {"prefixItems": [{}]}),
        ({"properties": {"b": "str"}}, {"properties": {"b": {"type": "string"}}}),
        ({"properties": {"b": {"required": True}}}, {"properties": {"b": {}}, "required": ["b"]}),
    ],
)
def test_a_schema_of_everyday_keywords_is_still_respelt_where_it_needs_it(given, sent):
    [declared] = send("anthropic", tools=[tool(schema={"type": "object", "properties": {"a": given}})]).body[
        "tools"
    ]
    assert declared["input_schema"]["properties"]["a"] == sent
