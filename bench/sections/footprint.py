"""Memory and start-up, each on a process that has done nothing else."""

import asyncio
from contextlib import AbstractContextManager
from statistics import mean
from time import perf_counter

from prometheus_client.parser import text_string_to_metric_families

from bench import loads
from bench.client import connect, saturate, send, until_idle
from bench.loads import Via
from bench.processes import Server
from bench.replies import BenchError
from bench.report import Limit, Table
from bench.rig import FLOOR, TURNGATE, Rig
from bench.rounds import interleave

STREAMS = 2000
_STORED_KEYS = f"{TURNGATE}, with keys only in the store"
_STARTS = 6  # In each round, the floor and Turngate start this many times.
_SECONDS = 12  # A slow stream lasts this long, with one delta a second.


async def start(rig: Rig) -> Table:
    [request] = loads.small(Via(), False)

    def fresh(name: str) -> AbstractContextManager[Server]:
        return rig.with_stored_key() if name == _STORED_KEYS else rig.fresh(name)

    async def first_reply(server: Server) -> list[float]:
        async with connect(server) as session:
            await send(session, request)
        return [server.ready - server.started, perf_counter() - server.started]

    async def times(name: str) -> list[float]:
        with fresh(name) as server:
            return await first_reply(server)

    # A start is over before the machine's speed changes, so those that are compared take many short turns.
    starts = await interleave(_STARTS * rig.rounds, [FLOOR, TURNGATE, _STORED_KEYS], times)
    starts |= await interleave(rig.rounds, rig.names[2:], times)
    rows = {name: [*map(mean, zip(*found, strict=True))] for name, found in starts.items()}
    for name, row in rows.items():
        with fresh(name) as server:
            await first_reply(server)
            await until_idle(server)
            row.append(server.memory() / 1e6)
    ready, _, memory = rows[TURNGATE]
    targets = [
        Limit("Ready, over the floor", ready / rows[FLOOR][0], 1.5),
        Limit("The same with keys only in the store", rows[_STORED_KEYS][0] / rows[FLOOR][0], 1.5),
        Limit("Idle memory", memory, 100, " MB"),
    ]
    note = "Memory is resident, and is read once a request is stored and all that loads late has loaded."
    return Table("Start-up", ["Ready, s", "First reply, s", "Idle memory, MB"], rows, note, targets)


async def slow_streams(rig: Rig) -> Table:
    rows = {}
    for name in (FLOOR, TURNGATE):
        with rig.fresh(name) as server:
            warm_up = await saturate(server, loads.small(Via(), True), 0, warm=False)
            await until_idle(server)
            rows[name] = await _hold_open(server)
            if name == TURNGATE and (counted := await _turns(server) - len(warm_up.timings)) != STREAMS:
                raise BenchError(f"{STREAMS} streams ended, and the metrics count {counted:g}")
    most_open, _, each = rows[TURNGATE]
    targets = [
        Limit("Memory for each stream", each, 100, " KB"),
        Limit("Streams that were not open with all the others", STREAMS - most_open, 0, ""),
    ]
    note = "One worker, a delta a second on each. Every stream is checked for its whole text and one ending."
    columns = ["Open at once", "Ended once", "Memory for each, KB"]
    return Table(f"{STREAMS:,} slow streams", columns, rows, note, targets)


async def _hold_open(server: Server) -> list[float]:
    [request] = loads.paced(Via(), _SECONDS, gap_ms=1000)
    idle = peak = server.memory()
    now_open = most_open = 0

    def opened() -> None:
        nonlocal now_open, most_open
        now_open += 1
        most_open = max(most_open, now_open)

    async def stream(delay: float) -> None:
        nonlocal now_open
        await asyncio.sleep(delay)
        await send(session, request, opened)
        now_open -= 1

    async with connect(server) as session:
        streams = asyncio.gather(*(stream(2 * i / STREAMS) for i in range(STREAMS)))
        while not streams.done():  # The session's timeout bounds this loop.
            await asyncio.wait([streams], timeout=0.5)
            peak = max(peak, server.memory())
        return [most_open, len(await streams), (peak - idle) / most_open / 1000]


async def _turns(server: Server) -> float:
    async with connect(server) as session, session.get("/metrics") as response:
        families = text_string_to_metric_families(await response.text())
    samples = (sample for family in families for sample in family.samples)
    return sum(sample.value for sample in samples if sample.name == "turngate_turns_total")
