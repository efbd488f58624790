"""What a study's runs say together, as plain JSON and as the files made from it."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from stforecast.evaluation.metrics import METRICS, Scores
from stforecast.evaluation.statistics import LEVEL, POWER, Difference, spread
from stforecast.io.writing import write_whole
from stforecast.reporting.comparing import difference, group_by_targets, same_targets
from stforecast.reporting.document import REPORT_FORMATS, write_document
from stforecast.reporting.groups import Group
from stforecast.reporting.scores import OVERALL, ScoreRow
from stforecast.reporting.table_formats import as_text, wrapped
from stforecast.runs.folder import PROBE, RunFolder
from stforecast.study.design import Variant
from stforecast.study.page import study_document
from stforecast.study.progress import Progress

FORMAT = 1
PROBED = ("diagonal_mass", "diagonal_sensitivity", "off_diagonal_sensitivity", "entropy")

Runs = dict[int, RunFolder]  # by seed


def write_results(progress: Progress) -> str:
    """Returns the tables as text."""
    out, summary = progress.design.out, summarise(progress)
    write_whole(out / "summary.json", json.dumps(summary, indent=1, allow_nan=False) + "\n")
    document = study_document(summary)
    for ending in REPORT_FORMATS:
        write_document(document, out / f"report{ending}")
    closing = f"The study is in {out}; open report.html there."
    return "\n\n".join([*map(as_text, document.tables()), *map(wrapped, document.warnings), closing])


def _finished_runs(progress: Progress) -> dict[str, Runs]:
    """Each variant's runs; for a grid, its winner's."""
    runs: dict[str, Runs] = {}
    for variant in progress.design.variants:
        winner = progress.winner(variant)
        by_seed = {seed: winner and progress.run(winner.job(seed)) for seed in progress.design.seeds}
        runs[variant.name] = {seed: run for seed, run in by_seed.items() if run}
    return runs


def summarise(progress: Progress) -> dict[str, Any]:
    design, runs = progress.design, _finished_runs(progress)
    firsts = {name: next(iter(by_seed.values())) for name, by_seed in runs.items() if by_seed}
    pairs = [
        (variant.name, variant.reference, seeds)
        for variant in design.variants
        if variant.reference is not None
        and (seeds := [seed for seed in runs[variant.name] if seed in runs[variant.reference]])
        and same_targets(firsts[variant.name], firsts[variant.reference])
    ]
    differences = {
        name: difference([runs[name][s] for s in seeds], [runs[other][s] for s in seeds], len(pairs))
        for name, other, seeds in pairs
    }
    return {
        "format": FORMAT,
        "name": design.source.stem,
        "seeds": list(design.seeds),
        "grid_seeds": list(design.grid_seeds),
        "level": LEVEL,
        "power": POWER,
        "comparisons": len(pairs),
        "groups": [asdict(Group.of(members)) for members in group_by_targets(firsts)],
        "variants": {
            variant.name: _variant(variant, runs[variant.name], differences.get(variant.name), progress)
            for variant in design.variants
        },
        "failed": progress.failures,
    }


def _variant(variant: Variant, runs: Runs, found: Difference | None, progress: Progress) -> dict[str, Any]:
    winner, folders = progress.winner(variant), list(runs.values())
    grid = [
        {"settings": each.point, "val_mae": progress.validation_mae(each), "chosen": each is winner}
        for each in variant.candidates
        if len(variant.candidates) > 1
    ]
    trained = folders[0] if folders else winner  # a stored run keeps the defaults of its day
    settings = trained.config.flat() if trained else {}
    return {
        "config": {key: value for key, value in settings.items() if key != "train.seed"} or None,
        "grid": grid,
        "seeds": list(runs),
        "runs": [run.path.relative_to(progress.design.out).as_posix() for run in folders],
        "diverged": [seed for seed, run in runs.items() if run.training.ended == "diverged"],
        "parameters": folders[0].training.parameters if runs else None,
        "seconds": _over_seeds([run.training.epochs[-1].seconds for run in folders]),
        "val": _scores([run.metrics["val"]["model"] for run in folders]),
        "test": _scores([run.metrics["test"]["model"] for run in folders]),
        "reference": variant.reference,
        "difference": found and _difference(found),
        "attention": _attention(folders),
    }


def _over_seeds(values: Sequence[float | None]) -> dict[str, Any] | None:
    found = spread(values)
    return None if found is None else asdict(found) | {"values": list(values)}


def _scores(by_seed: Sequence[Scores]) -> Scores | None:
    """Shaped as the scores of one run, with a spread over seeds in place of each figure."""
    if not by_seed:
        return None
    rows = [ScoreRow("", scores) for scores in by_seed]
    steps = range(1, rows[0].horizon + 1)

    def at(metric: str, step: int | None) -> dict[str, Any] | None:
        return _over_seeds([row.at(metric, step)[0] for row in rows])

    by_step = {metric: [at(metric, step) for step in steps] for metric in METRICS}
    return {**by_step, "overall": {metric: at(metric, OVERALL) for metric in METRICS}}


def _difference(found: Difference) -> dict[str, Any]:
    percent = {key: found.percent(getattr(found, key)) for key in ("mean", "low", "high", "detectable")}
    return asdict(found) | {"percent": percent, "verdict": found.verdict}


def _attention(runs: Sequence[RunFolder]) -> dict[str, Any]:
    """By temporal layer: how many seeds got each verdict, and each figure beside uniform attention's."""
    keys = [prefix + key for key in PROBED for prefix in ("", "uniform_")]
    layers: dict[str, list[dict[str, Any]]] = {}
    for run in runs:
        probe = run.probe
        with run.reading(PROBE):
            for layer in probe["layers"] if probe else ():
                layers.setdefault(layer["name"], []).append({key: layer[key] for key in ("verdict", *keys)})
    return {
        name: {
            "verdicts": dict(Counter(each["verdict"] for each in by_seed).most_common()),
            **{key: _over_seeds([each[key] for each in by_seed]) for key in keys},
        }
        for name, by_seed in layers.items()
    }
