import hashlib
import hmac
import json
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from gateway.config.load import build
from gateway.config.providers import presets
from gateway.simulator import Reply, body
from tests.harness import MODELS, providers, target, until
from tests.providers.loopback import answering

JSON = {"content-type": "application/json"}
TOKEN = (200, JSON, b'{"access_token": "the-token", "expires_in": 3600}')
ARN = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc123"
PROJECT = "projects/my-project/locations/us-east5/publishers"


@pytest.fixture(scope="module")
def private_key():
    key = rsa.generate_private_key(65537, 2048)
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return key.private_bytes(*form).decode()


@pytest.fixture
def vertex(serve, sim, tmp_path, private_key):
    """Start a gateway whose service account gets its tokens from this origin."""

    def start(origin, **config):
        account = {"client_email": "test@example.invalid", "private_key": private_key, "token_uri": origin}
        (tmp_path / "account.json").write_text(json.dumps({"type": "service_account", **account}))
        place = {"project": "my-project", "region": "us-east5", "base_url": sim.origin}
        return serve(
            providers={"vertex": {**place, "credentials_file": "account.json"}, **providers(sim.origin)},
            **config,
        )

    return start


def test_vertex_serves_gemini_claude_and_embeddings_on_one_token(vertex, sim):
    with answering(lambda _: TOKEN) as (origin, refreshes):
        gateway = vertex(origin)
        for model in ("gemini-4-argon", "claude-opus-5-6", "claude-haiku-4-5@20251001"):
            sim.script(model, Reply("Hello"))
            assert "Hello" in gateway.ask("chat", f"vertex/{model}").text
        sim.script("claude-opus-5-6", Reply("Hello"))
        assert gateway.ask("chat", "vertex/claude-opus-5-6", stream=True).text.endswith("[DONE]\n\n")
        for model in ("gemini-4-argon", "claude-opus-5-6"):
            counted = gateway.post("/v1/responses/input_tokens", {"model": f"vertex/{model}", "input": "Hi"})
            assert "estimated" not in counted.raise_for_status().json()
        for model in ("gemini-embedding-2", "text-embedding-005"):
            made = gateway.client().embeddings.create(model=f"vertex/{model}", input=["a", "b"], dimensions=4)
            assert [len(row.embedding) for row in made.data] == [4, 4]
    assert [seen.path for seen in sim.seen()] == [
        f"/v1beta1/{PROJECT}/google/models/gemini-4-argon:generateContent",
        f"/v1/{PROJECT}/anthropic/models/claude-opus-5-6:rawPredict",
        f"/v1/{PROJECT}/anthropic/models/claude-haiku-4-5@20251001:rawPredict",
        f"/v1/{PROJECT}/anthropic/models/claude-opus-5-6:streamRawPredict",
        f"/v1beta1/{PROJECT}/google/models/gemini-4-argon:countTokens",
        f"/v1/{PROJECT}/anthropic/models/count-tokens:rawPredict",
        f"/v1beta1/{PROJECT}/google/models/gemini-embedding-2:batchEmbedContents",
        f"/v1beta1/{PROJECT}/google/models/text-embedding-005:predict",
    ]
    assert [seen.body["anthropic_version"] for seen in sim.seen()[1:3]] == ["2026-10-21", "vertex-2023-10-16"]
    assert {seen.headers["authorization"] for seen in sim.seen()} == {"Bearer the-token"}
    assert len(refreshes) == 1


def test_the_token_refresh_trusts_the_ca_bundle(vertex, sim, tmp_path):
    ca, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("127.0.0.1").configure_cert(tls)
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    sim.respond("gemini-4-argon", Reply("Hello"))
    with answering(lambda _: TOKEN, tls) as (origin, _):
        gateways = vertex(origin, ca_bundle="ca.pem"), vertex(origin)
        assert [each.ask("chat", "vertex/gemini-4-argon").status_code for each in gateways] == [200, 502]


def test_a_slow_refresh_holds_up_no_other_provider(vertex, sim):
    release = threading.Event()
    sim.respond("gemini-4-argon", Reply("Hello"))
    sim.respond(MODELS["anthropic"], Reply("Hello"))
    with (
        answering(lambda _: release.wait(20) and TOKEN) as (origin, refreshes),
        ThreadPoolExecutor(3) as pool,
    ):
        gateway = vertex(origin)
        waiting = [pool.submit(gateway.ask, "chat", "vertex/gemini-4-argon") for _ in range(3)]
        until(lambda: refreshes)
        other = gateway.ask("chat", target("anthropic"))
        still_waiting = not any(each.done() for each in waiting)
        release.set()
        assert (other.status_code, still_waiting) == (200, True)
        assert [each.result().status_code for each in waiting] == [200] * 3
    assert len(refreshes) == 1


def test_a_token_that_is_about_to_expire_is_replaced(vertex, sim):
    tokens = iter([(200, JSON, b'{"access_token": "brief", "expires_in": 5}'), TOKEN])
    sim.respond("gemini-4-argon", Reply("Hello"))
    with answering(lambda _: next(tokens)) as (origin, _):
        gateway = vertex(origin)
        for _ in range(2):
            gateway.ask("chat", "vertex/gemini-4-argon")
    assert [seen.headers["authorization"] for seen in sim.seen()] == ["Bearer brief", "Bearer the-token"]


def test_a_refused_account_is_not_described_to_the_client(vertex):
    with answering(lambda _: (400, JSON, b'{"error": "invalid_grant: ACCOUNT"}')) as (origin, refreshes):
        response = vertex(origin).ask("chat", "vertex/gemini-4-argon")
    assert (response.status_code, response.json()["error"]["code"]) == (502, "provider_auth_failed")
    assert ("ACCOUNT" in response.text, len(refreshes)) == (False, 1)


def signature(request, secret, scope, names):
    """Signature Version 4, from AWS's description, over what arrived."""
    lines = [f"{name}:{request.headers[name]}" for name in names.split(";")]
    payload = hashlib.sha256(request.body).hexdigest()
    canonical = "\n".join(["POST", quote(request.path), "", *lines, "", names, payload])
    digest = hashlib.sha256(canonical.encode()).hexdigest()
    key = f"AWS4{secret}".encode()
    for part in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{request.headers['x-amz-date']}\n{scope}\n{digest}"]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


def test_bedrock_requests_are_signed_as_they_arrive(serve):
    models = ["us.amazon.nova-pro-v1:0", ARN]
    with answering(lambda _: (200, JSON, body(Reply("Hello"), "bedrock"))) as (origin, requests):
        keys = {
            "aws_access_key_id": "AKID",
            "aws_secret_access_key": "secret",
            "aws_session_token": "session",
        }
        gateway = serve(providers={"bedrock": {"base_url": origin, "region": "eu-west-1", **keys}})
        for model in models:
            assert "Hello" in gateway.ask("chat", f"bedrock/{model}", "Grüße").text
    for model, request in zip(models, requests, strict=True):
        assert request.path == f"/model/{quote(model, safe='')}/converse"
        given = request.headers["authorization"].removeprefix("AWS4-HMAC-SHA256 ")
        fields = dict(field.split("=") for field in given.split(", "))
        scope = f"{request.headers['x-amz-date'][:8]}/eu-west-1/bedrock/aws4_request"
        assert fields["Credential"] == f"AKID/{scope}"
        assert {"host", "x-amz-security-token"} <= set(fields["SignedHeaders"].split(";"))
        assert fields["Signature"] == signature(request, "secret", scope, fields["SignedHeaders"])


def test_every_preset_with_a_key_reaches_its_wire(serve, sim):
    names = [name for name in presets() if name not in ("vertex", "perplexity")]  # It has no /v1.
    gateway = serve(providers={name: {"base_url": sim.origin, "api_key": "the-key"} for name in names})
    sim.respond("some-model", Reply("Hello"))
    special = {
        "anthropic": ("/v1/messages", "x-api-key", "the-key"),
        "gemini": ("/v1/models/some-model:generateContent", "x-goog-api-key", "the-key"),
        "bedrock": ("/model/some-model/converse", "authorization", "Bearer the-key"),
        "openai": ("/v1/responses", "authorization", "Bearer the-key"),
        "azure": ("/openai/v1/responses", "api-key", "the-key"),
    }
    for name in names:
        assert "Hello" in gateway.ask("chat", f"{name}/some-model").text, name
        path, header, value = special.get(name, ("/v1/chat/completions", "authorization", "Bearer the-key"))
        assert (sim.seen()[-1].path, sim.seen()[-1].headers[header]) == (path, value), name


@pytest.mark.parametrize(
    "name, region, host",
    [
        ("vertex", None, "aiplatform.googleapis.com"),
        ("vertex", "eu", "aiplatform.eu.rep.googleapis.com"),
        ("vertex", "us-east5", "us-east5-aiplatform.googleapis.com"),
        ("bedrock", "eu-west-1", "bedrock-runtime.eu-west-1.amazonaws.com"),
    ],
)
def test_a_clouds_address_follows_its_region(tmp_path, name, region, host):
    provider = {"region": region, "api_key": "dummy", "project": "p" if name == "vertex" else None}
    setup = build({"providers": {name: provider}}, tmp_path, {})  # only read; nothing is started
    assert setup.endpoints[name].base_url == f"https://{host}"


def test_cloud_credentials_in_the_environment_switch_nothing_on(tmp_path):
    env = dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_PROFILE", "GOOGLE_APPLICATION_CREDENTIALS"], "dummy")
    assert list(build({}, tmp_path, {**env, "GROQ_API_KEY": "dummy"}).endpoints) == ["groq"]
