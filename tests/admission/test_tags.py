"""Tags come from `metadata.tags` or a header, reach the record, and never reach a provider."""

import json

import pytest

from gateway.simulator import Reply
from tests.harness import MODELS, PATHS, SURFACES, in_thread, providers, question, target
from tests.sockets import open_socket

CLAUDE = target("anthropic")


@pytest.fixture(scope="module")
def gateway(simulator, tmp_path_factory):
    config = {"providers": providers(simulator.origin), "unsupported": "reject"}
    with in_thread(config, tmp_path_factory.mktemp("tags")) as gateway:
        yield gateway


@pytest.fixture(autouse=True)
def answering(sim):
    sim.respond(MODELS["anthropic"], Reply("Hello."))


def record(gateway, response):
    return gateway.http.get(f"/console/api/turns/{response.headers['x-request-id']}").json()


@pytest.mark.parametrize("surface", SURFACES)
@pytest.mark.parametrize("given", [["night", " batch"], "night, batch,"])
def test_the_bodys_tags_join_the_headers(gateway, sim, surface, given):
    headers = [("x-turngate-tags", "été,night".encode()), ("x-turngate-tags", "b"), ("x-litellm-tags", "a")]
    body = question(surface, CLAUDE, metadata={"tags": given})
    response = gateway.http.post(PATHS[surface], json=body, headers=headers)
    assert response.is_success, response.text
    assert record(gateway, response)["tags"] == ["a", "b", "batch", "night", "été"]
    assert "night" not in json.dumps(sim.seen()[-1].body)
    assert all(type(value) is str for value in response.json().get("metadata", {}).values())


def test_claude_still_gets_the_rest_of_the_metadata(gateway, sim):
    assert gateway.ask("messages", CLAUDE, metadata={"tags": ["a"], "user_id": "ann"}).is_success
    assert sim.seen()[-1].body["metadata"] == {"user_id": "ann"}


def test_embeddings_and_websockets_take_tags(gateway, sim):
    body = {"model": "openai-chat/embedder", "input": "Hi", "metadata": {"tags": ["index"]}}
    response = gateway.post("/v1/embeddings", body, headers={"x-turngate-tags": "night"})
    assert response.is_success and "metadata" not in sim.seen()[-1].body
    assert record(gateway, response)["tags"] == ["index", "night"]
    with open_socket(gateway, CLAUDE) as socket:
        reply = socket.ask(metadata={"tags": ["live"]})
    assert gateway.http.get(f"/console/api/turns/{reply['id']}").json()["tags"] == ["live"]


@pytest.mark.parametrize("tags", [[1], ["a,b"], ["a\0"], ["t" * 129], [*map(str, range(21))]])
def test_a_list_that_breaks_the_rules_is_refused_by_name(gateway, tags):
    response = gateway.ask("chat", CLAUDE, metadata={"tags": tags})
    assert (response.status_code, response.json()["error"]["param"]) == (400, "metadata.tags")


def test_a_header_that_breaks_the_rules_is_refused_by_name(gateway):
    response = gateway.post(PATHS["chat"], question("chat", CLAUDE), headers={"x-turngate-tags": "t" * 129})
    assert (response.status_code, response.json()["error"]["param"]) == (400, "x-turngate-tags")


@pytest.mark.parametrize(("given", "kept"), [("a," + "t" * 129, ["a"]), ("a\nb", []), ({"a": 1}, [])])
def test_any_other_value_is_adapted_with_a_warning(gateway, given, kept):
    response = gateway.ask("chat", CLAUDE, metadata={"tags": given})
    assert response.is_success and "metadata.tags" in response.headers["x-turngate-warnings"]
    assert record(gateway, response)["tags"] == kept
