"""What stored state costs at ten times its usual size."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import aiohttp
import orjson

from bench.client import connect, saturate
from bench.cue import Cue
from bench.loads import MODEL, Json, Request
from bench.processes import CACHE
from bench.replies import BenchError
from bench.report import Limit, Table
from bench.rig import TURNGATE, Rig
from gateway.config.load import build
from gateway.store import cleanup, ledger, tables
from gateway.store.database import Database
from gateway.store.rows import Account
from gateway.store.sql import insert_many

TURNS, ROWS = 50, 100_000
_CUE = Cue()
_DAY = 86400
# This runs a session of so many turns, and returns the request for the next.
Session = Callable[[aiohttp.ClientSession, int], Awaitable[Json]]


async def growth(rig: Rig) -> Table:
    sessions = {"References": _references, "Stored chain": _chain, "Conversation": _conversation}
    rows = {
        name: [await _turn(rig, run, size) for size in (TURNS, 10 * TURNS)] for name, run in sessions.items()
    }
    checks, sweeps = zip(*[await asyncio.to_thread(_ledger, size) for size in (ROWS, 10 * ROWS)], strict=True)
    rows |= {"Ledger rows, a budget check": list(checks), "Ledger rows, a batch of a sweep": list(sweeps)}
    limits = [
        Limit(name, large / small, 11 if name in sessions else 3) for name, (small, large) in rows.items()
    ]
    return Table(
        "Ten times the stored state",
        ["1x, ms", "10x, ms", "Ratio"],
        {name: [small, large, large / small] for name, (small, large) in rows.items()},
        f"Turngate's CPU on SQLite, for a turn after {TURNS} others, and with {ROWS:,} rows each of "
        "spending and of records. Linear cost gives a ratio of at most 10, and the ledger's should not grow.",
        limits,
    )


async def _turn(rig: Rig, run: Session, turns: int) -> float:
    async with connect(rig[TURNGATE]) as session:
        request = Request("responses", orjson.dumps(await run(session, turns)), False, _CUE.answer)
    samples = [
        await saturate(rig[TURNGATE], (request,), rig.seconds * 0.1, clients=1) for _ in range(rig.rounds)
    ]
    return median(sample.cpu_ms for sample in samples)


def _question(number: int) -> Json:
    return {
        "role": "user",
        "content": f"{_CUE} Question {number}. " + "Say more about the reset button. " * 10,
    }


async def _post(session: aiohttp.ClientSession, path: str, body: Json) -> Json:
    async with session.post(path, data=orjson.dumps(body)) as response:
        if response.status != 200:
            raise BenchError(f"{path} failed: {await response.text()}")
        reply: Json = await response.json()
        return reply


async def _references(session: aiohttp.ClientSession, turns: int) -> Json:
    body: Json = {"model": MODEL, "input": [_question(0)]}
    for number in range(1, turns + 1):
        output = (await _post(session, "/v1/responses", body))["output"]
        body["input"] += [
            *({"type": "item_reference", "id": item["id"]} for item in output),
            _question(number),
        ]
    return body


async def _chain(session: aiohttp.ClientSession, turns: int) -> Json:
    body: Json = {"model": MODEL, "input": [_question(0)]}
    for number in range(1, turns + 1):
        previous = (await _post(session, "/v1/responses", body))["id"]
        body |= {"input": [_question(number)], "previous_response_id": previous}
    return body


async def _conversation(session: aiohttp.ClientSession, turns: int) -> Json:
    """The next request continues the last response, so that measuring it leaves the conversation as it is."""
    body, last = {"model": MODEL, "conversation": (await _post(session, "/v1/conversations", {}))["id"]}, None
    for number in range(turns):
        last = (await _post(session, "/v1/responses", body | {"input": [_question(number)]}))["id"]
    return {"model": MODEL, "input": [_question(turns)], "previous_response_id": last}


def _ledger(rows: int) -> tuple[float, float]:
    """Milliseconds for a budget check, and for one transaction of a sweep that has much to do."""
    today = int(time.time()) // _DAY * _DAY
    with (
        TemporaryDirectory(dir=CACHE) as name,
        closing(Database(build({}, Path(name), {}).config)) as database,
    ):
        for user in range(rows // 1000):
            spend = {"kind": "key", "name": "bench", "end_user": f"{user:06}", "cost": 0.01}
            days = [spend | {"day": today - days * _DAY} for days in range(1000)]
            database.run(True, insert_many, tables.spend, days)
            turn = {
                "owner": "bench",
                "end_user": "",
                "outcome": "completed",
                "record": b"{}",
                "created_at": user,
            }
            ids = [f"{user:06}{number:03}" for number in range(1000)]
            records = [turn | {"id": id, "reply_id": id, "expires_at": user % 2 or None} for id in ids]
            database.run(True, insert_many, tables.turns, records)
        periods = [(Account("key", "bench", "000000"), today - 30 * _DAY)]
        check = _cpu_ms(lambda: database.run(False, ledger.spent, periods))
        return check, _cpu_ms(lambda: database.run(True, cleanup.sweep))


def _cpu_ms(work: Callable[[], object]) -> float:
    def once() -> float:
        start = time.thread_time()
        work()
        return 1000 * (time.thread_time() - start)

    return median(once() for _ in range(21))
