import gc
import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from gateway.runtime import grace
from gateway.simulator import Simulator
from gateway.state import retrying
from tests.harness import in_thread, providers, stopping

for _name in [name for name in os.environ if name.lower().endswith("_proxy")]:
    del os.environ[_name]


def pytest_collection_finish():
    """The SDKs' types are most of the heap, and walking them again and again is a large part of the run."""
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_sessionfinish():
    for thread in stopping:
        thread.join(5)


@pytest.fixture(autouse=True)
def impatience():
    """A gateway in this process refuses at once what it would wait for. Undo this to test the waiting."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(grace, "GRACE", 0)
        patch.setattr(retrying, "FOREGROUND_PATIENCE", 0)
        yield patch


@pytest.fixture(scope="session")
def simulator():
    sim = Simulator()
    with sim.running() as sim.origin:
        yield sim


@pytest.fixture
def sim(simulator):
    """The simulator, with no scripts and nothing seen. Its address is `sim.origin`."""
    simulator.reset()
    return simulator


@pytest.fixture
def serve(sim, tmp_path):
    """Start a gateway with these config sections, and by default a simulated provider for each wire."""
    with ExitStack() as stack:

        def start(**config):
            config = {"providers": providers(sim.origin), "retry": {"backoff": 0}, **config}
            return stack.enter_context(in_thread(config, tmp_path))

        yield start


@pytest.fixture(scope="session")
def corpus():
    """The folder that holds `recordings/` and `specs/`."""
    if not os.environ.get("TURNGATE_CORPUS"):
        pytest.skip(
            "TURNGATE_CORPUS is unset; the recordings and OpenAI's schema are not part of the project"
        )
    return Path(os.environ["TURNGATE_CORPUS"])
