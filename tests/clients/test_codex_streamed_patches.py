"""Codex with several patches streaming at once."""

import pytest

from gateway.simulator import Call, Reply
from tests.clients.rig import KEY
from tests.clients.test_codex import codex  # noqa: F401
from tests.harness import MODELS, target

pytestmark = pytest.mark.clients


def add_file(name):
    return Call("apply_patch", {"input": f'*** Begin Patch\n*** Add File: {name}\n+"café"\n*** End Patch\n'})


@pytest.mark.parametrize("upstream", ["anthropic", "openai-responses"])
@pytest.mark.parametrize("wire", ["anthropic"])
def test_codex_applies_the_patches_of_a_finished_step_only(codex, serve, sim, upstream, tmp_path):  # noqa: F811
    alias = {"targets": [target(upstream)], "stream_arguments": True}
    gateway = serve(models={"gpt-5.5": alias}, keys={"me": {"secret": KEY}})
    sim.script(
        MODELS[upstream],
        Reply(add_file("a"), add_file("b"), stall=0.1, stall_after="ending"),
        Reply("Done."),
        Reply(add_file("c"), add_file("d"), stall=0.1, stall_after="ending", stop="length"),
        Reply("Never mind."),
    )

    codex("gpt-5.5", "Write two files", origin=gateway.origin)
    with pytest.raises(AssertionError):  # The fixture allows no reconnection.
        codex("gpt-5.5", "Write two more", origin=gateway.origin)

    written = {path.name: path.read_text() for path in (tmp_path / "work").iterdir() if path.is_file()}
    assert written == {"a": '"café"\n', "b": '"café"\n'}
    assert (len(sim.seen()[1].results), len(sim.seen()) >= 3) == (2, True)
