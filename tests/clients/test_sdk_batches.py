"""The OpenAI SDK's batches, against a real gateway process that uses the vendors' SDKs in its turn."""

import pytest

from tests.batches.kit import FAST, answers, echo, ended, line, start
from tests.harness import MODELS, WIRES, as_process, providers, target

pytestmark = pytest.mark.clients


def test_one_batch_reaches_every_wire(sim, tmp_path):
    for model in MODELS.values():
        sim.respond(model, echo)
    config = {"providers": providers(sim.origin), "batches": FAST}
    with as_process(config, tmp_path) as gateway, gateway.client() as client:
        batch = ended(client, start(client, [line(wire, target(wire)) for wire in WIRES]), 60)
        assert answers(client, batch) == {wire: f"Re: {wire}" for wire in WIRES}
        assert [each.id for each in client.batches.list()] == [batch.id]
        assert sorted(job.wire for job in sim.batches.jobs) == ["anthropic", "gemini"]
        sim.batches.limit = 0
        waiting = start(client, [line("late", target("anthropic"))])
        client.batches.cancel(waiting.id)
        assert ended(client, waiting).status == "cancelled"
