"""All that the dashboard shows of one moment, in one answer.

It holds every sensor's figures, so that the page shows the same moment whichever is picked, and whatever
has become of the server. It is a safetensors file: float32 arrays, with the rest as JSON in its metadata.
"""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from safetensors.numpy import save

from stforecast.evaluation.distribution import quantile
from stforecast.serving import health
from stforecast.serving.dashboard.alerts import Alert, feed_alerts, model_alerts
from stforecast.serving.dashboard.roads import RoadMap
from stforecast.serving.doubts import AsSent, doubts_of
from stforecast.serving.live import Live
from stforecast.serving.outlook.answer import outlook_of
from stforecast.serving.outlook.conditions import conditions_of
from stforecast.serving.outlook.scene import Scene, scene_of
from stforecast.serving.outlook.sentences import spell

LEVELS = {"lower": 0.05, "inner_lower": 0.25, "median": 0.5, "inner_upper": 0.75, "upper": 0.95}


@dataclass
class Snapshot:
    target: int
    content: dict[str, Any]
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    alerts: list[Alert] = field(default_factory=list)

    @property
    def has_forecast(self) -> bool:
        return "outlook" in self.content

    def add_map(self, road_map: RoadMap, held: str | None) -> None:
        """Unless it is the one that the page has `held`."""
        self.content["map"] = {"key": road_map.key}
        if held != road_map.key:
            self.content["map"] |= {"sensors": road_map.sensors, "names": road_map.names}
            self.arrays |= road_map.arrays()

    def add_accuracy(self, answer: dict[str, Any]) -> None:
        """From that of `/accuracy`."""
        own = list(answer["targets"].values())[self.target] if "targets" in answer else answer
        self.alerts += model_alerts(own)
        errors = [
            {"forecast": name, "recent": scores["overall"]["mae"], "test": _test_error(own["test"], name)}
            for name, scores in (own["recent"] or {}).items()
        ]
        self.content["accuracy"] = {
            "forecasts": answer["forecasts"],
            "errors": errors,
            "coverage": own["coverage"],
            "drift": own["drift"],
        }

    def encoded(self) -> bytes:
        arrays = {name: np.ascontiguousarray(each, np.float32) for name, each in self.arrays.items()}
        content = self.content | {"alerts": self.alerts}
        return save(arrays, {"content": json.dumps(content, allow_nan=False, default=vars)})


def _test_error(tested: dict[str, Any], name: str) -> float | None:
    return tested[name]["overall"]["mae"] if name in tested else None


def snapshot_of(live: Live, target: int, limit: float | None) -> Snapshot:
    served, record, feed = live.served, live.served.record, health.feed(live)
    run = {
        "name": served.path.name,
        "simulated": record.simulated,
        "channels": record.channels[: record.targets],
        "channel": record.channels[target],
        "is_speed": record.is_speed(target),
        "is_count": record.channel(target).is_count,
        "usual_peak": served.usual_peak(target),
    }
    snapshot = Snapshot(target, {"run": run, "feed": feed, "limit": limit})
    if feed["ready"]:
        _add_scene(snapshot, live, scene_of(live, target), limit)
    return snapshot


def _add_scene(snapshot: Snapshot, live: Live, scene: Scene, limit: float | None) -> None:
    conditions = conditions_of(scene, limit)
    issued = live.forecast()
    sent = AsSent.of(live, issued.latest, snapshot.target)
    present = scene.times[scene.now]
    snapshot.alerts += feed_alerts(live, scene)
    snapshot.content |= {
        "outlook": outlook_of(scene, conditions, limit),
        "date": f"{present:%A} {present.day} {present:%B %Y}",
        "times": [time.isoformat() for time in scene.times],
        "labels": [spell(scene, place) for place in range(len(scene.times))],
        "now": scene.now,
        "step_seconds": scene.step.total_seconds(),
        "totals": {each.name: each.totals().round(2).tolist() for each in conditions},
        "doubts": doubts_of(live, issued.status, issued.latest),
    }
    snapshot.arrays |= {
        "readings": scene.readings,
        "latest": scene.latest[None],
        "left_out": np.column_stack([*np.nonzero(sent.left_out), sent.values[sent.left_out]]),
        "usual": scene.usual,
        **{name: quantile(scene.forecast, level, scene.bounds) for name, level in LEVELS.items()},
    }
    for condition in conditions:
        is_constant = condition.name == "jammed"
        snapshot.arrays[f"limit_{condition.name}"] = condition.limits[:1] if is_constant else condition.limits
        snapshot.arrays[f"chance_{condition.name}"] = condition.chances
