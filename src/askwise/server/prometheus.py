"""Counts and times for Prometheus. No label holds anything of a case."""

import functools
import os

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from askwise._live.advice import Advice
from askwise.policy.stops import STOPS

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
"""If it is set when a process starts, prometheus-client keeps that process's counts in files there."""
MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_BUCKET_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self, model_id: str) -> None:
        registry = self._registry = CollectorRegistry()
        requests = Counter("askwise_requests", "Requests answered.", ["route", "status"], registry=registry)
        seconds = Histogram(
            "askwise_request_seconds",
            "Time to answer.",
            ["route"],
            buckets=_BUCKET_SECONDS,
            registry=registry,
        )
        self._requests_to = functools.cache(requests.labels)
        self._seconds_of = functools.cache(seconds.labels)
        steps = Counter("askwise_steps", "Advice given, by its reason to stop.", ["stop"], registry=registry)
        self._steps = {stop: steps.labels(stop or "none") for stop in (None, *STOPS)}
        self._warnings = Counter(
            "askwise_warned_steps", "Advice that came with a warning.", registry=registry
        )
        model = Gauge(
            "askwise_model_info", "The model served.", ["id"], multiprocess_mode="max", registry=registry
        )
        model.labels(model_id).set(1)

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._requests_to(route, status).inc()
        self._seconds_of(route).observe(seconds)

    def count_step(self, advice: Advice) -> None:
        self._steps[advice.stop].inc()
        if advice.warnings:
            self._warnings.inc()

    def text(self) -> bytes:
        """The metrics in Prometheus's format, summed over all workers."""
        if FOLDER_VARIABLE not in os.environ:
            return generate_latest(self._registry)
        all_workers = CollectorRegistry()
        MultiProcessCollector(all_workers)
        return generate_latest(all_workers)
