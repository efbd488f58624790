"""What a study found, as typed values. `result_json.py` writes them, and `page.py` shows them."""

from dataclasses import dataclass
from typing import Any

from stforecast.evaluation.statistics import Difference
from stforecast.reporting.groups import ModelResult, ScoredGroup
from stforecast.reporting.overview import Benchmark, Overview, overviews
from stforecast.runs.store.record import Training
from stforecast.studies.attention import AttentionOverSeeds


@dataclass(frozen=True)
class VariantScores:
    """Of one target."""

    group: int  # its place among the data set's groups
    result: ModelResult
    difference: Difference | None  # from the reference, in MAE
    interval_difference: Difference | None  # and in the interval score


@dataclass(frozen=True)
class GridPoint:
    settings: dict[str, Any]
    val_mae: float | None  # None if a seed failed
    chosen: bool


@dataclass(frozen=True)
class VariantResult:
    """The lists from `seeds` on are empty if none of its runs finished."""

    config: dict[str, Any]  # every setting but the seed
    grid: list[GridPoint]
    reference: str | None
    attention: AttentionOverSeeds
    seeds: list[int]
    runs: list[str]  # each seed's folder, within the study's
    trainings: list[Training]  # of each seed

    @property
    def curves(self) -> list[list[float]]:
        """The validation MAE, by seed and epoch."""
        return [[epoch.val_mae for epoch in training.epochs] for training in self.trainings]

    @property
    def diverged(self) -> list[int]:
        return [
            seed for seed, each in zip(self.seeds, self.trainings, strict=True) if each.ended == "diverged"
        ]


@dataclass(frozen=True)
class DatasetResult:
    name: str
    groups: list[ScoredGroup]  # of the variants that share a target and a protocol
    variants: dict[str, VariantResult]

    def scores_of(self, variant: str) -> list[VariantScores]:
        """In the order of its targets."""
        found = []
        for number, scored in enumerate(self.groups):
            if variant in scored.results:
                by_error = {name: each for name, _, each in scored.by_error}
                by_interval_score = {name: each for name, _, each in scored.by_interval_score}
                differences = by_error.get(variant), by_interval_score.get(variant)
                found.append(VariantScores(number, scored.results[variant], *differences))
        return sorted(found, key=lambda scores: scores.result.place)


@dataclass(frozen=True)
class StudyResult:
    name: str
    seeds: list[int]
    grid_seeds: list[int]
    comparisons: int  # whose intervals hold together
    datasets: list[DatasetResult]
    lists_datasets: bool  # or else it has one, whose name is not shown
    failed: dict[str, str]  # the cause, by the label of the run

    def overviews(self) -> list[Overview]:
        return overviews(
            [
                Benchmark(dataset.name, scored, {name: name for name in scored.results})
                for dataset in self.datasets
                for scored in dataset.groups
            ]
        )
