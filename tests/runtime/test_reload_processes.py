"""Reloads of real processes: signals, several workers, crashes and load."""

import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import pytest

from gateway.simulator import Reply
from tests.api.rig import MINE
from tests.harness import ROOT, as_process, clean_env, free_port, sse, until
from tests.operations.company import code, in_flight, rows, write_config
from tests.runtime.reloading import COUNTER, config, is_running, reload, state, workers
from tests.services import private_postgres, private_redis

pytestmark = [pytest.mark.system, pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")]
TOOLS = {"mine": {"python": "counter.py"}}
RELOADED = "the config was reloaded"


@pytest.fixture(autouse=True)
def _folder(sim, tmp_path):
    (tmp_path / "counter.py").write_text(COUNTER.format(edition="old"))
    for model in ("one", "two"):
        sim.respond(model, Reply("Some words in a stream.", chunk=3, delay=0.03))


def served_by(gateway, pid):
    """The model behind the alias in this worker. The others are paused, so that they accept nothing."""
    others = [other for other in workers(gateway) if other != pid]
    try:
        for other in others:
            os.kill(other, signal.SIGSTOP)
        until(lambda: all(state(other) == "T" for other in others))
        body = {"model": "smart", "input": "Hi", "tools": MINE, "store": False}
        reply = gateway.post("/v1/responses", body, "boss", headers={"connection": "close"})
        return reply.json()["turn"]["model"]
    finally:
        for other in others:
            os.kill(other, signal.SIGCONT)


def finish_reloads(gateway, folder):
    """A paused worker would hold up a reload that is under way. A failing one waits in line behind it."""
    write_config(folder, {"max_turns": 0})
    assert reload(gateway).is_error


@contextmanager
def two_workers(settings, folder):
    with as_process(settings, folder, "--workers", "2") as gateway:
        gateway.http.headers["connection"] = "close"
        gateway.http.get("/healthz")  # This closes the connection that was kept alive.
        until(lambda: reload(gateway).json()["workers"] == 2)
        yield gateway


def test_sighup_reloads_one_worker_and_cuts_no_turn(sim, tmp_path):
    with as_process(config(sim), tmp_path) as gateway:
        ask = partial(gateway.ask, "chat", "smart", key="boss")
        with in_flight(sim, "one", ask) as running:
            write_config(tmp_path, config(sim, "two"))
            gateway.process.send_signal(signal.SIGHUP)
            until(lambda: RELOADED in gateway.log.read_text())
        assert [each.json()["turn"]["model"] for each in (running.result(), ask())] == ["one", "two"]


@pytest.mark.parametrize("count", ["1", "2"])
def test_sighup_to_the_whole_group_during_start_up_kills_nothing_and_is_not_lost(sim, tmp_path, count):
    """Each process signals its group as it imports the file, which is after the config has been read."""
    with (tmp_path / "counter.py").open("a") as file:
        file.write("import os, signal\nopen('imports', 'a').write('x')\nos.killpg(0, signal.SIGHUP)")
    write_config(tmp_path, config(sim, tools=TOOLS))
    command = [sys.executable, "-m", "gateway", "serve", "--port", str(free_port()), "--workers", count]
    env, log = clean_env(HOME=str(tmp_path), PYTHONPATH=str(ROOT)), tmp_path / "log"
    with log.open("wb") as output:
        process = subprocess.Popen(command, cwd=tmp_path, env=env, stderr=output, start_new_session=True)
    try:
        until(lambda: f"{RELOADED} in {count} worker" in log.read_text(), 30)
        assert process.poll() is None
        assert len((tmp_path / "imports").read_text()) == {"1": 1, "2": 3}[count]
    finally:
        process.terminate()
        process.wait(30)


def test_all_workers_serve_one_version_whatever_is_on_disk(sim, tmp_path):
    with two_workers(config(sim, tools=TOOLS), tmp_path) as gateway:
        pids, file = workers(gateway), tmp_path / "counter.py"
        before = gateway.metric("turngate_reloads_total", result="ok")
        write_config(tmp_path, config(sim, "two", tools=TOOLS))
        gateway.process.send_signal(signal.SIGHUP)
        until(lambda: gateway.metric("turngate_reloads_total", result="ok") == before + 1)
        finish_reloads(gateway, tmp_path)
        assert rows(tmp_path, "SELECT 1 FROM audit WHERE CAST(record AS TEXT) LIKE '%signal%'")
        assert [served_by(gateway, pid) for pid in pids] == ["two", "two"]

        write_config(tmp_path, config(sim, "one", tools=TOOLS))
        file.write_text("import os\nos.mkdir('only-once')\n" + COUNTER.format(edition="new"))
        assert (
            "FileExistsError" in reload(gateway).text
        )  # The first worker loaded it, and the second did not.
        assert [served_by(gateway, pid) for pid in pids] == ["two", "two"]
        assert gateway.metric("turngate_last_reload_failed") == 1

        (tmp_path / "turngate.yaml").write_text("models: [")
        os.kill(pids[0], signal.SIGKILL)
        [fresh] = until(lambda: set(workers(gateway)) - set(pids), seconds=60)
        assert served_by(gateway, fresh) == "two"
        assert code(reload(gateway)) == (422, "reload_failed")

        file.write_text(COUNTER.format(edition="new"))
        write_config(tmp_path, config(sim, "one", tools=TOOLS))
        assert reload(gateway).json()["workers"] == 2
        assert [served_by(gateway, pid) for pid in (fresh, pids[1])] == ["one", "one"]


def test_a_file_that_ends_the_interpreter_costs_one_worker_and_fails_the_reload(sim, tmp_path):
    with two_workers(config(sim, tools=TOOLS), tmp_path) as gateway:
        pids = workers(gateway)
        (tmp_path / "counter.py").write_text("import os\nos._exit(1)")
        gateway.process.send_signal(signal.SIGHUP)
        [fresh] = until(lambda: set(workers(gateway)) - set(pids), seconds=60)
        finish_reloads(gateway, tmp_path)
        assert served_by(gateway, fresh) == "one" and sum(map(is_running, pids)) == 1
        assert "a worker stopped" in gateway.log.read_text()


def test_a_worker_that_restarts_while_the_store_is_down_does_not_open_the_gateway(sim, tmp_path):
    with two_workers(config(sim), tmp_path) as gateway:
        create = [sys.executable, "-m", "gateway", "keys", "create", "stored"]
        subprocess.run(
            create, cwd=tmp_path, env=clean_env(PYTHONPATH=str(ROOT)), check=True, capture_output=True
        )
        write_config(tmp_path, config(sim, keys={}))
        assert reload(gateway).is_success
        pids = workers(gateway)
        for file in tmp_path.glob("turngate.db*"):
            file.unlink()
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        until(lambda: not any(map(is_running, pids)))
        assert gateway.ask("chat", "smart").status_code == 401


def test_workers_finish_their_turns_and_free_the_port_when_the_supervisor_is_killed(sim, tmp_path):
    with two_workers(config(sim), tmp_path) as gateway:
        pids = workers(gateway)
        with in_flight(sim, "one", partial(gateway.ask, "chat", "smart", key="boss")) as running:
            gateway.process.kill()
            until(lambda: sum(map(is_running, pids)) == 1)
        assert running.result().is_success
        until(lambda: not any(map(is_running, pids)))
        socket.create_server(("127.0.0.1", gateway.http.base_url.port)).close()


def megabytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def reload_under_load(sim, folder, gateways, pids, **settings):
    """Each reload changes an alias, a provider's key and a Python file that holds a megabyte."""
    stop = threading.Event()

    def stream(gateway):
        models = []
        while not stop.is_set():
            ending = sse(gateway.ask("responses", "smart", key="boss", stream=True, tools=MINE).text)
            [completed] = [event for event in ending if "response.completed" in str(event)[:60]]
            models.append(completed["response"]["turn"]["model"])
        return models

    def reloads(numbers):
        for number in numbers:
            new = config(sim, ("one", "two")[number % 2], tools=TOOLS, **settings)
            new["providers"]["openai-chat"]["api_key"] = f"key-{number}"
            write_config(folder, new)
            (folder / "counter.py").write_text(COUNTER.format(edition=number) + "held = b'x' * (1 << 20)")
            assert sum(reply.json()["workers"] for reply in pool.map(reload, gateways)) == len(pids)

    def growth():
        return max(megabytes(pid) - before for pid, before in warm.items())

    with ThreadPoolExecutor(10) as pool:
        streams = [pool.submit(stream, gateways[index % len(gateways)]) for index in range(8)]
        try:
            until(lambda: len(sim.seen()) > 40)  # By then each worker has imported what it loads lazily.
            reloads(range(2))
            warm = {pid: megabytes(pid) for pid in pids}
            reloads(range(2, 102))
        finally:
            stop.set()
    models = [model for each in streams for model in each.result()]
    assert set(models) == {"one", "two"}
    until(lambda: growth() < 5)


def test_a_hundred_reloads_under_load_with_several_workers_on_sqlite(sim, tmp_path):
    with two_workers(config(sim, tools=TOOLS), tmp_path) as gateway:
        reload_under_load(sim, tmp_path, [gateway], workers(gateway))


def test_a_hundred_reloads_under_load_with_two_replicas_on_postgres_and_redis(sim, tmp_path):
    if not os.environ.get("TURNGATE_TEST_POSTGRES"):
        pytest.skip("TURNGATE_TEST_POSTGRES is unset")
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        store, redis = map(stack.enter_context, (private_postgres(), private_redis()))
        shared = {"store": store.url, "redis": redis.url}
        write_config(tmp_path, config(sim, tools=TOOLS, **shared))
        replicas = [*pool.map(stack.enter_context, [as_process(None, tmp_path) for _ in range(2)])]
        reload_under_load(sim, tmp_path, replicas, [each.process.pid for each in replicas], **shared)
