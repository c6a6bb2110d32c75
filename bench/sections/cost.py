"""CPU of the gateway's process."""

from asyncio import gather
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from statistics import median

from bench import loads
from bench.client import Read, alternate, connect, mid_stream, saturate, take_turns, until_idle
from bench.loads import OTHER_WIRES, Load, Via
from bench.peers import LITELLM, SWITCHYARD
from bench.processes import Server
from bench.replies import BenchError
from bench.report import Limit, Table
from bench.rig import FLOOR, TURNGATE, Rig
from bench.rounds import interleave, medians

_JSON, _STREAM, _AGENT, _DELTA = "Small JSON", "Small stream", "200 KB agent request", "Streamed delta"
COLUMNS = [_JSON, _STREAM, _AGENT, "200 KB, cold", _DELTA]
_LIMITS = {FLOOR: {_JSON: 1.2, _STREAM: 1.2, _DELTA: 1.2}, SWITCHYARD.name: {_AGENT: 0.8}}
_LOADS: list[Callable[[Via], Load]] = [
    partial(loads.small, stream=False),
    partial(loads.small, stream=True),
    loads.Agents,
    loads.ColdAgents,
]
_TURN, _TURNS = 0.15, 6  # A turn lasts this many seconds, and a round has this many for each server.
_PACED_DELTAS, _PACED_CLIENTS = 50, 4


async def _costs(rig: Rig, ways: dict[str, tuple[Server, Via]]) -> tuple[dict[str, list[float]], str]:
    """A row of COLUMNS for each way, and a caveat if there is one."""
    rows: dict[str, list[float]] = {name: [] for name in ways}
    for server, via in ways.values():  # Whatever it loads late is not a cost of its requests.
        await saturate(server, loads.small(via, False), 0)
    await gather(*(until_idle(server) for server, _ in ways.values()))
    for load in _LOADS:
        traffic = {server: load(via) for server, via in ways.values()}
        costs = await take_turns(traffic, _TURNS * rig.rounds, _TURN * rig.seconds)
        for row, cost in zip(rows.values(), costs, strict=True):
            row.append(cost)

    async def stream(name: str) -> list[Read]:
        server, via = ways[name]
        [request] = loads.paced(via, _PACED_DELTAS)
        return await mid_stream(server, request, _PACED_CLIENTS)

    merged = []
    for name, turns in (await interleave(_TURNS * rig.rounds, ways, stream)).items():
        counts = [read.deltas for reads in turns for read in reads[1:]]
        if not counts:
            raise BenchError(f"{name} never had all of its streams under way at once")
        rows[name].append(1000 * sum(reads[-1].cpu - reads[0].cpu for reads in turns if reads) / sum(counts))
        if len(counts) < 0.9 * sum(counts):
            merged.append(name)
    caveat = f" Some deltas arrived together, so the last figure may be low for: {', '.join(merged)}."
    return rows, caveat if merged else ""


def _ratios(row: list[float], base: list[float]) -> list[float]:
    return [value / other for value, other in zip(row, base, strict=True)]


async def cpu(rig: Rig) -> Table:
    rows, caveat = await _costs(rig, {name: (rig[name], Via()) for name in rig.names})
    targets = []
    for name, limits in _LIMITS.items():
        if name in rows:
            ratios = rows[f"{TURNGATE} / {name}"] = _ratios(rows[TURNGATE], rows[name])
            targets += [
                Limit(f"{column}, over {name}", ratios[COLUMNS.index(column)], limit)
                for column, limit in limits.items()
            ]
    if LITELLM.name in rows:
        rows[f"{LITELLM.name} / {TURNGATE}"] = _ratios(rows[LITELLM.name], rows[TURNGATE])
    note = (
        "Chat in and Anthropic out, on one worker with 8 clients. The small stream and the agent's reply are "
        "20 deltas in one write. Each agent request extends one of 8 sessions by a round, and a cold one "
        "shares nothing with any other. The last column is a delta in the middle of a stream that has them "
        "10 ms apart, and leaves out the work at the stream's end."
    )
    return Table("CPU for each request, in ms", COLUMNS, rows, note + caveat, targets)


async def paths(rig: Rig) -> Table:
    base = "Chat to anthropic"
    vias = {base: Via(), **{f"Chat to {wire}": Via(model=wire) for wire in OTHER_WIRES}}
    vias |= {"Responses to anthropic": Via("responses"), "Messages to anthropic": Via("messages")}
    with ExitStack() as stack:
        ways = {name: (stack.enter_context(rig.fresh(TURNGATE)), via) for name, via in vias.items()}
        rows, caveat = await _costs(rig, ways)
        stores = await _stores(ways[base][0])
    targets = []
    for name in list(rows)[1:]:
        worst, column = max(zip(_ratios(rows[name], rows[base]), COLUMNS, strict=True))
        targets.append(Limit(f"{name}, at its worst ({column})", worst, 2))
    stored = "are stored" if stores else "could NOT be read back, so they may not be stored"
    note = f"Turngate alone. Responses {stored}."
    return Table("CPU on the other wires and surfaces, in ms", COLUMNS, rows, note + caveat, targets)


async def _stores(server: Server) -> bool:
    [request] = loads.small(Via("responses"), False)
    async with connect(server) as session:
        async with session.post("/v1/responses", data=request.body) as created:
            response_id = (await created.json())["id"]
        async with session.get(f"/v1/responses/{response_id}") as fetched:
            return fetched.ok


async def messages(rig: Rig) -> Table:
    server = rig[TURNGATE]
    models = {"anthropic": loads.MODEL} | {wire: wire for wire in OTHER_WIRES}

    async def measure(wire: str) -> list[float]:
        pair = [loads.agent_request(Via(surface, models[wire])) for surface in ("chat", "messages")]
        chat, other = await alternate(server, pair, 1 + int(40 * rig.seconds))
        ratio = median(_ratios(other, chat))
        return [median(chat), median(other), ratio]

    rows = {f"To {wire}": row for wire, row in (await medians(rig.rounds, models, measure)).items()}
    # For another wire, Messages must write each call's input as text, which Chat gets ready made.
    targets = [
        Limit(f"Messages over Chat, {name.lower()}", ratio, 1 if name == "To anthropic" else 1.05)
        for name, (_, _, ratio) in rows.items()
    ]
    note = (
        "Turngate alone. One client sends the same conversation through each surface in turn, and the CPU is "
        "read around each request. The ratio is the median over those pairs."
    )
    columns = ["Chat, ms", "Messages, ms", "Ratio"]
    return Table("The 200 KB agent request through Messages", columns, rows, note, targets)


async def tool_turn(rig: Rig) -> Table:
    cases = {f"{name}, the client runs the tool": (name, loads.client_rounds()) for name in rig.names}
    cases[f"{TURNGATE} runs the tool"] = (TURNGATE, loads.server_rounds())

    async def measure(case: str) -> list[float]:
        name, load = cases[case]
        sample = await saturate(rig[name], load, rig.seconds * 0.7, clients=1)
        return [len(load), sample.cpu_ms, 1000 * median(timing.total for timing in sample.timings)]

    rows = await medians(rig.rounds, cases, measure)
    note = "Four streamed model calls, one client, and a tool that returns 1 KB at once."
    return Table("A turn with three tool rounds", ["Requests", "CPU, ms", "Whole turn, ms"], rows, note)


async def scaling(rig: Rig) -> Table:
    sizes = loads.scaled(1), loads.scaled(10)

    async def cost(load: Load) -> float:
        return (await saturate(rig[TURNGATE], load, rig.seconds * 0.3, clients=2)).cpu_ms

    async def measure(name: str) -> list[float]:
        return [await cost(size[name]) for size in sizes]

    rows = await medians(rig.rounds, sizes[0], measure)
    targets = [Limit(f"Ten times {name}", large / small, 11) for name, (small, large) in rows.items()]
    rows = {name: [small, large, large / small] for name, (small, large) in rows.items()}
    note = "Turngate's CPU for each request. Linear cost gives a ratio of at most 10."
    return Table("Ten times the size", ["1x, ms", "10x, ms", "Ratio"], rows, note, targets)
