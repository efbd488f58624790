"""Keeps the figures of a study's runs in results/STUDY.jsonl, a line for each run.

python -m experiments.per_seed configs/studies/diagonal.yaml

The findings' tables are made from those files, so a reader can check them without training. A finished run
replaces its own line, and the other lines stay, so a study's seeds may be run on several machines.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from stforecast.diagnosis import Layer
from stforecast.evaluation.statistics import Blocks
from stforecast.reporting.targets import Target
from stforecast.runs.store.folder import RunFolder
from stforecast.studies.design import Candidate, Design, Variant, read_design
from stforecast.studies.progress import StudyProgress

RESULTS = Path(__file__).with_name("results")


class LayerResult(BaseModel):
    """What the probe found. The fields are those of a `Layer`."""

    name: str
    verdict: str
    head_verdicts: tuple[str, ...]
    top_step: int
    diagonal_mass: float | None
    effect: float | None  # of uniform attention
    diagonal_sensitivity: float | None
    off_diagonal_sensitivity: float | None
    uniform_off_diagonal_sensitivity: float | None
    diagonal_contributions: dict[str, float]  # to the diagonal sensitivity, by path


class RunResult(BaseModel):
    variant: str
    point: dict[str, float]  # of the variant's grid
    seed: int
    reference: str | None
    val_mae: float
    test_mae: float
    test_mae_by_step: list[float]
    val_mae_by_epoch: list[float]
    test_days: float
    block_errors: list[float]  # the sum of the absolute errors in each block of the test period
    block_counts: list[int]  # of the targets there
    effect: float | None  # of making all layers uniform at once
    layers: list[LayerResult]


def layer_result(layer: Layer) -> LayerResult:
    return LayerResult(
        name=layer.name,
        verdict=layer.verdict,
        head_verdicts=layer.head_verdicts,
        top_step=layer.top_step,
        diagonal_mass=layer.diagonal_mass,
        effect=(layer.effect or {}).get("uniform"),
        diagonal_sensitivity=layer.diagonal_sensitivity,
        off_diagonal_sensitivity=layer.off_diagonal_sensitivity,
        uniform_off_diagonal_sensitivity=layer.uniform_off_diagonal_sensitivity,
        diagonal_contributions={path: np.diag(part).mean() for path, part in layer.contributions.items()},
    )


def run_result(variant: Variant, candidate: Candidate, run: RunFolder) -> RunResult:
    by_window = Target(run, 0).errors("model").sum(2)  # [sum or count, window]
    protocol = run.config.protocol
    blocks = Blocks.of(by_window.shape[1], protocol.window, protocol.horizon, run.record.freq_seconds)
    errors, counts = blocks.totals(by_window)
    return RunResult(
        variant=variant.name,
        point=candidate.point,
        seed=run.config.train.seed,
        reference=variant.reference,
        val_mae=run.metrics["val"]["model"]["overall"]["mae"],
        test_mae=run.metrics["test"]["model"]["overall"]["mae"],
        test_mae_by_step=run.metrics["test"]["model"]["mae"],
        val_mae_by_epoch=[epoch.val_mae for epoch in run.training.epochs],
        test_days=blocks.period_days,
        block_errors=errors.tolist(),
        block_counts=counts.tolist(),
        effect=(run.probe.effect or {}).get("uniform"),
        layers=[layer_result(layer) for layer in run.probe.layers],
    )


def all_runs(study: str) -> list[RunResult]:
    lines = (RESULTS / f"{study}.jsonl").read_text().splitlines()
    return [RunResult.model_validate_json(line) for line in lines]


def runs_by_variant(study: str) -> dict[str, list[RunResult]]:
    """In the order of their seeds. Of a grid, only the point that validation chose ran with every seed."""
    by_point = defaultdict(lambda: defaultdict(list))
    for run in all_runs(study):
        by_point[run.variant][str(run.point)].append(run)
    variants = {variant: max(points.values(), key=len) for variant, points in by_point.items()}
    if lone := [variant for variant, runs in variants.items() if len(runs) < 2]:
        raise SystemExit(f"{study}.jsonl has one seed of {' and '.join(lone)}, and an interval needs two.")
    return variants


def record(design: Design) -> Path:
    file, progress = RESULTS / f"{design.name}.jsonl", StudyProgress(design)
    runs = all_runs(design.name) if file.exists() else []
    for variant in design.variants:
        for candidate in variant.candidates:
            finished = filter(None, (progress.run(candidate.job(seed)) for seed in design.all_seeds))
            runs += [run_result(variant, candidate, run) for run in finished]
    order = [variant.name for variant in design.variants]
    latest = {(order.index(run.variant), str(run.point), run.seed): run for run in runs}
    file.write_text("".join(f"{rounded(latest[key])}\n" for key in sorted(latest)))
    return file


def rounded(run: RunResult) -> str:
    """As JSON, with six significant digits."""
    return json.dumps(json.loads(run.model_dump_json(), parse_float=lambda text: float(f"{float(text):.6g}")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", type=Path)
    parser.add_argument("--out", type=Path, help="the study's folder, as given to `stforecast study`")
    parser.add_argument("--model", action="append", default=[], help="as given to `stforecast study`")
    arguments = parser.parse_args()
    print(f"Wrote {record(read_design(arguments.study, arguments.out, tuple(arguments.model)))}.")


if __name__ == "__main__":
    main()
