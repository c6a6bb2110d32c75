import pytest

from tests.batches.kit import FAST, echo
from tests.harness import MODELS, providers
from tests.store.fixtures import kind, store  # noqa: F401
from tests.store.stores import KEY


@pytest.fixture
def open_gateway(store, sim):  # noqa: F811
    """Start a gateway, and return it with a client. An answer costs $1.20, or half of that in a batch."""
    for model in MODELS.values():
        sim.respond(model, echo)
    usual = providers(sim.origin)
    hosts = usual | {
        "openai": usual["openai-responses"],
        "openai-by-chat": usual["openai-chat"] | {"preset": "openai"},
    }

    def start(grants=None, **sections):
        keys = store.config()["keys"] | {"a": {"secret": KEY, **(grants or {})}}
        prices = {"*": {"input": 1000, "output": 2000}}
        gateway = store.serve(
            **{"providers": hosts, "batches": FAST, "prices": prices, "keys": keys, **sections}
        )
        return gateway, store.enter_context(gateway.client(KEY))

    return start
