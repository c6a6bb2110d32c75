"""Azure's paths and header reach the same routes, under the same grants."""

import json

import pytest
from websockets.sync.client import connect

from gateway.api import routes
from gateway.api.uploads import read_form
from gateway.simulator import Reply
from tests.harness import MODELS, question, target

KEY, ADMIN = "tg-a-key-for-azure-clients-0123456789", "tg-a-key-for-the-operator-0123456789"
MODEL = target("openai-chat")


@pytest.fixture
def gateway(serve, sim):
    sim.respond(MODELS["openai-chat"], Reply("Hello."))
    keys = {
        "app": {"secret": KEY, "models": ["smart", "openai-chat/*"]},
        "op": {"secret": ADMIN, "admin": True},
    }
    return serve(keys=keys, models={name: {"targets": [MODEL]} for name in ("smart", "private")})


def post(gateway, path, body, key=KEY):
    return gateway.post(f"/openai{path}?api-version=2024-10-21", body, headers={"api-key": key})


def test_the_deployment_names_the_model_whatever_the_body_says(gateway, sim):
    for name in ("smart", MODEL, MODEL.replace("/", "%2F")):
        for in_body in (None, "private"):
            reply = post(gateway, f"/deployments/{name}/chat/completions", question("chat", in_body))
            assert reply.json()["choices"][0]["message"]["content"] == "Hello."
    post(
        gateway, "/deployments/openai-chat/accounts/a/models/e/embeddings", {"input": "a"}
    ).raise_for_status()
    assert (sim.seen()[-1].model, sim.seen()[-1].query) == ("accounts/a/models/e", "")
    assert not any(KEY in str(seen.headers) for seen in sim.seen())
    refused = post(gateway, "/deployments/private/chat/completions", question("chat", "smart"))
    assert "private" in refused.json()["error"]["message"]


def test_every_clients_route_is_under_both_prefixes_and_no_operators_route_is(gateway):
    for prefix in ("", "/v1"):
        made = post(gateway, f"{prefix}/responses", question("responses", "smart")).json()
        for path in (f"/responses/{made['id']}", "/models", "/files", "/conversations"):
            reply = gateway.http.get(f"/openai{prefix}{path}?api-version=preview", headers={"api-key": KEY})
            assert reply.status_code == 200, path
        for path in ("/metrics", "/console", "/console/api/about", "/admin/keys", "/deployments/a/metrics"):
            assert gateway.http.get(f"/openai{prefix}{path}", headers={"api-key": ADMIN}).status_code == 404
    assert post(gateway, "/responses", question("responses", "smart"), "wrong").status_code == 401
    for path in ("/deployments/smart", "/deployments//embeddings", "/deployments/smart/nothing"):
        assert f"no route POST /openai{path}." in post(gateway, path, {}).json()["error"]["message"]


def test_the_deployment_names_the_model_of_a_form_too(serve, monkeypatch):
    async def echo(context):
        async with read_form(context) as form:
            return {"models": form.getlist("model"), "text": (await form["file"].read()).decode()}

    monkeypatch.setattr(routes, "KEYED", [("POST", "/echo", echo)])
    form = {"files": {"file": ("a.txt", b"Notes")}, "data": {"model": "other"}, "headers": {"api-key": "any"}}
    reply = serve().http.post("/openai/deployments/a/b/echo", **form)
    assert reply.json() == {"models": ["a/b"], "text": "Notes"}


def test_a_websocket_opens_under_the_prefix(gateway):
    url = gateway.origin.replace("http", "ws") + "/openai/v1/responses?api-version=preview"
    with connect(url, additional_headers={"api-key": KEY}, proxy=None) as socket:
        socket.send(json.dumps({"type": "response.create", **question("responses", "smart")}))
        assert json.loads(socket.recv(30))["type"] == "response.created"


def test_without_keys_any_key_header_shows_that_an_upload_is_not_from_a_web_page(serve):
    gateway, form = serve(), {"files": {"file": ("a.txt", b"a")}, "data": {"purpose": "batch"}}
    for header, status in [("api-key", 200), ("x-api-key", 200), ("accept", 415)]:
        assert gateway.http.post("/openai/files", headers={header: "any"}, **form).status_code == status
