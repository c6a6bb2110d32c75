"""A hit says exactly what real providers' replies said the first time."""

from collections import Counter

import pytest

from gateway.simulator import Raw
from tests.corpus import spec
from tests.corpus.recordings import recordings
from tests.harness import MODELS, SURFACES, WIRES, target

pytestmark = pytest.mark.system
OF_ONE_TURN = {"id", "call_id", "created", "created_at", "completed_at", "usage", "attempts", "service_tier"}
OF_ONE_TURN |= {"encrypted_content"}


def said(value):
    if isinstance(value, dict):
        return {name: said(each) for name, each in value.items() if name not in OF_ONE_TURN}
    if isinstance(value, list):  # A hit has no price to be warned about.
        return [said(each) for each in value if "has no price" not in str(each)]
    return value


@pytest.mark.parametrize("wire", WIRES)
def test_a_hit_equals_its_miss(corpus, serve, sim, wire):
    gateway = serve(models={"smart": {"targets": target(wire), "cache": True}}, retry={"attempts": 1})
    results, validator = Counter(), spec.load(corpus)
    for number, recording in enumerate(recordings(corpus, wire)):
        sim.respond(MODELS[wire], Raw(recording.body, recording.status, recording.content_type))
        surface = SURFACES[number % len(SURFACES)]
        first, second = (gateway.ask(surface, "smart", recording.name) for _ in range(2))
        assert first.status_code != 500, recording.name
        results[result := second.headers["x-turngate-cache"]] += 1
        if result == "hit":
            assert said(second.json()) == said(first.json()), recording.name
            if surface != "messages":
                validator.check(gateway.ask(surface, "smart", recording.name, stream=True))
    assert results["hit"]
