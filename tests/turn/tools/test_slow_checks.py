import asyncio
import json

import pytest

from gateway.simulator import Call, Reply
from gateway.tools.threads import Threads
from gateway.turn.tools import arguments
from gateway.turn.tools.arguments import BadArguments, SlowCheck, checked, checked_aside
from tests.turn.rig import MODEL, Client, outputs, server

PATTERN, NAME = "^(a|a|aa)+$", "a" * 80 + "!"
LEVELS = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)}


def check(schema, value, seconds=0.02):
    root = {"type": "object", "properties": {"x": schema}, "$defs": {**LEVELS, "d60": {"type": "string"}}}
    return checked(json.dumps({"x": value}), root, seconds)["x"]


@pytest.mark.parametrize(
    "schema, value",
    [
        ({"pattern": PATTERN}, NAME),
        ({"propertyNames": {"pattern": PATTERN}}, {NAME: 1}),
        ({"patternProperties": {PATTERN: {"type": "string"}}}, {NAME: 1}),
        ({"additionalProperties": False, "patternProperties": {PATTERN: {}}}, {NAME: 1}),
        ({"unevaluatedProperties": False, "patternProperties": {PATTERN: {}}}, {NAME: 1}),
        ({"$ref": "#/$defs/d0"}, 1),
    ],
)
def test_a_check_that_would_never_end_is_stopped(schema, value):
    with pytest.raises(SlowCheck):
        check(schema, value)


def test_a_pattern_that_backtracks_on_a_file_name_is_answered():
    with pytest.raises(BadArguments):
        check({"pattern": "^([a-z0-9]+_?)+$"}, "quarterly_report_for_the_board_of_directors_2026.pdf")


def test_a_format_is_not_run():
    assert check({"format": "regex"}, "(") == "("


def test_a_long_list_is_checked_for_repeats_in_time():
    items = [{"n": n} for n in range(5000)]
    assert check({"uniqueItems": True}, [*items, 1, True], 1) == [*items, 1, True]
    with pytest.raises(BadArguments, match="non-unique"):
        check({"uniqueItems": True}, [{"a": 1, "b": 2}, {"b": 2.0, "a": 1}], 1)


def test_names_that_match_a_pattern_are_not_additional():
    schema = {"patternProperties": {"^x_": {"type": "integer"}}, "additionalProperties": False}
    assert check(schema, {"x_a": 1}, 1) == {"x_a": 1}
    for value, words in (({"y": 1}, r"must match '\^x_'"), ({"x_a": "1"}, "integer")):
        with pytest.raises(BadArguments, match=words):
            check(schema, value, 1)


async def test_the_event_loop_runs_during_a_slow_check(monkeypatch):
    monkeypatch.setattr(arguments, "CHECK_SECONDS", 0.1)
    schema = {"type": "object", "properties": {"x": {"pattern": PATTERN}}}
    task, turns = asyncio.create_task(checked_aside(json.dumps({"x": NAME}), schema, Threads(1))), 0
    while not task.done():
        await asyncio.sleep(0)
        turns += 1
    assert isinstance(task.exception(), SlowCheck) and turns > 20


@pytest.fixture
def gateway(serve, sim, tmp_path, monkeypatch):
    monkeypatch.setattr(arguments, "CHECK_SECONDS", 0.02)
    (tmp_path / "slow_schema.py").write_text(
        "from typing import Annotated\nfrom pydantic import Field\nfrom gateway import tool\n"
        f"@tool\ndef read(name: Annotated[str, Field(pattern={PATTERN!r})]): return 'ran'\n"
    )
    sim.script(MODEL, Reply(Call("read", {"name": NAME})), Reply("Done."))
    return serve(tools={"files": {"python": str(tmp_path / "slow_schema.py")}})


def test_the_model_is_told_that_the_check_was_stopped(gateway):
    [output] = outputs(Client(gateway, tools=[server("files")]).say())
    assert "did not run: checking its arguments against its schema took over 0.02 s" in output


def test_a_stopped_check_does_not_skip_approval(gateway):
    client = Client(gateway, "responses", tools=[server("files", require_approval="always")])
    client.say()
    assert client.item("mcp_approval_request")["name"] == "read"
