"""Prometheus metrics. The model's are read when they are asked for, so every worker gives the same."""

import functools
import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from streamlm.model import Model
from streamlm.store.folder import DATA_FILE

_BUCKETS = 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10
# Gauges, because forgetting lowers them.
_FROM_STATS = {
    "lines": "Lines learnt.",
    "tokens": "Tokens learnt.",
    "vocabulary": "Distinct words, plus </s> and <unk>.",
    "bytes": "The size of the model's file.",
    "live_bytes": "The part of the file that holds counts.",
    "runs": "Runs that a question has to walk.",
}


class _ModelCollector(Collector):
    def __init__(self, model: Model) -> None:
        self._model = model

    def collect(self) -> Iterator[Metric]:
        stats = self._model.stats()
        for name, meaning in _FROM_STATS.items():
            yield GaugeMetricFamily(f"streamlm_{name}", meaning, getattr(stats, name))
        ngrams = GaugeMetricFamily("streamlm_ngrams", "Distinct n-grams.", labels=["order"])
        for order, distinct in enumerate(stats.ngrams, 1):
            ngrams.add_metric([str(order)], distinct)
        yield ngrams
        age = max(0.0, time.time() - (self._model.path / DATA_FILE).stat().st_mtime)
        yield GaugeMetricFamily("streamlm_last_commit_age_seconds", "Time since the model was last written.", age)


class Metrics:
    def __init__(self, model: Model, shared_folder: str | None) -> None:
        """Several workers keep their request times in `shared_folder`, and each reports the sum."""
        self._registry = CollectorRegistry()
        self._registry.register(_ModelCollector(model))
        times = Histogram(
            "streamlm_request_duration_seconds",
            "Time to answer a request.",
            ["route", "status"],
            buckets=_BUCKETS,
            registry=None if shared_folder else self._registry,
        )
        if shared_folder:
            MultiProcessCollector(self._registry, shared_folder)  # type: ignore[no-untyped-call]
        self._times = functools.cache(times.labels)

    def observe(self, route: str, status: int, seconds: float) -> None:
        self._times(route, status).observe(seconds)

    def report(self) -> bytes:
        return generate_latest(self._registry)
