"""Repeat measurements in turn, so that a busy spell of the machine falls on all of them alike."""

from collections.abc import Awaitable, Callable, Iterable
from statistics import median
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


async def interleave(
    rounds: int, cases: Iterable[K], measure: Callable[[K], Awaitable[V]]
) -> dict[K, list[V]]:
    found: dict[K, list[V]] = {case: [] for case in cases}
    for number in range(rounds):
        for case in reversed(found) if number % 2 else found:
            found[case].append(await measure(case))
    return found


async def medians(
    rounds: int, cases: Iterable[K], measure: Callable[[K], Awaitable[list[float]]]
) -> dict[K, list[float]]:
    """For each case, the median of each of the figures that `measure` gives."""
    found = await interleave(rounds, cases, measure)
    return {case: [median(column) for column in zip(*rows, strict=True)] for case, rows in found.items()}
