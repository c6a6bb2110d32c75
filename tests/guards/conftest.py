import pytest

from tests.guards.house import REDACT, TOOLS
from tests.harness import WIRES, target, until


@pytest.fixture
def guarded(serve, tmp_path):
    """Start a gateway on which an alias for each wire has the guard in `source`."""

    def start(source=REDACT, timeout=10, **config):
        (tmp_path / "house.py").write_text(f"import gateway\n{source}")
        (tmp_path / "lookup.py").write_text(TOOLS)
        models = {wire: {"targets": [target(wire)], "guards": ["house"]} for wire in WIRES}
        models["agent"] = models["anthropic"] | {"tools": ["kit"]}
        models["open-agent"] = {"targets": [target("anthropic")], "tools": ["kit"]}
        models["wild-*"] = {"targets": ["openai-chat/*"], "guards": ["house"]}
        models["small"] = {"targets": [target("openai-chat")], "context_fallbacks": ["anthropic"]}
        return serve(
            guards={"house": {"python": "house.py", "timeout": timeout}},
            tools={"kit": {"python": "lookup.py"}},
            models=models,
            telemetry={"bodies": True},
            **config,
        )

    return start


@pytest.fixture
def stored(tmp_path):
    """The bytes of the database, once it holds the record of the last of these replies."""

    def read(*replies):
        def everything():
            return b"".join(file.read_bytes() for file in tmp_path.glob("turngate.db*"))

        until(lambda: all(reply.headers["x-request-id"].encode() in everything() for reply in replies))
        return everything().decode("latin-1")

    return read
