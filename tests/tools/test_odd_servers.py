"""One odd tool, schema or block never hides a server or discards a result."""

import json
import ssl
import sys
from contextlib import ExitStack

import pytest

from gateway import ToolContext
from gateway.config.schema import ToolConfig
from gateway.simulator import Call, Reply
from gateway.tools.servers import ToolServers
from tests.harness import MODELS
from tests.tools import odd_server
from tests.turn.rig import Client, each_wire, outputs, server, warned
from translators.items import text_of

ANYONE = ToolContext()
OBJECT = {"type": "object", "properties": {}}
TOOLS = json.dumps(
    [
        {"name": "say", "inputSchema": OBJECT, "outputSchema": {"type": "string"}, "icons": 3},
        {"name": "bare", "description": ["not", "text"], "annotations": []},
        {"name": "cut", "description": "Smile \ud83d", "inputSchema": OBJECT},
        {"name": "php", "inputSchema": {"type": "object", "properties": [], "required": None}},
        {"name": "rootless", "inputSchema": {"properties": {"n": {"type": "integer", "maximum": 2**70}}}},
        {"name": "scalar", "inputSchema": {"type": "string"}},
        {"description": "It has no name."},
        None,
    ]
)
OFFERED = ["bare", "cut", "php", "rootless", "say"]
RESULTS = {
    r'{"content": ["\ude00a\ud83d\ude00 \\ud83d \ud83d"]}': "\ufffda😀 \\ud83d \ufffd",
    '{"content": [{"type": "text", "text": "caf\xc3\xa9 caf\xe9"}]}': "café caf\ufffd",
    '{"content": [{"type": "table", "rows": 2}, "Sent", null]}': '{"type":"table","rows":2}\n\nSent\n\nnull',
    '{"content": [{"type": "text", "text": {"id": 7}}]}': '{"type":"text","text":{"id":7}}',
    '{"content": [{"type": "resource", "resource": {"text": "Saved"}}]}': "Resource :\nSaved",
    '{"content": {"type": "text", "text": "Alone"}, "isError": "false"}': "Alone",
    '{"content": null, "structuredContent": [1, 2]}': "[1,2]",
    '{"order": 18446744073709551617}': '{"order":18446744073709551617}',
    '"Booked"': "Booked",
}


@pytest.fixture(params=["stdio", "json", "gzip", "sse"])
async def odd(request, tmp_path):
    servers = ToolServers(lambda: ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    with ExitStack() as stack:
        if request.param == "stdio":
            config = ToolConfig(command=[sys.executable, odd_server.__file__, TOOLS])
        else:
            config = ToolConfig(url=stack.enter_context(odd_server.over_http(TOOLS, request.param)))
        yield servers.load({"odd": config}, tmp_path)["odd"]
        await servers.aclose()


async def test_every_usable_tool_is_listed(odd):
    tools = {tool.name: tool for tool in await odd.list(ANYONE)}
    assert list(tools) == OFFERED and tools["cut"].description == "Smile \ufffd"
    assert tools["bare"].schema == tools["php"].schema == OBJECT
    assert tools["rootless"].schema["type"] == "object"


async def test_every_result_is_read(odd):
    say = (await odd.list(ANYONE))[-1]
    for result, text in RESULTS.items():
        output = await odd.call(say, {"result": result}, ANYONE, 20)
        assert (text_of(output.parts), output.status) == (text, "ok")


async def test_a_huge_integer_reaches_the_tool_exactly(odd):
    numbers = {"n": [2**64 + 1, -(10**40) - 1]}
    output = await odd.call((await odd.list(ANYONE))[-1], numbers, ANYONE, 20)
    assert json.loads(text_of(output.parts))["params"]["arguments"] == numbers


@each_wire
def test_the_turn_goes_on_and_names_the_odd_tools(serve, sim, wire):
    sim.script(MODELS[wire], Reply(Call("say", {"result": '{"id": 7}'})), Reply("Done."))
    with odd_server.over_http(TOOLS, "json") as url:
        answer = Client(serve(tools={"odd": {"url": url}}), wire=wire, tools=[server("odd")]).say()
    assert (answer.text, outputs(answer), sim.seen()[0].tools) == ("Done.", ['{"id":7}'], OFFERED)
    assert warned(answer, "'scalar' of 'odd' was left out") and warned(answer, "'php' of 'odd' has")
    assert warned(answer, "no name") and not warned(answer, "'say'")


def test_one_odd_entry_does_not_discard_a_python_tools_result(serve, sim, tmp_path):
    (tmp_path / "mixed.py").write_text(
        "from gateway import tool\n"
        "from mcp.server.mcpserver import Image\n"
        "from mcp.types import TextContent\n"
        "@tool\n"
        "def blocks(): return [TextContent(text='Paid \\ud83d'), Image(path='/no/such.png')]\n"
        "@tool\n"
        "def record(): return {'paid': True, 'handle': object()}\n"
    )
    sim.script(MODELS["openai-chat"], Reply(Call("blocks"), Call("record")), Reply("Done."))
    gateway = serve(tools={"mixed": {"python": str(tmp_path / "mixed.py")}})
    blocks, record = outputs(Client(gateway, tools=[server("mixed")]).say())
    assert blocks.startswith("Paid \ufffd") and "type Image" in blocks and json.loads(record)["paid"]


@pytest.mark.parametrize("odd", ["json", "gzip"], indirect=True)
async def test_a_reply_over_the_limit_fails_only_its_call(odd, monkeypatch):
    say = (await odd.list(ANYONE))[-1]
    monkeypatch.setattr("gateway.tools.mcp.transports.MAX_EVENT", 2000)
    assert (await odd.call(say, {"result": json.dumps("x" * 3000)}, ANYONE, 20)).status == "error"
    assert (await odd.call(say, {"result": '"Fine"'}, ANYONE, 20)).status == "ok"
