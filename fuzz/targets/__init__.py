"""The targets. Each runs one input, and raises only where the gateway would have a fault."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from fuzz.targets import schemas, streams, surfaces
from translators.surfaces.registry import SURFACES


class FuzzTarget(NamedTuple):
    run: Callable[[bytes], None]
    seeds: Callable[[], list[bytes]]


TARGETS = {
    "sse": FuzzTarget(streams.run, streams.seeds),
    **{
        each.name: FuzzTarget(partial(surfaces.run, each), partial(surfaces.seeds, each)) for each in SURFACES
    },
    "schemas": FuzzTarget(schemas.run, schemas.seeds),
}
