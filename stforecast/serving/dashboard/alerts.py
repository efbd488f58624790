"""The reasons not to take the dashboard at its word. They are shown at its top."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stforecast.io.spelling import counted
from stforecast.serving.health import rough_duration
from stforecast.serving.live import Live
from stforecast.serving.outlook.scene import Scene

PARTIAL_OUTAGE = 0.25  # of the sensors


@dataclass(frozen=True)
class Alert:
    """Beside the problems of `/feed`, for which someone may be called at night."""

    kind: str
    text: str


def feed_alerts(live: Live, scene: Scene) -> list[Alert]:
    alerts, clock = [], live.served.clock
    unread = int(np.isnan(scene.latest).sum())
    if unread >= PARTIAL_OUTAGE * len(scene.sensors):
        sensors = counted(len(scene.sensors), "sensor")
        text = f"{unread:,} of {sensors} have no recent reading, so the page cannot tell how their roads are."
        alerts.append(Alert("partial_outage", text))
    behind = clock.moment().earliest - live.now() - 1  # a step's readings come at its end
    if live.replay is None and behind > live.history.time.scales.near:
        lag = rough_duration(clock.seconds(behind))
        text = (
            f"The latest readings are at least {lag} behind the server's clock, so this is not the present."
        )
        alerts.append(Alert("behind_clock", text))
    return alerts


def model_alerts(accuracy: dict[str, Any]) -> list[Alert]:
    """From one target's part of `/accuracy`."""
    drift = accuracy["drift"]
    if not (drift and drift["stale"]):
        return []
    text = (
        f"Its recent error is {drift['mae']:.3g}, against {drift['test_mae']:.3g} in its test, and a simple "
        "forecast now beats it. Trust the chances less, and have the run updated."
    )
    return [Alert("stale_model", text)]
