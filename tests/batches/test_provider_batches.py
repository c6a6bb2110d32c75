"""Lines that go to a provider's own batch API. The SDKs take seconds to import, so most are `system`."""

import pytest

from gateway.simulator import Refuse
from gateway.store import batches as queries
from tests.batches.kit import answers, counts, ended, entries, errors, line, numbered, spent, start
from tests.guards.house import on
from tests.harness import MODELS, providers, target, until
from tests.providers.test_upstream_pool import proxy, tls  # noqa: F401
from tests.store import kit

OPENAI = f"openai/{MODELS['openai-responses']}"
SLOW = [target("anthropic"), target("gemini"), f"openai-by-chat/{MODELS['openai-chat']}"]
on_each = pytest.mark.parametrize(
    "model", [OPENAI, *(pytest.param(each, marks=pytest.mark.system) for each in SLOW)]
)


@pytest.fixture
def kind():
    """The tests of turns and restarts cover the same queries on PostgreSQL."""
    return "sqlite"


def name_of(model):
    return model.partition("/")[2]


@on_each
def test_lines_are_translated_and_billed_at_half_price(open_gateway, store, sim, model):
    _, client = open_gateway()
    sim.script(name_of(model), Refuse(400, "No."))
    for kind, wanted in (("chat", ["n1", "n2"]), ("responses", ["n0", "n1", "n2"])):
        batch = ended(client, start(client, numbered(3, model, kind), kind), 60)
        assert answers(client, batch) == {name: f"Re: {name}" for name in wanted}
        assert list(errors(client, batch)) == ([1] if kind == "chat" else [])
    assert [len(job.requests) for job in sim.batches.jobs] == [3, 3]
    assert len(sim.seen()) == 6
    assert spent(store, 6) == pytest.approx(3.0)
    assert [seen.refusal for seen in sim.batches.seen if seen.refusal] == []
    assert sim.batches.files == {}


@pytest.mark.system
@on_each
def test_cancelling_keeps_what_the_provider_has_done(open_gateway, store, sim, model):
    _, client = open_gateway()
    sim.batches.limit = 1
    batch = start(client, numbered(2, model))
    until(sim.seen, 60)
    client.batches.cancel(batch.id)
    batch = ended(client, batch)
    assert (batch.status, answers(client, batch)) == ("cancelled", {"n0": "Re: n0"})
    assert errors(client, batch) == {2: "batch_cancelled"}


@pytest.mark.system
@on_each
def test_a_job_is_submitted_again_only_if_it_never_arrived(open_gateway, sim, model):
    _, client = open_gateway()
    sim.batches.refusals += [429, 503]
    sim.batches.lost_replies = 1
    assert counts(ended(client, start(client, numbered(2, model)), 60)) == (2, 2, 0)
    assert (len(sim.batches.jobs), len(sim.seen())) == (1, 2)


@pytest.mark.system
@on_each
def test_only_the_providers_config_is_used(open_gateway, sim, model, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY", "GOOGLE_GENAI_API_VERSION"):
        monkeypatch.setenv(name, "ambient")
    for name in ("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
        monkeypatch.setenv(name, f"{sim.origin}/ambient")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "x-extra: ambient")
    _, client = open_gateway()
    assert counts(ended(client, start(client, numbered(1, model)), 60)) == (1, 1, 0)
    for seen in sim.batches.seen:
        sent = f"{seen.path} {seen.headers}"
        assert "provider-key" in sent and "ambient" not in sent


@pytest.mark.system
def test_embeddings_go_to_openais_batch(open_gateway, sim):
    _, client = open_gateway()
    lines = numbered(2, "openai/text-embedding-3-small", "embeddings")
    batch = ended(client, start(client, lines, "embeddings"))
    vectors = [
        each["response"]["body"]["data"][0]["embedding"] for each in entries(client, batch.output_file_id)
    ]
    assert vectors[0] != vectors[1]
    assert ([job.path for job in sim.batches.jobs], len(sim.seen())) == (["/v1/embeddings"], 2)


@pytest.mark.system
def test_a_refused_job_fails_its_lines_and_a_host_without_the_api_gets_turns(open_gateway, sim):
    _, client = open_gateway()
    sim.batches.refusals += [401, 404]
    assert errors(client, ended(client, start(client, numbered(1, OPENAI)))) == {1: "provider_auth_failed"}
    assert counts(ended(client, start(client, numbered(1, OPENAI)))) == (1, 1, 0)
    assert sim.batches.jobs == []


@pytest.mark.system
def test_lines_with_server_tools_or_guards_run_as_turns(open_gateway, store, sim):
    guard = on("input", "return text.replace('secret', '***')")
    (store.folder / "mask.py").write_text(f"import gateway\n{guard}")
    host = providers(sim.origin)["openai-responses"]
    _, client = open_gateway(
        providers={"openai": host, "off": host | {"preset": "openai", "batches": False}},
        guards={"mask": {"python": "mask.py"}},
        tools={"kit": {"python": kit.__file__}},
        models={
            "guarded": {"targets": [OPENAI], "guards": ["mask"]},
            "tooled": {"targets": [OPENAI], "tools": ["kit"]},
        },
    )
    models = {"secret": "guarded", "tools": "tooled", "off": f"off/{name_of(OPENAI)}", "plain": OPENAI}
    batch = ended(client, start(client, [line(*each) for each in models.items()]))
    assert counts(batch) == (4, 4, 0) and answers(client, batch)["secret"] == "Re: ***"
    assert [len(job.requests) for job in sim.batches.jobs] == [1]


@pytest.mark.system
def test_a_budget_is_held_while_the_provider_works(open_gateway, store, sim):
    """Each line reserves a little over $1, and then costs $0.60."""
    gateway, client = open_gateway({"daily_budget": 1.7})
    sim.batches.limit = 0
    batch = start(client, numbered(5, OPENAI, max_tokens=1000))
    until(lambda: sim.batches.jobs)
    assert "reserved the rest" in gateway.ask("chat", OPENAI).text
    sim.batches.limit = None
    assert errors(client, ended(client, batch)) == {4: "insufficient_quota", 5: "insufficient_quota"}
    assert [len(job.requests) for job in sim.batches.jobs] == [2, 1]


@pytest.mark.system
def test_the_operators_batch_price_is_used(open_gateway, store):
    _, client = open_gateway(prices={"*": {"input": 1000, "service_tiers": {"batch": {"input": 100}}}})
    ended(client, start(client, numbered(1, OPENAI)))
    assert spent(store, 1) == pytest.approx(0.1)


@pytest.mark.system
def test_a_job_that_the_provider_has_lost_is_charged_its_estimate(open_gateway, store, sim):
    _, client = open_gateway()
    sim.batches.limit = 0
    batch = start(client, numbered(1, OPENAI, max_tokens=1000))
    until(lambda: sim.batches.jobs)[0].deleted = True
    assert errors(client, ended(client, batch)) == {1: "batch_lost"}
    assert spent(store, 1) == pytest.approx(1, abs=0.1)


@pytest.mark.system
def test_a_line_is_billed_once_though_the_lease_is_lost_as_it_is_stored(
    open_gateway, store, sim, monkeypatch
):
    gateway, client = open_gateway()
    finish, calls = queries.finish, []

    def lose_the_second(connection, holder, *rest):
        calls.append(holder)
        return finish(connection, "another" if len(calls) == 2 else holder, *rest)

    monkeypatch.setattr(queries, "finish", lose_the_second)
    batch = start(client, numbered(3, OPENAI))
    until(lambda: len(calls) == 2 and not gateway.app.process.running)
    store.execute("UPDATE batches SET lease_until = 0")
    open_gateway()
    assert counts(ended(client, batch)) == (3, 3, 0)
    assert (len(sim.batches.jobs), spent(store, 3)) == (1, pytest.approx(1.8))


@pytest.mark.system
@pytest.mark.parametrize("model", [OPENAI, *SLOW[:2]])
def test_the_gateways_proxy_and_ca_are_used(open_gateway, sim, tls, proxy, model, monkeypatch):  # noqa: F811
    address, asked = proxy
    monkeypatch.setenv("HTTPS_PROXY", f"http://{address}")
    hosts = providers(f"https://127.0.0.1:{tls[0]}")
    _, client = open_gateway(providers=hosts | {"openai": hosts["openai-responses"]}, ca_bundle=tls[1])
    assert counts(ended(client, start(client, numbered(1, model)), 60)) == (1, 1, 0)
    assert sim.batches.jobs and asked
