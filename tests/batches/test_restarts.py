"""A batch outlives the process that began it, and takes little of its memory."""

import json
from collections import Counter
from pathlib import Path

import pytest

from gateway.simulator import Reply, Simulator
from tests.batches.kit import FAST, answers, counts, echo, ended, entries, line, numbered, spent, start
from tests.harness import MODELS, as_process, providers, target, until
from tests.store.stores import KEY

pytestmark = pytest.mark.system
MODEL, NAME = target("openai-chat"), MODELS["openai-chat"]
AT_ONCE = 32


def spawn(store, **sections):
    config = store.config(batches=FAST | {"concurrency": AT_ONCE}, telemetry={"log_turns": False}, **sections)
    gateway = store.enter_context(as_process(config, store.folder))
    return gateway, store.enter_context(gateway.client(KEY))


@pytest.fixture
def asked(store):
    """How often each text has reached the model, and the providers through which it is reached."""
    sim, texts = Simulator(record=False, strict=False), Counter()
    sim.respond(NAME, lambda seen: texts.update(seen.user_texts) or echo(seen))
    return texts, providers(store.enter_context(sim.running()))


@pytest.mark.parametrize(("kind", "total"), [("sqlite", 10_000), ("postgres", 600)])
def test_every_line_is_answered_once_though_the_worker_is_killed(store, asked, total):
    texts, hosts = asked
    first, client = spawn(store, providers=hosts)
    batch = start(client, numbered(total, MODEL))
    until(lambda: len(texts) >= total // 2, 120)
    first.process.kill()
    first.process.wait()
    finished = {row.custom_id.decode() for row in store.rows("batch_lines") if row.state == "completed"}
    assert total // 2 - AT_ONCE <= len(finished) < total
    store.execute("UPDATE batches SET lease_until = 0")  # This spares the wait for the lease to lapse.
    _, client = spawn(store, providers=hosts)
    until(lambda: len(texts) == total, 120)
    batch = ended(client, batch, 60)
    assert (batch.status, counts(batch)) == ("completed", (total, total, 0))
    assert len(entries(client, batch.output_file_id)) == total
    assert answers(client, batch) == {f"n{n}": f"Re: n{n}" for n in range(total)}
    repeated = {text for text, times in texts.items() if times > 1}
    assert len(repeated) <= AT_ONCE and not repeated & finished


def test_a_restart_repeats_nothing(store, asked):
    texts, hosts = asked
    first, client = spawn(store, providers=hosts)
    batch = start(client, numbered(1000, MODEL))
    until(lambda: len(texts) >= 50)
    first.process.terminate()
    first.process.wait()
    assert len(texts) < 1000
    _, client = spawn(store, providers=hosts)
    assert counts(ended(client, batch, 25)) == (1000, 1000, 0)
    assert set(texts.values()) == {1}
    spent(store, 1000)


def test_a_providers_batch_is_collected_by_another_process(store, sim):
    sim.respond(NAME, echo)
    hosts = {"openai": providers(sim.origin)["openai-responses"]}
    sim.batches.limit = 0
    first, client = spawn(store, providers=hosts)
    batch = start(client, numbered(3, f"openai/{NAME}"))
    until(lambda: sim.batches.jobs, 60)
    first.process.kill()
    first.process.wait()
    store.execute("UPDATE batches SET lease_until = 0")
    sim.batches.limit = None
    _, client = spawn(store, providers=hosts)
    assert counts(ended(client, batch, 60)) == (3, 3, 0)
    assert len(sim.batches.jobs) == 1
    spent(store, 3)


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="it reads the peak of memory from /proc")
@pytest.mark.parametrize("kind", ["sqlite"])
def test_a_large_file_is_never_held_in_memory(store):
    sim = Simulator(record=False, strict=False)
    sim.respond(NAME, Reply("Read."))
    gateway, client = spawn(store, providers=providers(store.enter_context(sim.running())))

    def peak():
        status = Path(f"/proc/{gateway.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024

    ended(client, start(client, numbered(1, MODEL)))
    before, messages = peak(), [{"role": "user", "content": "word " * 20_000}]
    data = "\n".join(json.dumps(line(f"n{n}", MODEL, messages=messages)) for n in range(1000)).encode()
    assert counts(ended(client, start(client, data), 120)) == (1000, 1000, 0)
    assert peak() - before < len(data) / 2
