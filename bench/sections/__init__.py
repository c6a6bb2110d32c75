"""The measurements. Each takes the rig and gives one table."""

from collections.abc import Awaitable, Callable

from bench.report import Table
from bench.rig import Rig
from bench.sections import cost, footprint, growth, session, speed

SECTIONS: dict[str, Callable[[Rig], Awaitable[Table]]] = {
    "cpu": cost.cpu,
    "paths": cost.paths,
    "messages": cost.messages,
    "tools": cost.tool_turn,
    "session": session.hundredth_turn,
    "scaling": cost.scaling,
    "growth": growth.growth,
    "latency": speed.latency,
    "throughput": speed.throughput,
    "start": footprint.start,
    "streams": footprint.slow_streams,
}
