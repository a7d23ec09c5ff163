"""Prometheus metrics. No label contains a voter id or an item id."""

import time
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from troth.service.queries import ForumState

_REQUEST_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10)  # seconds
_REFIT_BUCKETS = (0.25, 1, 4, 15, 60, 240)  # seconds


class ProcessMetrics:
    """The metrics of one server process, over all forums."""

    def __init__(self) -> None:
        registry = CollectorRegistry()
        self.registry = registry
        ProcessCollector(registry=registry)
        self.request_duration = Histogram(
            "troth_request_duration_seconds",
            "Time to answer a request.",
            ["route", "status"],
            buckets=_REQUEST_BUCKETS,
            registry=registry,
        )
        self.refit_duration = Histogram(
            "troth_refit_duration_seconds", "Time to run a refit.", buckets=_REFIT_BUCKETS, registry=registry
        )
        self.refit_failures = Counter("troth_refit_failures", "Refits that failed.", registry=registry)
        self.received_votes = Counter("troth_votes_received", "Votes in stored batches.", registry=registry)
        self.write_failed = Gauge("troth_write_failed", "1 if the last write failed.", registry=registry)
        self.loaded_forums = Gauge("troth_loaded_forums", "Forums held in memory.", registry=registry)


@dataclass(frozen=True)
class ForumCollector(Collector):
    """The gauges of some forums, labelled with their names."""

    states: Iterable[ForumState]
    failed_forum_keys: Set[int]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        gauges = [
            GaugeMetricFamily(f"troth_forum_{name}", description, labels=["forum"])
            for name, description in (
                ("fitted_votes", "Votes in the last fit."),
                ("pending_changes", "Changes to votes and items since the last fit."),
                ("fit_timestamp_seconds", "Unix time of the last fit. It is absent before the first."),
                ("refit_failed", "1 if the last refit in this process failed."),
            )
        ]
        for state in self.states:
            has_failed = state.key in self.failed_forum_keys
            fit_seconds = state.fit.timestamp / 1e6 if state.fit.number else None
            values = (state.fit.vote_count, state.pending_change_count, fit_seconds, has_failed)
            for gauge, value in zip(gauges, values, strict=True):
                if value is not None:
                    gauge.add_metric([state.name], value)
        yield from gauges


class RequestMetricsMiddleware:
    """ASGI middleware that records each request's duration, by route name and status code."""

    def __init__(self, app: ASGIApp, metrics: ProcessMetrics) -> None:
        self._app = app
        self._get_histogram = cache(metrics.request_duration.labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start_time = time.perf_counter()
        status_code = 500  # if the application raises an exception

        async def record_status(message: Message) -> None:
            nonlocal status_code
            status_code = message.get("status", status_code)
            await send(message)

        try:
            await self._app(scope, receive, record_status)
        finally:
            route_name = getattr(scope.get("route"), "name", "none")
            self._get_histogram(route_name, status_code).observe(time.perf_counter() - start_time)
