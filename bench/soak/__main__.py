"""Run the soak. It exits with 1 if any check fails."""

import argparse
import asyncio
import logging
import statistics
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import orjson
import uvloop
from prometheus_client.parser import text_string_to_metric_families

from bench.client import until_idle
from bench.processes import Server
from bench.rig import start_turngate
from bench.soak.clients import KEY, KINDS, WIRES, Clients, Tally
from bench.soak.provider import Model
from bench.soak.upsets import Upsets
from gateway.simulator import Simulator

Check = tuple[str, object, object]  # A check's name, the value found and the value expected.
_JUDGE_MEMORY_FROM = 120  # A run of fewer seconds than this is all warm-up.
_MAX_GROWTH_MB = 5
_UPSET_EVERY = 20
_REPORT_EVERY = 15


def main() -> None:
    parser = argparse.ArgumentParser(prog="make soak ARGS=")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--seconds", type=float, default=600)
    length.add_argument("--turns", type=int, help="run until this many turns have ended")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    logging.getLogger("asyncio").setLevel(logging.ERROR)  # It warns of each write after a hang-up.
    simulator, model = Simulator(record=False, stores=False), Model(args.seed)
    simulator.respond("soak", model)
    with TemporaryDirectory() as name, simulator.running() as origin:
        folder = Path(name)
        with start_turngate(_config(origin, args.clients * 2), folder) as server:
            checks = uvloop.run(_soak(server, model, folder, args))
        runs = Counter((folder / "runs.txt").read_text().split())
        log = next(folder.glob("*.log")).read_text()
    print(f"{model.requests} provider requests, {model.faults} with a fault; {runs.total()} tool runs")
    checks.append(("tools that ran twice", [order for order, count in runs.items() if count > 1], []))
    checks.append(("tracebacks in the log", log.count("Traceback"), 0))
    for what, found, wanted in checks:
        print(f"ok    {what}: {found}" if found == wanted else f"FAIL  {what}: {found}, not {wanted}")
    if "Traceback" in log:
        print(log[log.index("Traceback") :][:3000])
    sys.exit(any(found != wanted for _, found, wanted in checks))


def _config(origin: str, slots: int) -> dict[str, object]:
    def alias(wire: str, **turn: None) -> dict[str, object]:
        return {"targets": [f"{wire}/soak"], "tools": ["shop"], "turn": turn}

    models = {f"{kind}-{wire}": alias(wire) for kind in ("stays", "leaves") for wire in WIRES}
    # No timeout ends these, so the gateway has to notice what their clients do.
    models |= {f"doomed-{wire}": alias(wire, idle_timeout=None, request_timeout=None) for wire in WIRES}
    return {
        "providers": {wire: {"wire": wire, "base_url": origin, "api_key": "unused"} for wire in WIRES},
        "models": models | {"aside": alias(WIRES[0])},
        "tools": {"shop": {"python": str(Path(__file__).with_name("tools.py"))}},
        "turn": {"idle_timeout": 1, "request_timeout": 5, "heartbeat": 0.3, "send_timeout": 1},
        "retry": {"backoff": 0.01},
        "keys": {"soak": {"secret": KEY, "concurrent_turns": slots}},
        "max_turns": slots,
        "store": "sqlite:///store.db",
    }


def _session(force_close: bool) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, force_close=force_close),
        headers={"authorization": f"Bearer {KEY}", "content-type": "application/json"},
        timeout=aiohttp.ClientTimeout(120),
    )


async def _soak(server: Server, model: Model, folder: Path, args: argparse.Namespace) -> list[Check]:
    async with _session(force_close=True) as aside, _session(force_close=False) as session:
        # The traffic's connections are kept alive, so the census is taken through others.
        clients, inspector = Clients(server.origin, session, model), Clients(server.origin, aside, model)
        await until_idle(server)
        before = await _at_rest(inspector)
        started = time.monotonic()

        def is_over() -> bool:
            elapsed = time.monotonic() - started
            return bool(clients.tally.turns >= args.turns if args.turns else elapsed >= args.seconds)

        async def reloads() -> int:
            return sum(_sums(await inspector.metrics(), "turngate_reloads_total", "", "result").values())

        work = asyncio.gather(
            *(clients.work(str(i), args.seed * 1000 + i, is_over) for i in range(args.clients))
        )
        upsets = Upsets(server.pid, folder, reloads)
        memory, *_ = await asyncio.gather(
            _watch(server, clients.tally, work), upsets.run(work, _UPSET_EVERY), work
        )
        seconds = time.monotonic() - started
        await session.close()
        for _ in range(50):  # The turns of the last clients that left may still be ending.
            if (after := await _at_rest(inspector)) == before:
                break
            await asyncio.sleep(0.2)
        held = await asyncio.gather(*(inspector.ask("hold 1") for _ in range(args.clients * 2)))
        metrics = await inspector.metrics()

    tally = clients.tally
    fifths = [statistics.median(memory[len(memory) * i // 5 :][: len(memory) // 5 + 1]) for i in range(5)]
    print(f"{tally.turns} turns in {seconds:.0f} s")
    print(f"{tally.outcomes.total()} clients stayed; {dict(tally.misbehaved)}")
    print(f"visits: {dict(tally.visits)}; upsets: {dict(upsets.done)}")
    print(f"memory in each fifth of the run: {', '.join(f'{each:.1f}' for each in fifths)} MB")
    flat = [(f"memory grew by under {_MAX_GROWTH_MB} MB", fifths[4] - fifths[1] < _MAX_GROWTH_MB, True)]
    outcomes = {
        kind: _sums(metrics, "turngate_turns_total", kind, "outcome")
        for kind in ("stays", "leaves", "doomed")
    }
    reloaded = _sums(metrics, "turngate_reloads_total", "", "result")
    doomed = tally.misbehaved["stopped reading"] + tally.misbehaved["gave up"]
    return [
        ("replies without exactly one true ending", tally.wrong[:3], []),
        ("kinds of visit that were left out", [*KINDS.keys() - tally.visits.keys()], []),
        ("most turns completed", tally.outcomes["completed"] > tally.outcomes.total() / 2, True),
        ("outcomes in metrics", outcomes["stays"], dict(tally.outcomes)),
        ("tokens in metrics", _sums(metrics, "turngate_tokens_total", "stays", "kind"), dict(tally.tokens)),
        ("turns whose clients left", sum(outcomes["leaves"].values()), tally.misbehaved["left"]),
        ("turns whose clients gave up or stopped reading", outcomes["doomed"], {"cancelled": doomed}),
        (
            "reloads",
            {result: count for result, count in reloaded.items() if count},
            {"ok": upsets.done["reloads"]},
        ),
        ("turns in flight", _sums(metrics, "turngate_turns_in_flight", "", ""), {"": 0}),
        ("slots that are free", sum(status == 200 for status, _ in held), len(held)),
        ("the first census was answered", bool(before), True),
        ("left over", after, before),
        *(flat if seconds >= _JUDGE_MEMORY_FROM else ()),
    ]


async def _watch(server: Server, tally: Tally, work: asyncio.Future[list[None]]) -> list[float]:
    """Print progress until the work is done. Returns the gateway's megabytes, twice a second."""
    memory: list[float] = []
    started = reported = time.monotonic()
    while not work.done():
        await asyncio.wait([work], timeout=0.5)
        memory.append(server.memory() / 1e6)
        if (now := time.monotonic()) - reported >= _REPORT_EVERY:
            reported, seconds, turns = now, now - started, tally.turns
            theirs, ours = (1000 * cpu / max(turns, 1) for cpu in (server.cpu(), time.process_time()))
            print(
                f"{seconds:5.0f} s: {turns} turns, {turns / seconds:.0f} a second, {len(tally.wrong)} wrong; "
                f"{memory[-1]:.0f} MB; CPU for a turn: gateway {theirs:.1f} ms, soak {ours:.1f} ms",
                flush=True,
            )
    return memory


async def _at_rest(clients: Clients) -> dict[str, int]:
    """The lowest of a few counts of what is alive, since housekeeping may be running during one."""
    replies = [await clients.ask("census 1") for _ in range(3)]
    counts = [
        orjson.loads(body["choices"][0]["message"]["content"]) for status, body in replies if status == 200
    ]
    return {name: min(count[name] for count in counts) for name in (counts[0] if counts else ())}


def _sums(metrics: str, name: str, model: str, by: str) -> dict[str, int]:
    sums: Counter[str] = Counter()
    for family in text_string_to_metric_families(metrics):
        for sample in family.samples:
            if sample.name == name and sample.labels.get("model", "").startswith(model):
                sums[sample.labels.get(by, "")] += int(sample.value)
    return dict(sums)


if __name__ == "__main__":
    main()
