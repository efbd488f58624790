"""The one writer of a study's `summary.json`. Scores are shaped as a run's, with a spread for each figure."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from stforecast.evaluation.metrics import METRICS
from stforecast.evaluation.score_json import Json, to_json, write_targets
from stforecast.evaluation.scores import ByTarget, ErrorScores, StepScores
from stforecast.evaluation.statistics import LEVEL, POWER, Difference, spread
from stforecast.reporting.groups import Group
from stforecast.studies.attention import BySeed, LayerOverSeeds
from stforecast.studies.result import DatasetResult, StudyResult, VariantResult, VariantScores

FORMAT = 1
SETTINGS = ("level", "levels", "alarm")  # among the scores, and the same for every seed


def write_study(study: StudyResult) -> Json:
    by_dataset = {dataset.name: _dataset(dataset) for dataset in study.datasets}
    ranks = {name: rank for overview in study.overviews() for name, rank in overview.mean_ranks().items()}
    results = (
        {"datasets": by_dataset, "mean_rank": ranks} if study.lists_datasets else by_dataset.popitem()[1]
    )
    return {
        "format": FORMAT,
        "name": study.name,
        "seeds": study.seeds,
        "grid_seeds": study.grid_seeds,
        "level": LEVEL,
        "power": POWER,
        "comparisons": study.comparisons,
        **results,
        "failed": study.failed,
    }


def over_seeds(by_seed: Sequence[Any]) -> Any:
    """The JSON of each seed as one, with a spread in place of each figure. None for what any seed lacks."""
    if not by_seed or any(each is None for each in by_seed):
        return None
    first = by_seed[0]
    if isinstance(first, dict):
        return {
            key: first[key] if key in SETTINGS else over_seeds([each.get(key) for each in by_seed])
            for key in first
        }
    if isinstance(first, list):
        return [over_seeds(each) for each in zip(*by_seed, strict=True)]
    found = spread(by_seed)
    return None if found is None else asdict(found) | {"values": list(by_seed)}


def _dataset(dataset: DatasetResult) -> Json:
    return {
        "groups": [_group(scored.group) for scored in dataset.groups],
        "variants": {
            name: _variant(each, dataset.scores_of(name)) for name, each in dataset.variants.items()
        },
    }


def _group(group: Group) -> Json:
    baselines = {
        name: to_json(scores.errors) | {"holidays": to_json(scores.holidays)}
        for name, scores in group.baselines.items()
    }
    return asdict(group) | {"protocol": to_json(group.protocol), "baselines": baselines}


def _variant(variant: VariantResult, targets: Sequence[VariantScores]) -> Json:
    trainings = variant.trainings
    document = {
        "config": variant.config or None,
        "grid": [asdict(point) for point in variant.grid],
        "seeds": variant.seeds,
        "runs": variant.runs,
        "diverged": variant.diverged,
        "parameters": trainings[0].parameters if trainings else None,
        "seconds": over_seeds([each.seconds for each in trainings]),
        "forecast_seconds": over_seeds([each.forecast_seconds for each in trainings]),
        "step_bytes": over_seeds([each.step_bytes for each in trainings]),
        "reference": variant.reference,
        "curves": variant.curves,
        "attention": {name: _layer(layer) for name, layer in variant.attention.layers.items()},
        "effect": _effect(variant.attention.effect) if trainings else None,
    }
    if not targets:
        return document | {"val": None, "test": None, "difference": None}
    names = [scores.result.target for scores in targets]
    return document | write_targets(ByTarget.of(names, targets), _target)


def _layer(layer: LayerOverSeeds) -> Json:
    document: Json = {"verdicts": layer.verdicts}
    for name, figure in layer.figures.items():
        document |= {name: over_seeds(figure.model), f"uniform_{name}": over_seeds(figure.uniform)}
    return document | {"sink_rate": over_seeds(layer.sink_rate), "effect": _effect(layer.effect)}


def _effect(by_edit: Mapping[str, BySeed]) -> Json:
    return {edit: over_seeds(by_seed) for edit, by_seed in by_edit.items()}


def _target(scores: VariantScores) -> Json:
    seeds = scores.result.seeds
    return {
        "target": scores.result.target,
        "group": scores.group,
        "val": over_seeds([_with_every_metric(errors) for errors in scores.result.val]),
        "test": over_seeds([_with_every_metric(seed.errors) for seed in seeds]),
        "intervals": over_seeds([to_json(seed.intervals) for seed in seeds]),
        "jams": over_seeds([to_json(seed.jams) for seed in seeds]),
        "holidays": over_seeds([to_json(seed.holidays) for seed in seeds]),
        "borrows_quantiles": scores.result.borrows_quantiles,
        "also_reads": scores.result.also_reads,
        "loss_causes": scores.result.loss_causes,
        "difference": _difference(scores.difference),
        "interval_difference": _difference(scores.interval_difference),
    }


def _with_every_metric(errors: ErrorScores) -> Json:
    """So that all variants have the same keys, whichever metrics their runs stored."""
    unknown = StepScores(by_step=(None,) * errors.horizon, overall=None)
    return to_json(ErrorScores({metric: errors.by_metric.get(metric, unknown) for metric in METRICS}))


def _difference(found: Difference | None) -> Json | None:
    if found is None:
        return None
    percent = {key: found.percent(getattr(found, key)) for key in ("mean", "low", "high", "detectable")}
    return asdict(found) | {"percent": percent, "verdict": found.verdict}
