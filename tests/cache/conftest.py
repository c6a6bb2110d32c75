import pytest

from tests.harness import WIRES, in_thread, providers, target

TOOLS = 'import gateway\n\n@gateway.tool\ndef lookup() -> str:\n    """Look."""\n    return "found"\n'


@pytest.fixture(scope="module")
def shared(simulator, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    (folder / "kit.py").write_text(TOOLS)
    models = {wire: {"targets": [target(wire)], "cache": True} for wire in WIRES}
    models["agent"] = models["anthropic"] | {"tools": ["kit"]}
    models["plain"] = {"targets": [target("anthropic")], "cache": False}
    config = {
        "providers": providers(simulator.origin),
        "models": models,
        "tools": {"kit": {"python": "kit.py"}},
        "retry": {"backoff": 0, "attempts": 2},
    }
    with in_thread(config, folder) as gateway:
        yield gateway


@pytest.fixture
def gateway(shared, sim, request):
    """A gateway on which an alias for each wire has a cache, which is empty."""
    shared.app.process.cache.follow_erasure(request.node.nodeid)
    shared.app.process.cache.follow_erasure("")
    return shared
