"""`/metrics`, for Prometheus. Its client escapes the labels, so a sensor's name stays text."""

from collections.abc import Iterator
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily

from stforecast.serving.served import Served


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

    def text(self, served: Served, feed: dict[str, Any], statuses: Any, accuracy: dict[str, Any]) -> bytes:
        self._families = []

        def gauge(name: str, meaning: str, labels: list[str], rows: list[tuple[Any, ...]]) -> None:
            self._families.append(family := GaugeMetricFamily(f"stforecast_{name}", meaning, labels=labels))
            for *texts, value in rows:
                if value is not None:
                    family.add_metric(texts, float(value))

        targets = accuracy.get("targets", {served.record.channels[0]: accuracy}).items()
        drifts = [(channel, each["drift"]) for channel, each in targets if each["drift"]]
        errors = [
            (channel, period, name, scores["overall"]["mae"])
            for channel, each in targets
            for period in ("recent", "test")
            for name, scores in (each[period] or {}).items()
        ]
        named = [
            (channel, it["sensor"], it["reason"], 1) for channel, each in drifts for it in each["sensors"]
        ]
        status = [(*pair, 1) for pair in zip(served.record.sensors, statuses, strict=True)]
        gauge("run_info", "The run that is served.", ["name", "id"], [(served.path.name, served.id, 1)])
        gauge(
            "problems", "No forecast can be made, or a new run was refused.", [], [(len(feed["problems"]),)]
        )
        gauge(
            "seconds_since_readings",
            "Since a reading was last taken.",
            [],
            [(feed["seconds_since_readings"],)],
        )
        gauge("sensor_status", "Each sensor's status.", ["sensor", "status"], status)
        gauge("mae", "Mean absolute error.", ["channel", "period", "forecast"], errors)
        gauge(
            "coverage",
            "Of recent 90% intervals.",
            ["channel"],
            [(c, each["coverage"]) for c, each in targets],
        )
        gauge(
            "stale", "The whole network has drifted.", ["channel"], [(c, each["stale"]) for c, each in drifts]
        )
        gauge("sensor_drift", "The sensors that have drifted.", ["channel", "sensor", "reason"], named)
        return generate_latest(self._registry)
