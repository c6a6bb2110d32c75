"""Put a load on a server. Every loop ends at a count or a time, whichever comes first."""

import asyncio
import re
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from time import perf_counter

import aiohttp

from bench.loads import Load, Request
from bench.processes import Server
from bench.replies import BenchError, check
from bench.rig import KEY
from bench.rounds import interleave

_PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
_TOKEN = re.compile(rb'"(content|delta|text)": ?"[^"]')
_MAX_RATE = 20_000
_LATE_WORK = 0.6  # Turngate writes a turn's usage, record and log line within this many seconds.
_AFTER_REPLY = 0.003  # A server frees a request after its last write, within this many seconds.


@dataclass(frozen=True, slots=True)
class Timing:
    first_token: float
    total: float


@dataclass(frozen=True)
class Sample:
    timings: list[Timing]
    cpu: float
    elapsed: float
    cores: float  # The mean number of cores that the server kept busy.

    @property
    def cpu_ms(self) -> float:
        """Milliseconds of CPU for each pass through the load."""
        return 1000 * self.cpu / len(self.timings)

    @property
    def rate(self) -> float:
        return len(self.timings) / self.elapsed


@dataclass(frozen=True, slots=True, order=True)
class Read:
    """A read that held deltas, and the CPU that its server had used by then."""

    time: float
    cpu: float
    deltas: int


def connect(server: Server) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        server.origin,
        connector=aiohttp.TCPConnector(limit=0),
        headers={"authorization": f"Bearer {KEY}", "content-type": "application/json"},
        timeout=aiohttp.ClientTimeout(total=120),
    )


async def send(
    session: aiohttp.ClientSession,
    request: Request,
    on_token: Callable[[], None] | None = None,
    on_read: Callable[[bytes], None] | None = None,
) -> Timing:
    reads, first_token, start = [], 0.0, perf_counter()
    async with session.post(_PATHS[request.surface], data=request.body) as response:
        async for data in response.content.iter_any():
            reads.append(data)
            if on_read:
                on_read(data)
            if not first_token and _TOKEN.search(data):
                first_token = perf_counter() - start
                if on_token:
                    on_token()
    total = perf_counter() - start
    check(request, response.status, b"".join(reads))
    return Timing(first_token or total, total)


@contextmanager
def _blaming(server: Server) -> Iterator[None]:
    try:
        yield
    except (BenchError, aiohttp.ClientError, TimeoutError) as error:
        raise BenchError(f"{server.name}: {type(error).__name__}: {error}") from None


async def _press(
    session: aiohttp.ClientSession, load: Load, seconds: float, clients: int, stagger: bool = False
) -> list[Timing]:
    """Each client sends again as soon as it has its reply, and at least once. They can join one by one."""
    timings: list[Timing] = []
    deadline = perf_counter() + seconds

    async def client(delay: float) -> None:
        await asyncio.sleep(delay)
        for _ in range(1 + int(seconds * _MAX_RATE / clients)):
            steps = [await send(session, request) for request in load]
            timings.append(Timing(steps[0].first_token, sum(step.total for step in steps)))
            if perf_counter() >= deadline:
                return

    await asyncio.gather(*(client(seconds * i / clients if stagger else 0) for i in range(clients)))
    return timings


async def saturate(
    server: Server, load: Load, seconds: float, clients: int = 8, warm: bool = True, ramp: float = 0
) -> Sample:
    """Keep a server busy. In the warm-up, the clients join one by one over `ramp` seconds."""
    with _blaming(server):
        async with connect(server) as session:
            if warm:  # The warm-up opens connections, fills caches and triggers lazy imports.
                await _press(session, load, ramp, clients, stagger=True)
            cpu, start = server.cpu(), perf_counter()
            timings = await _press(session, load, seconds, clients)
            elapsed = perf_counter() - start
            cores = (server.cpu() - cpu) / elapsed
            await asyncio.sleep(_LATE_WORK)  # Work that a server leaves until after its reply counts too.
            return Sample(timings, server.cpu() - cpu, elapsed, cores)


async def take_turns(loads: dict[Server, Load], turns: int, seconds: float, clients: int = 8) -> list[float]:
    """Each server's milliseconds of CPU for a pass through its load, over many short turns at being busy.

    A shared machine's speed changes from one second to the next, and short turns spread that over all alike.
    What a server does between its turns counts too, so each must be a process of its own.
    """
    async with AsyncExitStack() as stack:
        sessions = {server: await stack.enter_async_context(connect(server)) for server in loads}

        async def turn(server: Server) -> int:
            with _blaming(server):
                return len(await _press(sessions[server], loads[server], seconds, clients))

        await interleave(1, loads, turn)  # This is the warm-up.
        await asyncio.sleep(_LATE_WORK)
        before = {server: server.cpu() for server in loads}
        passes = await interleave(turns, loads, turn)
        await asyncio.sleep(_LATE_WORK)
        return [1000 * (server.cpu() - before[server]) / sum(passes[server]) for server in loads]


async def alternate(server: Server, requests: list[Request], times: int) -> list[list[float]]:
    """The milliseconds of CPU that each request took, each time.

    Neighbours in time meet the same noise, so this shows smaller differences than `saturate` does. It leaves
    out the work that a server does later, in batches.
    """
    costs: list[list[float]] = [[] for _ in requests]
    cases = list(zip(requests, costs, strict=True))
    async with connect(server) as session:
        for request in requests:
            await send(session, request)
        for number in range(times):
            for request, found in reversed(cases) if number % 2 else cases:
                before = server.own_cpu()
                await send(session, request)
                await asyncio.sleep(_AFTER_REPLY)
                found.append(1000 * (server.own_cpu() - before))
    return costs


async def mid_stream(server: Server, request: Request, clients: int) -> list[Read]:
    """The reads of several streams, while all were between their second delta and their last but one."""
    streams: list[list[Read]] = [[] for _ in range(clients)]

    def note(reads: list[Read], data: bytes) -> None:
        if deltas := len(_TOKEN.findall(data)):
            reads.append(Read(perf_counter(), server.own_cpu(), deltas))

    with _blaming(server):
        async with connect(server) as session:
            await asyncio.gather(*(send(session, request, on_read=partial(note, each)) for each in streams))
    start = max(each[:2][-1].time for each in streams)
    end = min(each[-2:][0].time for each in streams)
    return sorted(read for each in streams for read in each if start <= read.time <= end)


async def until_idle(server: Server) -> None:
    """Wait out whatever a server loads in the background once it has started."""
    for _ in range(30):
        before = server.cpu()
        await asyncio.sleep(1)
        if server.cpu() - before < 0.03:
            return
    raise BenchError(f"{server.name} is still busy, 30 s after its last request")


async def at_rate(server: Server, request: Request, rate: int, seconds: float) -> list[Timing]:
    """Requests leave on schedule whether or not earlier ones are answered, so a stall shows in full."""

    async def arrive(delay: float) -> Timing:
        await asyncio.sleep(delay)
        return await send(session, request)

    async with connect(server) as session:
        await send(session, request)
        return await asyncio.gather(*(arrive((i + 1) / rate) for i in range(max(2, int(rate * seconds)))))
