"""What `/metrics` tells Prometheus."""

import time
from collections.abc import Iterator

import pandas as pd
import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from longcast.data.timeline import label
from longcast.serve.journal import Streams

MOST_NAMED = 100  # series and targets of one stream; each name costs Prometheus a time series


class StreamMetrics(Collector):
    def __init__(self, streams: Streams, ids: tuple[str, ...]) -> None:
        self.streams, self.ids = streams, list(ids)

    def collect(self) -> Iterator[Metric]:
        by_series = ["stream", "series", "target"]
        drift = GaugeMetricFamily("longcast_drift_ratio", "Recent error over usual error.", labels=["stream"])
        own_drift = GaugeMetricFamily("longcast_series_drift_ratio", "The same, where it is highest.", labels=by_series)
        total = CounterMetricFamily("longcast_surprises", "Since the stream began.", labels=["stream", "surprise"])
        listed = GaugeMetricFamily(
            "longcast_series_surprises",
            "Those listed, for the series with the latest.",
            labels=[*by_series, "surprise"],
        )
        damaged = GaugeMetricFamily("longcast_stream_damaged", "1 if it is set aside or lacks rows.", labels=["stream"])
        for name, stream in list(self.streams.open.items()):
            drift.add_metric([name], stream.drift.ratio)
            for kind, count in stream.surprise_counts.items():
                total.add_metric([name, kind], count)
            worst = self._named(stream.drift_by_series.nlargest(MOST_NAMED, "ratio"), "ratio")
            for series, target, ratio in worst:
                own_drift.add_metric([name, series, target], ratio)
            newest_first = pd.Series(self._named(stream.surprises[::-1], "surprise"), dtype=object)
            for names, count in newest_first.value_counts(sort=False)[:MOST_NAMED].items():
                listed.add_metric([name, *names], count)
        for name in self.streams.damaged:
            damaged.add_metric([name], 1)
        yield from (drift, own_drift, total, listed, damaged)

    def _named(self, table: pd.DataFrame, column: str) -> list[tuple[str, str, float]]:
        series = ["/".join(map(label, ids)) for ids in table[self.ids].to_numpy(object)]
        return list(zip(series, table["target"], table[column], strict=True))


class Timed:
    """Around the routes, to measure how long each answer takes."""

    def __init__(self, app: ASGIApp, registry: prometheus.CollectorRegistry) -> None:
        self.app = app
        self.seconds = prometheus.Histogram(
            "longcast_request_seconds", "The time to answer, with the wait.", ["route", "status"], registry=registry
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def measured(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "none")
                self.seconds.labels(route, message["status"]).observe(time.perf_counter() - started)
            await send(message)

        await self.app(scope, receive, measured)
