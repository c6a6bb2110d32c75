"""Measure Turngate beside a minimal proxy and other gateways. Only ratios from one run count."""

import resource
import signal
import sys
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter

import uvloop

from bench import loads
from bench.chart import chart
from bench.client import saturate
from bench.peers import PEERS
from bench.processes import CACHE
from bench.replies import BenchError
from bench.report import REPORT, Report, figure, machine
from bench.rig import FLOOR, TURNGATE, Rig
from bench.sections import SECTIONS
from bench.sections.footprint import STREAMS


def parse() -> Namespace:
    parser = ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add(
        "--only", action="append", choices=SECTIONS, metavar="NAME", help=f"repeatable: {', '.join(SECTIONS)}"
    )
    peers = [name.lower() for name in PEERS]
    add("--without", action="append", default=[], choices=peers, help="neither install nor run this peer")
    add("--no-peer", action="store_const", dest="without", const=peers, help="leave out every peer")
    add("--rounds", type=int, default=7, help="times that each figure is taken (default 7)")
    add("--seconds", type=float, help="scales each sample (default 1); with --hold, how long (default 60)")
    add("--json", type=Path, default=CACHE / "results.json", metavar="FILE", help="where the results go")
    add("--markdown", type=Path, metavar="FILE", help="write the tables, without the regression checks")
    add("--svg", type=Path, metavar="FILE", help="write the chart of the cpu section")
    add("--from-json", type=Path, metavar="FILE", help="measure nothing, and use these results")
    add(
        "--hold",
        choices=loads.by_name(),
        metavar="LOAD",
        help="keep one load on the gateway for a profiler: json, stream, agent, cold or deltas, each also "
        "after responses:, messages: or a wire's name (gemini:agent, messages:gemini:agent); tools; "
        "10x-messages, 10x-tools, 10x-deltas or 10x-text",
    )
    add("--floor", action="store_true", help="with --hold, load the floor instead")
    args = parser.parse_args()
    if args.seconds is None:
        args.seconds = 60 if args.hold else 1
    if not 1 <= args.rounds <= 50 or not 0 < args.seconds <= 600:
        parser.error("--rounds must be from 1 to 50, and --seconds above 0 and at most 600")
    if args.svg and args.only and "cpu" not in args.only:
        parser.error("--svg needs the cpu section")
    return args


async def hold(rig: Rig, args: Namespace) -> None:
    server, load = rig[FLOOR if args.floor else TURNGATE], loads.by_name()[args.hold]
    # A paced stream leaves the gateway mostly idle, so it needs more clients.
    clients = 64 if args.hold.endswith("deltas") else 8
    await saturate(server, load, 0, clients=1, warm=False)
    (CACHE / "held.pid").write_text(str(server.pid))
    print(f"Holding {args.hold} on {server.name} for {args.seconds:g} s. Its pid is in {CACHE / 'held.pid'}.")
    print(f"  py-spy record --pid {server.pid} --duration 10 --output profile.svg", flush=True)
    sample = await saturate(server, load, args.seconds, clients, warm=False)
    print(f"{len(sample.timings)} requests, {figure(sample.cpu_ms)} ms of CPU for each")


async def measure(rig: Rig, args: Namespace) -> Report:
    versus = "".join(f", {name} {PEERS[name].version}" for name in rig.names if name in PEERS)
    report = Report(f"{machine()}{versus}. {rig.rounds} interleaved rounds.")
    print(f"{report.setting}\n")
    args.json.parent.mkdir(parents=True, exist_ok=True)
    for name in args.only or SECTIONS:
        started = perf_counter()
        table = report.tables[name] = await SECTIONS[name](rig)
        print(table.markdown(), flush=True)
        print(f"({name} took {perf_counter() - started:.0f} s)\n", file=sys.stderr)
        # The results are saved after each section, so that a later failure loses nothing.
        args.json.write_bytes(REPORT.dump_json(report, indent=2))
    return report


def write(report: Report, args: Namespace) -> None:
    targets = [target for table in report.tables.values() for target in table.targets]
    print(f"Regression checks passed: {sum(target.met for target in targets)} of {len(targets)}")
    if args.markdown:
        args.markdown.write_text(report.markdown(checks=False))
    if args.svg:
        if "cpu" not in report.tables:
            raise BenchError("--svg needs the cpu section, which these results lack")
        args.svg.write_text(chart(report.tables["cpu"]))


def run(args: Namespace) -> None:
    if args.from_json:
        report = REPORT.validate_json(args.from_json.read_bytes())
        print(report.markdown())
        write(report, args)
        return
    if sys.platform != "linux":
        raise BenchError("it reads CPU and memory from /proc, so it needs Linux")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(max(soft, 4 * STREAMS), hard), hard))
    with ExitStack() as stack:
        peers = [name for name in PEERS if name.lower() not in args.without]
        rig = Rig(stack, peers, args.rounds, args.seconds)
        if args.hold:
            uvloop.run(hold(rig, args))
        else:
            write(uvloop.run(measure(rig, args)), args)


if __name__ == "__main__":
    # SIGTERM unwinds like Ctrl-C, so that the servers are stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        run(parse())
    except (BenchError, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
