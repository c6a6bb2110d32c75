"""What the tests of running a gateway share."""

import asyncio
import json
import sqlite3
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import yaml

from gateway.simulator import Reply
from tests.harness import providers, until

# The simulator's usual 10 tokens in and 5 out then cost a dollar.
PRICES = {"paid*": {"input": 50_000, "output": 100_000}}
PAID = "openai-chat/paid"


def process_config(simulator, **more):
    """For a real process, with the tools that a `Trace` writes into its folder."""
    usual = {"providers": providers(simulator.origin), "retry": {"backoff": 0}, "prices": PRICES}
    return {**usual, "tools": {"mine": {"python": "mine.py"}}, **more}


def keys(**grants):
    """Each key's secret is its name."""
    return {name: {"secret": name, **given} for name, given in grants.items()}


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def code(response):
    return response.status_code, response.json().get("error") and response.json()["error"]["code"]


def write_config(folder, config):
    (folder / "turngate.yaml").write_text(yaml.safe_dump(config))
    return str(folder / "turngate.yaml")


class Held:
    """A script entry that answers once it is let go."""

    def __init__(self, reply=None):
        self.reply, self.waiting, self._go = reply or Reply("At last."), 0, threading.Event()

    async def __call__(self, seen):
        self.waiting += 1
        deadline = time.monotonic() + 60
        while not self._go.is_set() and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        return self.reply

    def release(self):
        self._go.set()


@contextmanager
def in_flight(sim, model, ask):
    """Gives the future of `ask()`, whose call of `model` is answered when the block ends."""
    held = Held()
    sim.script(model, held)
    with ThreadPoolExecutor() as pool:
        future = pool.submit(ask)
        future.release = held.release
        try:
            until(lambda: held.waiting or future.done())
            assert held.waiting, future.result().text
            yield future
        finally:
            held.release()


def skip_ahead(monkeypatch, module):
    """Returns a function that moves this module's monotonic clock on by some seconds."""
    skipped = []
    clock = types.SimpleNamespace(**{**vars(time), "monotonic": lambda: time.monotonic() + sum(skipped)})
    monkeypatch.setattr(f"{module}.time", clock)
    return skipped.append


def rows(folder, query, *args):
    """From a gateway's SQLite store, which may not be there yet."""
    try:
        with closing(sqlite3.connect(f"file:{folder / 'turngate.db'}?mode=ro", uri=True)) as store:
            return store.execute(query, args).fetchall()
    except sqlite3.OperationalError:
        return []


def record_of(folder, response):
    query = "SELECT record FROM turns WHERE id = ?"
    return json.loads(until(lambda: rows(folder, query, response.headers["x-request-id"]))[0][0])
