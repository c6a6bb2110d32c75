"""A store that is down at start may hold the only keys."""

import pytest

from gateway.simulator import Reply
from tests.harness import MODELS, as_process, providers, target, until

MODEL = target("openai-chat")


@pytest.fixture
def broken_store(sim, tmp_path):
    sim.script(MODELS["openai-chat"], Reply("Hello."))
    (file := tmp_path / "turngate.db").write_bytes(b"This is not a database. " * 100)
    return file


def test_nobody_is_let_in_until_the_keys_have_been_read(serve, broken_store):
    gateway = serve()
    for reply in (
        gateway.ask("chat", MODEL),
        gateway.http.get("/v1/models"),
        gateway.http.get("/v1/metrics"),
    ):
        assert (reply.status_code, reply.json()["error"]["code"]) == (503, "store_unavailable")
    assert gateway.http.get("/healthz").is_success
    broken_store.write_bytes(b"")
    until(lambda: gateway.ask("chat", MODEL).is_success)


@pytest.mark.system
@pytest.mark.parametrize("args, status", [((), 503), (("--no-auth",), 200)])
def test_no_auth_serves_meanwhile(sim, tmp_path, broken_store, args, status):
    with as_process({"providers": providers(sim.origin)}, tmp_path, *args) as gateway:
        assert gateway.ask("chat", MODEL).status_code == status
