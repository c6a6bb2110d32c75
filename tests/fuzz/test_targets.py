"""The fuzz targets keep working as the translators change. Nothing here needs atheris."""

from random import Random

import pytest

from fuzz.mutator import Mutator
from fuzz.targets import TARGETS
from translators.fit import tool_schemas
from translators.wires.sse import EventSplitter
from translators.wires.step import Step

pytestmark = pytest.mark.system


@pytest.fixture(autouse=True)
def without_recordings(monkeypatch):
    monkeypatch.delenv("TURNGATE_CORPUS", raising=False)


def fuzz(name, runs):
    target, random = TARGETS[name], Random(0)
    seeds = target.seeds()
    mutator = Mutator(seeds, lambda data: data[:-1])
    for _ in range(runs):
        target.run(mutator.mutate(random.choice(seeds), random))


@pytest.mark.parametrize("name", TARGETS)
def test_a_short_run_finds_nothing(name):
    fuzz(name, 200)


@pytest.mark.parametrize("name", TARGETS)
def test_a_fault_deep_in_the_translators_is_found(name, monkeypatch):
    def fault(*args):
        raise ZeroDivisionError

    monkeypatch.setattr(tool_schemas, "fit_schema", fault)
    monkeypatch.setattr(Step, "close", fault)
    with pytest.raises(ZeroDivisionError):
        fuzz(name, 10_000)  # It stops at the first fault.


def test_a_splitter_that_forgets_half_a_frame_is_found(monkeypatch):
    feed = EventSplitter.feed
    monkeypatch.setattr(EventSplitter, "feed", lambda self, chunk: feed(EventSplitter(), chunk))
    with pytest.raises(AssertionError, match="how the bytes were split"):
        fuzz("sse", 200)
