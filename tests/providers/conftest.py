import pytest

from tests.harness import in_thread, providers


@pytest.fixture(scope="module")
def _gateway(simulator, tmp_path_factory):
    config = {"providers": providers(simulator.origin), "retry": {"backoff": 0}}
    with in_thread(config, tmp_path_factory.mktemp("gateway")) as started:
        yield started


@pytest.fixture
def gateway(_gateway, sim):
    """A gateway with a simulated provider for each wire, shared by the module."""
    return _gateway
