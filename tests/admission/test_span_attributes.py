"""A turn's span says whose it is, so that a tracing backend can group by that."""

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from gateway.simulator import Reply
from tests.harness import PATHS, question, until
from tests.operations.company import PAID, PRICES, keys


def test_a_span_carries_its_caller_tags_and_cost(serve, sim, monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: provider)
    gateway = serve(keys=keys(app={}), prices=PRICES)
    sim.script("paid", Reply("Hello."))
    headers = {"x-session-id": "run-1", "x-turngate-tags": "b,a"}
    gateway.post(PATHS["chat"], question("chat", PAID, user="ann"), "app", headers=headers)
    (span,) = until(lambda: [each for each in exporter.get_finished_spans() if not each.parent])
    told = {"turngate.key": "app", "user.id": "ann", "session.id": "run-1", "turngate.tags": ("a", "b")}
    assert dict(span.attributes).items() >= (told | {"turngate.cost_usd": 1.0}).items()
