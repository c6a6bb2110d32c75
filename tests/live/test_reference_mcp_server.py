"""Tool rounds with an MCP server that this project did not write. The model is simulated."""

import pytest

from gateway.simulator import Call, Reply
from tests.harness import MODELS, as_process, providers, target

pytestmark = pytest.mark.live

MODEL = MODELS["anthropic"]
HARMLESS = ["echo", "get-sum", "get-tiny-image"]
SERVER = {"type": "mcp", "server_label": "everything", "allowed_tools": HARMLESS}


@pytest.fixture(scope="module")
def client(everything, simulator, tmp_path_factory):
    config = {"providers": providers(simulator.origin), "tools": {"everything": {"command": everything}}}
    with as_process(config, tmp_path_factory.mktemp("everything")) as gateway:
        yield gateway.client(timeout=120)


def test_text_and_an_image_from_the_server_reach_the_model(client, sim):
    sim.script(
        MODEL,
        Reply(Call("echo", {"message": 'naïve "☃"\n'}), Call("get-sum", {"a": 19, "b": 23})),
        Reply(Call("get-tiny-image")),
        Reply("Done."),
    )

    with client.responses.stream(model=target("anthropic"), input="Try them.", tools=[SERVER]) as events:
        reply = events.get_final_response()

    listing, echo, total, image, _ = reply.output
    print("", *(f"  {call.name}: {call.output!r}" for call in (echo, total, image)), reply.turn, sep="\n")
    assert reply.output_text == "Done."
    assert sorted(tool.name for tool in listing.tools) == HARMLESS
    assert echo.output == 'Echo: naïve "☃"\n'
    assert "42" in total.output

    last = sim.seen(MODEL)[-1]
    assert sorted(last.tools) == HARMLESS
    assert last.results[:2] == [echo.output, total.output]
    [result] = last.body["messages"][-1]["content"]
    [source] = [block["source"] for block in result["content"] if block["type"] == "image"]
    assert source["media_type"] == "image/png"
    assert source["data"].startswith("iVBORw0KGgo")


def test_arguments_that_break_the_servers_schema_become_an_error_result(client, sim):
    sim.script(MODEL, Reply(Call("get-sum", {"a": "nineteen", "b": 23})), Reply("Sorry."))

    reply = client.chat.completions.create(
        model=target("anthropic"), messages=[{"role": "user", "content": "Add."}], tools=[SERVER]
    )

    output = reply.tool_events[-1]["value"]
    print(f"\n  {output}")
    assert output["error"]
    assert "nineteen" in sim.seen(MODEL)[-1].results[0]
    assert reply.choices[0].message.content == "Sorry."
