"""`/outlook`: the sentences and the ranked lists, as a program or the dashboard is given them."""

from dataclasses import dataclass

from stforecast.serving.outlook import sentences
from stforecast.serving.outlook.conditions import Condition
from stforecast.serving.outlook.rankings import Listed, ListName, rankings_of
from stforecast.serving.outlook.scene import Scene

DIGITS = 6  # that a float32 holds


@dataclass(frozen=True)
class OutlookRow:
    """See `Listed` for the chance and its times."""

    sensor: str
    name: str
    reading: float  # its latest
    usual: float  # at the present
    chance: float
    at: str
    start: str | None


@dataclass(frozen=True)
class NetworkOutlook:
    present: str
    headline: str
    changes: str
    rule: str
    unit: str | None
    unknown: int  # sensors that cannot be judged
    lists: dict[ListName, list[OutlookRow]]


def outlook_of(scene: Scene, conditions: list[Condition], limit: float | None) -> NetworkOutlook:
    rankings = rankings_of(scene, conditions)
    stamps = [time.isoformat() for time in scene.times]
    latest = scene.latest

    def row(listed: Listed) -> OutlookRow:
        return OutlookRow(
            sensor=scene.sensors[listed.place],
            name=scene.names[listed.place],
            reading=_rounded(latest[listed.place]),
            usual=_rounded(scene.usual[scene.now, listed.place]),
            chance=_rounded(listed.chance),
            at=stamps[listed.at],
            start=None if listed.start is None else stamps[listed.start],
        )

    return NetworkOutlook(
        present=stamps[scene.now],
        headline=sentences.headline(scene, conditions),
        changes=sentences.changes(scene, conditions, rankings),
        rule=sentences.rule(scene, limit),
        unit=scene.unit,
        unknown=int((~conditions[0].known).sum()),
        lists={name: [row(listed) for listed in ranking] for name, ranking in rankings.items()},
    )


def _rounded(value: float) -> float:
    return float(f"{value:.{DIGITS}g}")
