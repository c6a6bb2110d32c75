import pytest

from gateway.simulator import Reply
from tests.api.admin.kit import CONFIG, Client
from tests.harness import in_thread, providers
from tests.operations.company import write_config
from tests.operations.conftest import turngate  # noqa: F401


@pytest.fixture(scope="package")
def shared(simulator, tmp_path_factory):
    folder = tmp_path_factory.mktemp("admin")
    (folder / "docs.py").write_text("import gateway\n\n@gateway.tool\ndef look() -> str:\n    'Look.'\n")
    config = CONFIG | {"providers": providers(simulator.origin), "tools": {"docs": {"python": "docs.py"}}}
    with in_thread(config, folder) as gateway:
        gateway.folder, gateway.config = folder, write_config(folder, config)
        yield gateway


@pytest.fixture
def gateway(shared, sim):
    sim.respond("paid", Reply("Hello."))
    return shared


@pytest.fixture
def admin(gateway):
    return Client(gateway)


@pytest.fixture
def command(gateway, turngate):  # noqa: F811
    return lambda *args: turngate(*args, "--config", gateway.config)
