import json

import pytest

from gateway.config.schema import ToolConfig
from gateway.simulator import Call, Reply
from gateway.tools.mcp.listing import read_tools
from gateway.turn.tools.arguments import BadArguments, checked
from tests.harness import in_thread, providers
from tests.turn.rig import MODEL, Client, outputs, server

BIG = 2**70 + 1
WORDS = {"type": "array", "items": {"type": "string"}}


def check(schema, value, **root):
    return checked(json.dumps({"x": value}), {"type": "object", "properties": {"x": schema}, **root})["x"]


@pytest.mark.parametrize(
    "schema, good, bad",
    [
        ({"multipleOf": 0.05}, 4.35, 4.351),
        ({"multipleOf": 0.1}, BIG, 1e-9),
        ({"type": "integer", "multipleOf": 5}, BIG, BIG + 1),
        ({"type": "integer", "nullable": True}, None, "1"),
        ({"enum": ["a"], "nullable": True}, None, "b"),
        ({"minimum": 0, "exclusiveMinimum": True}, 0.5, 0),
        ({"maximum": 9, "exclusiveMaximum": False}, 9, 10),
        ({"items": [{"type": "string"}], "additionalItems": False}, ["a"], ["a", "b"]),
        ({"type": "string", "pattern": r"^\p{L}+$"}, "é", 1),
        ({"type": "string", "pattern": "^[[:alpha:]]+$"}, "abc", 1),
        ({"type": "string", "oneOf": [{"$ref": "#/gone"}, {"minLength": 1}]}, "a", 1),
    ],
)
def test_every_dialect_is_read_and_numbers_are_exact(schema, good, bad):
    given = check(schema, good)
    assert (given, type(given)) == (good, type(good))
    with pytest.raises(BadArguments, match=r"\$\.x"):
        check(schema, bad)


def test_an_old_draft_ignores_what_stands_beside_a_reference():
    root = {"$schema": "http://json-schema.org/draft-07/schema#", "definitions": {"n": {"type": "integer"}}}
    assert check({"$ref": "#/definitions/n", "type": "object"}, 1, **root) == 1


@pytest.mark.parametrize(
    "schema, written, given",
    [
        (WORDS, '["a"]', ["a"]),
        ({"anyOf": [{"$ref": "#/$defs/words"}, {"type": "null"}]}, '["a"]', ["a"]),
        ({"type": "object", "properties": {"w": WORDS}}, json.dumps({"w": '["a"]'}), {"w": ["a"]}),
        ({"type": "array", "items": {"type": "object"}}, [f'{{"n": {BIG}}}'], [{"n": BIG}]),
        ({"type": ["string", "array"]}, '["a"]', '["a"]'),
    ],
)
def test_a_string_is_parsed_only_where_a_container_is_wanted(schema, written, given):
    assert check(schema, written, **{"$defs": {"words": WORDS}}) == given


@pytest.mark.parametrize("written", ["[1]", '{"a": 1}', "[a", "[NaN]"])
def test_a_string_that_does_not_parse_to_a_valid_value_is_refused(written):
    with pytest.raises(BadArguments):
        check(WORDS, written)


def test_arguments_that_are_stringified_whole_are_parsed():
    assert checked(json.dumps('{"a": 1}'), {"type": "object"}) == {"a": 1}


def test_an_mcp_tool_gets_a_big_integer_whole(gateway, sim):
    sim.script(MODEL, Reply(Call("add", json.dumps({"a": BIG, "b": -(BIG - 2)}))), Reply("Done."))
    assert outputs(Client(gateway, tools=[server("remote")]).say()) == ["2"]


def test_a_python_tool_gets_exact_numbers(simulator, sim, tmp_path):
    (tmp_path / "exact.py").write_text(
        "from typing import Annotated\n"
        "from pydantic import Field\n"
        "from gateway import tool\n"
        "@tool(idempotent=True)\n"
        "def pay(n: Annotated[int, Field(le=10**30)], price: Annotated[float, Field(multiple_of=0.05)]):\n"
        "    return f'{n!r} {price!r}'\n"
    )
    config = {
        "providers": providers(simulator.origin),
        "tools": {"exact": {"python": str(tmp_path / "exact.py")}},
        "keys": {"a": {"secret": "key-a"}},
    }
    sim.script(MODEL, Reply(Call("pay", json.dumps({"n": BIG, "price": 4.35}))), Reply("Done."))
    with in_thread(config, tmp_path) as gateway:
        assert outputs(Client(gateway, tools=[server("exact")]).say()) == [f"{BIG} 4.35"]


@pytest.mark.parametrize(
    "schema, good", [({"enum": [BIG]}, BIG), ({"maximum": 10**23}, 10**23), ({"minimum": 10**30}, 10**30)]
)
def test_a_big_integer_in_a_listed_schema_refuses_no_valid_value(schema, good):
    listed = {"name": "pay", "inputSchema": {"type": "object", "properties": {"x": schema}}}
    [tool] = read_tools("bank", ToolConfig(command=["unused"]), [listed], {})
    assert checked(json.dumps({"x": good}), tool.schema) == {"x": good}
    with pytest.raises(BadArguments):
        checked(json.dumps({"x": 10**25}), tool.schema)
