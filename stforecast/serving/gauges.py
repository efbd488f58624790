"""`/metrics`, for Prometheus. Its client escapes the labels, so a sensor's name stays text."""

from collections.abc import Iterator, Sequence
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily

from stforecast.serving.health import KINDS
from stforecast.serving.served import Served

AGES = {
    "forecast_age_seconds": "Since the present last moved.",
    "seconds_since_readings": "Since the present last moved.",
    "seconds_behind_clock": "From the present to this machine's clock, if the run knows its zone or offset.",
}


class Gauges:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self._families: list[GaugeMetricFamily] = []
        self.requests = Histogram(
            "stforecast_request_seconds", "Time to answer.", ["route", "code"], registry=registry
        )
        self.readings = Counter("stforecast_readings", "Readings sent.", ["outcome"], registry=registry)
        ProcessCollector(registry=registry)
        registry.register(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield from self._families

    def text(
        self, served: Served, feed: dict[str, Any], statuses: Sequence[str], accuracy: dict[str, Any] | None
    ) -> bytes:
        """A store that cannot be read gives no `statuses` and no `accuracy`."""
        self._families = []
        self._gauge("run_info", "The run that is served.", ["name", "id"], [(served.path.name, served.id, 1)])
        self._gauge("problems", "How many problems /feed lists.", [], [(len(feed["problem_kinds"]),)])
        kinds = [(kind, kind in feed["problem_kinds"]) for kind in KINDS]
        self._gauge("problem", "Whether /feed lists a problem of this kind.", ["kind"], kinds)
        for name, meaning in AGES.items():
            self._gauge(name, meaning, [], [(feed[name],)])
        status = [(*pair, 1) for pair in zip(served.record.sensors, statuses, strict=False)]
        self._gauge("sensor_status", "Each sensor's status.", ["sensor", "status"], status)
        if accuracy is not None:
            self._scores(accuracy.get("targets", {served.record.channels[0]: accuracy}))
        return generate_latest(self._registry)

    def _scores(self, targets: dict[str, dict[str, Any]]) -> None:
        errors = [
            (channel, period, name, scores["overall"]["mae"])
            for channel, each in targets.items()
            for period in ("recent", "test")
            for name, scores in (each[period] or {}).items()
        ]
        self._gauge("mae", "Mean absolute error.", ["channel", "period", "forecast"], errors)
        coverage = [(channel, each["coverage"]) for channel, each in targets.items()]
        self._gauge("coverage", "Of recent 90% intervals.", ["channel"], coverage)
        drifts = {channel: each["drift"] for channel, each in targets.items() if each["drift"]}
        stale = [(channel, drift["stale"]) for channel, drift in drifts.items()]
        self._gauge("stale", "The whole network has drifted.", ["channel"], stale)
        named = [
            (channel, each["sensor"], each["reason"], 1)
            for channel, drift in drifts.items()
            for each in drift["sensors"]
        ]
        self._gauge("sensor_drift", "The sensors that have drifted.", ["channel", "sensor", "reason"], named)

    def _gauge(self, name: str, meaning: str, labels: list[str], rows: Sequence[tuple[Any, ...]]) -> None:
        family = GaugeMetricFamily(f"stforecast_{name}", meaning, labels=labels)
        for *texts, value in rows:
            if value is not None:
                family.add_metric(texts, float(value))
        self._families.append(family)
