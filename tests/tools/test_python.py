import asyncio
import contextvars
import ssl
import subprocess
import sys
import textwrap

import orjson
import pytest

import gateway
from gateway import ToolContext
from gateway.config.schema import ToolConfig
from gateway.tools import python
from gateway.tools.base import ToolLoadError
from gateway.tools.python import load_function
from gateway.tools.servers import ToolServers
from translators.items import Media, Text, text_of

ALICE = ToolContext("team", "alice", "conv_1")
HEADER = """\
from __future__ import annotations
import asyncio, contextvars, dataclasses, datetime, sys, threading, typing, pydantic
from gateway import ToolContext, tool
"""


class File:
    def __init__(self, path, source, **config):
        self.path = path
        path.write_text(HEADER + textwrap.dedent(source))
        configs = {"mine": ToolConfig(python=path, **config)}
        self.server = ToolServers(ssl.create_default_context).load(configs, path.parent)["mine"]

    async def tools(self):
        return {tool.name: tool for tool in await self.server.list(ALICE)}

    async def call(self, name, arguments=None, timeout=None):
        return await self.server.call((await self.tools())[name], arguments or {}, ALICE, timeout)

    async def text(self, name, arguments=None):
        return text_of((await self.call(name, arguments)).parts)

    def __getitem__(self, name):
        return load_function(self.path, next(iter(self.server._functions))).__globals__[name]


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield lambda source, name="my_tools.py", **config: File(tmp_path / name, source, **config)
    sys.modules.pop("my_tools", None)


async def test_the_schema_comes_from_hints_and_the_description_from_the_docstring(load):
    file = load('''
        class Place(pydantic.BaseModel):
            title: str

        @tool
        def book(
            place: Place,
            who: ToolContext,
            nights: typing.Annotated[int, pydantic.Field(gt=0, description="How long")] = 1,
            bed: typing.Literal["single", "double"] = "single",
        ) -> OnlyForTheTypeChecker:
            """Book a room."""
    ''')
    book = (await file.tools())["book"]
    assert (book.server, book.description) == ("mine", "Book a room.")
    place = {"type": "object", "properties": {"title": {"type": "string"}}, "required": ["title"]}
    assert book.schema == {
        "type": "object",
        "additionalProperties": False,
        "$defs": {"Place": place},
        "required": ["place"],
        "properties": {
            "place": {"$ref": "#/$defs/Place"},
            "nights": {"type": "integer", "exclusiveMinimum": 0, "description": "How long", "default": 1},
            "bed": {"type": "string", "enum": ["single", "double"], "default": "single"},
        },
    }


async def test_arguments_become_the_hinted_types_or_the_tool_does_not_run(load):
    file = load("""
        @tool
        def after(day: datetime.date, /, days: int = pydantic.Field(2)):
            return day + datetime.timedelta(days)
    """)
    assert await file.text("after", {"day": "2026-01-31"}) == '"2026-02-02"'
    assert "did not run. Invalid arguments: day:" in await file.text("after", {"day": "soon"})


async def test_the_context_is_given_and_the_model_cannot_supply_it(load):
    file = load("""
        @tool
        async def closed(who: ToolContext | None = None):
            return who.user

        @tool
        def open_ended(who: ToolContext, **rest):
            return who.user
    """)
    forged = {"who": {"user": "mallory"}}
    assert await file.text("closed") == "alice"
    assert (await file.call("closed", forged)).status == "error"
    assert await file.text("open_ended", forged) == "alice"


async def test_options_and_config_mark_tools_in_a_sorted_and_constant_list(load):
    source = """
        @tool(name="z", description="Last", serial=True)
        def first(): "Unused"
        @tool(idempotent=True)
        def b(): ...
        @tool
        def a(): ...
        def unmarked(): ...
    """
    file = load(source, serial=["a"], idempotent=["a"])
    tools = await file.server.list(ALICE)
    assert [(t.name, t.description, t.serial, t.idempotent) for t in tools] == [
        ("a", "", True, True),
        ("b", "", False, True),
        ("z", "Last", True, False),
    ]
    assert await file.server.list(ToolContext()) is tools


def test_a_marked_function_is_the_same_function():
    def double(n):
        return 2 * n

    assert gateway.tool(double) is gateway.tool(serial=True)(double) is double


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        ("'as \"is\" é'", 'as "is" é'),
        ("None", "null"),
        ("{'é': [1, 2**70]}", '{"é":[1,1180591620717411303424]}'),
        ("dataclasses.make_dataclass('D', ['x'])(1)", '{"x":1}'),
        ("pydantic.create_model('M', x=(int, 1))()", '{"x":1}'),
        ("(threading.current_thread().name for _ in 'a')", '["tool"]'),
        ("'a\\udc80'", "a\ufffd"),
        ("{'\\udc80': ['\\ud800']}", '{"\ufffd":["\ufffd"]}'),
    ],
)
async def test_a_returned_value_becomes_valid_text(load, expression, text):
    output = await load(f"@tool\ndef f(): return {expression}").call("f")
    assert (output.status, output.parts) == ("ok", [Text(text)])


async def test_a_value_that_is_not_json_says_that_the_tool_ran(load):
    assert "The tool ran, but" in await load("@tool\ndef f(): return object()").text("f")


async def test_images_are_returned_with_the_mcp_types(load):
    file = load("""
        from mcp.server.mcpserver import Image
        from mcp.types import ImageContent
        @tool
        def f(): return ["Two:", Image(data=b"png"), ImageContent(data="Z2lm", mime_type="image/gif")]
    """)
    parts = [Text("Two:"), Media("image/png", "cG5n"), Media("image/gif", "Z2lm")]
    assert (await file.call("f")).parts == parts


async def test_the_classifier_fails_a_call_and_keeps_its_value(load):
    file = load("@tool(failed=lambda value: not value['ok'])\ndef f(ok: bool): return {'ok': ok}")
    assert (await file.call("f", {"ok": True})).status == "ok"
    output = await file.call("f", {"ok": False})
    assert (output.status, output.parts) == ("error", [Text('{"ok":false}')])


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize("error", ["ValueError", "SystemExit", "TimeoutError", "StopIteration"])
async def test_an_exception_is_an_error_output_and_is_logged(load, monkeypatch, kind, error):
    logged = []
    monkeypatch.setattr("gateway.tools.python.log.handle", logged.append)  # xdist can't report this text
    output = await load(f"@tool\n{kind} f(): raise {error}('no \\udc80')").call("f", timeout=30)
    assert output.status == "error"
    assert error in orjson.dumps(text_of(output.parts)).decode()
    assert logged[0].exc_info


async def test_a_tool_that_raises_cancellation_does_not_cancel_the_turn(load):
    assert (await load("@tool\nasync def f(): raise asyncio.CancelledError").call("f")).status == "error"


WAITS = """
    started, cancelled, release = asyncio.Event(), asyncio.Event(), asyncio.Event()
    @tool
    async def wait(stubborn: bool = False):
        started.set()
        try:
            await release.wait()
        except asyncio.CancelledError:
            cancelled.set()
            if not stubborn:
                raise
            await release.wait()
"""


async def test_a_timeout_cancels_an_async_tool(load):
    file = load(WAITS)
    output = await file.call("wait", timeout=0.01)
    assert output.status == "timeout" and "was cancelled" in text_of(output.parts)
    assert file["cancelled"].is_set()


async def test_cancelling_a_call_cancels_the_tool(load):
    file = load(WAITS)
    call = asyncio.create_task(file.call("wait"))
    await file["started"].wait()
    call.cancel()
    await asyncio.wait_for(file["cancelled"].wait(), 10)
    assert call.cancelled()


async def test_a_tool_that_ignores_cancellation_still_times_out(load, monkeypatch):
    monkeypatch.setattr(python, "CANCEL_GRACE", 0.01)
    file = load(WAITS)
    output = await file.call("wait", {"stubborn": True}, timeout=0.01)
    file["release"].set()
    assert output.status == "timeout" and "outcome is unknown" in text_of(output.parts)


async def test_a_stuck_thread_keeps_its_slot_and_abandoned_calls_never_start(load, monkeypatch):
    monkeypatch.setattr(python, "THREADS", 1)
    file = load("""
        release, ran = threading.Event(), []
        @tool
        def note(n: int): ran.append(n) if n else release.wait(30)
    """)
    running = await file.call("note", {"n": 0}, timeout=0.05)
    assert running.status == "timeout" and "outcome is unknown" in text_of(running.parts)
    cancelled = asyncio.create_task(file.call("note", {"n": 1}))
    queued = await file.call("note", {"n": 2}, timeout=0.05)
    assert queued.status == "timeout" and "did not run" in text_of(queued.parts)
    cancelled.cancel()
    await asyncio.wait([cancelled])
    file["release"].set()
    await file.call("note", {"n": 3})
    assert file["ran"] == [3]


async def test_stuck_calls_starve_no_other_tool_and_no_other_key(load):
    file = load("""
        release = threading.Event()
        @tool
        def block(stuck: bool = True): return release.wait(30) if stuck else "free"
        @tool
        def other(): return "fine"
    """)
    await asyncio.gather(*(file.call("block", timeout=0.05) for _ in range(python.THREADS)))
    other = await file.call("other", timeout=2)
    theirs = await file.server.call((await file.tools())["block"], {"stuck": False}, ToolContext("b"), 2)
    file["release"].set()
    assert (text_of(other.parts), text_of(theirs.parts)) == ("fine", "free")


async def test_a_sync_tool_sees_the_callers_context_variables(load):
    file = load("trace = contextvars.ContextVar('trace')\n@tool\ndef f(): return trace.get()")
    context = contextvars.copy_context()
    context.run(file["trace"].set, "abc")
    assert await asyncio.create_task(file.text("f"), context=context) == "abc"


def test_python_tools_import_no_mcp_and_a_stuck_one_does_not_block_exit(tmp_path):
    (tmp_path / "stuck.py").write_text(HEADER + "@tool\ndef f(): threading.Event().wait()")
    program = """if True:
        import asyncio, pathlib, sys, gateway
        assert "pydantic" not in sys.modules
        from gateway.config.schema import ToolConfig
        from gateway.tools.servers import ToolServers
        async def main():
            configs = {"mine": ToolConfig(python="stuck.py"), "unused": ToolConfig(command="true")}
            servers = ToolServers(None)
            mine = servers.load(configs, pathlib.Path())["mine"]
            [tool] = await mine.list(None)
            await mine.call(tool, {}, gateway.ToolContext(), 0.05)
            await servers.aclose()
        asyncio.run(main())
        assert "mcp" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, timeout=60)


async def test_a_file_imports_its_neighbours_and_shares_its_state_with_them(load, tmp_path):
    (tmp_path / "next_door.py").write_text("def peek():\n import my_tools\n return my_tools.seen")
    file = load("""
        import next_door
        seen = []
        def hook(): seen.append(1)
        @tool
        def f(): return next_door.peek()
    """)
    load_function(file.path, "hook")()
    assert await file.text("f") == "[1]"
    with pytest.raises(ToolLoadError, match="no function named 'absent'"):
        load_function(file.path, "absent")


async def test_a_file_named_like_a_library_does_not_replace_it(load):
    file = load("seen = []\ndef hook(): seen.append(1)\n@tool\ndef f(): return seen", name="json.py")
    load_function(file.path, "hook")()
    assert await file.text("f") == "[1]"
    assert hasattr(sys.modules["json"], "dumps")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(:", ":4: SyntaxError"),
        ("\nimport not_installed", ":5: ModuleNotFoundError"),
        ("sys.exit(2)", ":4: SystemExit"),
        ("def f(): ...", ": no function is marked"),
        ("@tool('name')\ndef f(): ...", ":4: TypeError: gateway.tool marks a function"),
        ("@tool\ndef f(x: threading.Thread): ...", ":4: 'f' has no usable schema"),
        ("@tool\ndef f(x: Undefined): ...", ":4: 'f' has no usable schema"),
        ("@tool\ndef f(*names): ...", ":4: 'f' has no usable schema"),
        ("@tool\nasync def f(): yield", ":4: 'f' yields"),
        ("@tool\ndef f(): ...\n@tool(name='f')\ndef g(): ...", ":6: 'f' is the name of another"),
    ],
)
def test_an_unusable_file_is_refused_with_its_line(load, source, message):
    with pytest.raises(ToolLoadError) as caught:
        load(source)
    assert caught.value.label == "mine"
    assert f"my_tools.py{message}" in caught.value.message
