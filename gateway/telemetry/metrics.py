"""Prometheus metrics. Every label comes from config or from a bounded set."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    disable_created_metrics,
    generate_latest,
    values,
)
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from translators.events import Usage

MULTIPROCESS = "PROMETHEUS_MULTIPROC_DIR"
OTHER = "other"  # This stands in for the names that would make a label unbounded.
_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600)
_SHORT_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_MAX_UNCONFIGURED_MODELS = 50


def disable_multiprocess() -> None:
    """Ignore PROMETHEUS_MULTIPROC_DIR, whose folder may hold another program's counts, or a past run's."""
    os.environ.pop(MULTIPROCESS, None)
    values.ValueClass = values.MutexValue


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = CollectorRegistry()
        ours: dict[str, Any] = {"namespace": "turngate", "registry": self._registry}

        # `labels` is cached because it validates and takes a lock on every call.
        def counter(name: str, about: str, *labels: str) -> Callable[..., Counter]:
            return cache(Counter(name, about, labels, **ours).labels)

        def histogram(
            name: str, about: str, buckets: tuple[float, ...], *labels: str
        ) -> Callable[..., Histogram]:
            return cache(Histogram(name, about, labels, buckets=buckets, **ours).labels)

        def health(name: str, about: str, label: str) -> Gauge:
            return Gauge(name, about, [label], multiprocess_mode="livemin", **ours)

        self.turns = counter("turns_total", "Turns that ended.", "surface", "model", "outcome")
        self.tokens = counter(
            "tokens_total", "Tokens; input and output include the other kinds.", "model", "kind"
        )
        by_cause = ("provider", "reason")
        self.attempts = counter("attempts_total", "Tries at a provider: ok, or why not.", *by_cause)
        self.retries = counter("retries_total", "Tries that were repeated at one target.", *by_cause)
        self.fallbacks = counter("fallbacks_total", "Moves from a provider to another target.", *by_cause)
        self.tool_calls = counter("tool_calls_total", "Calls of server tools.", "server", "result")
        self.duration = histogram("turn_duration_seconds", "Whole turns.", _SECONDS, "surface", "model")
        self.first_token = histogram("time_to_first_token_seconds", "Until first content.", _SECONDS, "model")
        self.in_flight = Gauge("turns_in_flight", "Turns running now.", multiprocess_mode="livesum", **ours)
        self.cost = counter("cost_usd_total", "US dollars, of what has a price.", "model")
        self.unpriced = counter("unpriced_total", "Requests whose cost is not known.", "model")
        self.refusals = counter("refusals_total", "Requests that were not admitted.", "reason")
        self.reloads = counter("reloads_total", "Reloads of the config: ok or failed.", "result")
        self.reload_failed = Gauge(
            "last_reload_failed",
            "1 from a failed reload until one works.",
            multiprocess_mode="livemax",
            **ours,
        )
        self.guards = counter("guard_calls_total", "Texts that guards saw.", "guard", "on", "result")
        self.cache = counter("response_cache_total", "Turns of aliases with a cache.", "model", "result")
        self.steps = histogram("turn_steps", "Model calls in a turn.", (1, 2, 3, 5, 10, 20, 50, 200), "model")
        self.overhead = Histogram(
            "overhead_seconds",
            "A turn's time outside providers, tools and backoff.",
            buckets=_SHORT_SECONDS,
            **ours,
        )
        self.loop_lag = Histogram(
            "event_loop_lag_seconds", "How late a timer fires.", buckets=_SHORT_SECONDS, **ours
        )
        self._healthy = health("target_healthy", "0 while a target cools down.", "target")
        self.healthy = self._healthy.labels
        self.reachable = health(
            "dependency_up", "0 while the store or Redis does not answer.", "dependency"
        ).labels
        self.budget_used: Callable[..., Gauge] = cache(
            Gauge(
                "budget_used_ratio",
                "The part of a budget that is spent.",
                ["scope", "name", "period"],
                multiprocess_mode="livemax",
                **ours,
            ).labels
        )
        self._learnt: set[str] = set()

    def model_label(self, name: str, configured: bool, answered: bool) -> str:
        """A name that is not in the config gets its own label only once a provider has answered for it."""
        if answered and not configured and len(self._learnt) < _MAX_UNCONFIGURED_MODELS:
            self._learnt.add(name)
        return name if configured or name in self._learnt else OTHER

    def count_usage(self, model: str, usage: Usage, dollars: float) -> None:
        if dollars:
            self.cost(model).inc(dollars)
        if usage.cost is None:
            self.unpriced(model).inc()
        for kind in ("input", "output", "cache_read", "cache_write", "reasoning"):
            if count := getattr(usage, kind):
                self.tokens(model, kind).inc(count)

    def forget_target(self, name: str) -> None:
        """A series can't be taken out of a worker's file, so there it is left as healthy."""
        self.healthy(name).set(1)
        if MULTIPROCESS not in os.environ:
            self._healthy.remove(name)

    def unhealthy_in_any_worker(self) -> set[str]:
        """Workers share nothing but their metrics' files. A process that runs alone has none."""
        if MULTIPROCESS not in os.environ:
            return set()
        gauges = (each for each in _all_workers().collect() if each.name == "turngate_target_healthy")
        return {sample.labels["target"] for each in gauges for sample in each.samples if not sample.value}

    def render(self) -> bytes:
        return generate_latest(_all_workers() if MULTIPROCESS in os.environ else self._registry)


def _all_workers() -> Collector:
    _forget_dead_workers(Path(os.environ[MULTIPROCESS]))
    return MultiProcessCollector(None)  # type: ignore[no-untyped-call]


def _forget_dead_workers(folder: Path) -> None:
    """A killed worker's counters still count, but its gauges must not."""
    for file in folder.glob("gauge_live*.db"):
        try:
            os.kill(int(file.stem.rpartition("_")[2]), 0)
        except (ProcessLookupError, PermissionError):  # The pid may be another user's by now.
            file.unlink(missing_ok=True)
