"""Prometheus metrics. Every label comes from config or from a bounded set."""

import os
from collections.abc import Callable
from functools import cache
from typing import TypeVar

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.metrics import MetricWrapperBase
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.process_collector import ProcessCollector

from translators.events import Usage

M = TypeVar("M", bound=MetricWrapperBase)
MULTIPROCESS = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600)
_MAX_LEARNT = 50


def _children(metric: M) -> Callable[..., M]:
    """`labels()` validates and locks on every call."""
    return cache(metric.labels)


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        registry = self._registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, about: str, *labels: str) -> Callable[..., Counter]:
            return _children(Counter(f"turngate_{name}", about, labels, registry=registry))

        def histogram(
            name: str, about: str, buckets: tuple[float, ...], *labels: str
        ) -> Callable[..., Histogram]:
            return _children(Histogram(f"turngate_{name}", about, labels, registry=registry, buckets=buckets))

        self.turns = counter("turns_total", "Turns that ended.", "surface", "model", "outcome")
        self.tokens = counter(
            "tokens_total", "Tokens; input and output include the other kinds.", "model", "kind"
        )
        self.attempts = counter(
            "attempts_total", "Tries at a provider: ok, or why not.", "provider", "reason"
        )
        self.retries = counter(
            "retries_total", "Tries that were repeated at one target.", "provider", "reason"
        )
        self.fallbacks = counter(
            "fallbacks_total", "Moves from a provider to another target.", "provider", "reason"
        )
        self.tool_calls = counter("tool_calls_total", "Calls of server tools.", "server", "result")
        self.duration = histogram("turn_duration_seconds", "Whole turns.", _SECONDS, "surface", "model")
        self.first_token = histogram("time_to_first_token_seconds", "Until first content.", _SECONDS, "model")
        self.in_flight = Gauge(
            "turngate_turns_in_flight", "Turns running now.", registry=registry, multiprocess_mode="livesum"
        )
        self._learnt: set[str] = set()

    def model_label(self, name: str, configured: bool, answered: bool) -> str:
        """A name that is not in the config earns a label only once a provider has answered to it."""
        if answered and not configured and len(self._learnt) < _MAX_LEARNT:
            self._learnt.add(name)
        return name if configured or name in self._learnt else "other"

    def count_tokens(self, model: str, usage: Usage) -> None:
        for kind in ("input", "output", "cache_read", "cache_write", "reasoning"):
            if count := getattr(usage, kind):
                self.tokens(model, kind).inc(count)

    def render(self) -> bytes:
        if MULTIPROCESS not in os.environ:
            return generate_latest(self._registry)
        all_workers = CollectorRegistry()
        MultiProcessCollector(all_workers)  # type: ignore[no-untyped-call]
        return generate_latest(all_workers)
