"""The pretrained model on benchmarks that have a published table, each by its own paper's protocol.

    python -m benchmarks.published [NAME...] [--seeds 3]
    python -m benchmarks.published metr-la pems-bay

The second downloads the full data sets, and is untried. Runs are kept in runs/published.
"""

import argparse
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import stforecast
from benchmarks.common import DATA

WHOLE_SETS = ("metr-la", "pems-bay")  # their protocol is that of `train`
Forecaster = Callable[[pd.DataFrame], np.ndarray]  # from the past to `[step, sensor]`


@dataclass(frozen=True)
class Benchmark:
    horizon: int
    first_targets: Callable[[pd.DataFrame], np.ndarray]  # the row of each test window's
    steps: tuple[int, ...] = ()  # to report the MAE at. Without any, the score is the MASE
    masks_zeros: bool = False
    columns: str = ""  # the ending of those that are scored
    holidays: str | None = None
    fine_tuning: Mapping[str, object] = field(default_factory=dict)  # settings, chosen on the validation rows
    # A simple forecast with its published scores, by which the protocol is checked
    check: tuple[Forecaster, tuple[float, ...]] | None = None


def _last_reading(past: pd.DataFrame) -> np.ndarray:
    return past.to_numpy()[-1:]


def _yesterday_twice(past: pd.DataFrame) -> np.ndarray:
    return np.tile(past.to_numpy()[-24:], (2, 1))


def _hangzhou(frame: pd.DataFrame) -> np.ndarray:
    rows = frame.index.indexer_between_time("06:30", "22:45")
    return rows[frame.index[rows] >= "2019-01-21"]


BENCHMARKS = {
    "hzmetro": Benchmark(
        4,
        _hangzhou,
        (1, 2, 3, 4),
        masks_zeros=True,
        fine_tuning={
            "epochs": 6,
            "train.optimizer": "muon",
            "train.muon_rate": 3e-3,
            "train.learning_rate": 5e-4,
        },
        check=(_last_reading, (43.78, 64.75, 86.47, 105.07)),
    ),
    "yinchuan": Benchmark(
        12,
        lambda frame: np.arange(frame.index.get_loc("2021-08-13 13:50"), len(frame) - 11)[:5295:7],
        (3, 6, 12),
        masks_zeros=True,
    ),
    "m-dense": Benchmark(
        48,
        lambda frame: len(frame) - 48 * np.arange(20, 0, -1),
        holidays="ES-MD",
        check=(_yesterday_twice, (1.487544,)),
    ),
    "beijing-subway": Benchmark(
        1, lambda frame: np.flatnonzero(frame.notna().any(axis=1))[-355:], (1,), columns="_in"
    ),
}


def read_benchmark(name: str) -> pd.DataFrame:
    return pd.read_parquet(DATA / f"published/{name}.parquet")


def score(benchmark: Benchmark, frame: pd.DataFrame, forecaster: Forecaster) -> np.ndarray:
    """The forecaster is handed the table cut before each window, so it cannot read beyond."""
    scored, errors = frame.columns.str.endswith(benchmark.columns), []
    for row in benchmark.first_targets(frame):
        past, actual = frame[:row], frame.to_numpy()[row : row + benchmark.horizon]
        error = np.abs(forecaster(past) - actual)
        if benchmark.masks_zeros:
            error[actual == 0] = np.nan
        if not benchmark.steps:
            error /= past.diff(24).abs().mean().to_numpy()
        errors.append(error[:, scored])
    by_step = np.nanmean(errors, (0, 2))
    return by_step[np.array(benchmark.steps) - 1] if benchmark.steps else by_step.mean(keepdims=True)


def trained(name: str, frame: pd.DataFrame, seed: int | None) -> Forecaster:
    """On the rows before the test, whose last tenth validates. Without a seed, it is not fine-tuned."""
    benchmark, edges = BENCHMARKS[name], DATA / f"published/{name}.edges.csv"
    run = stforecast.train(
        frame[: benchmark.first_targets(frame)[0]],
        edges if edges.exists() else None,
        Path("runs/published", name, f"seed-{seed}"),
        model="pretrained",
        config={
            "protocol.train": 0.88,
            "protocol.test": 0.02,
            **({"epochs": 0} if seed is None else {**benchmark.fine_tuning, "seed": seed}),
        },
        horizon=benchmark.horizon,
        history="366d",
        zeros="real",
        probe=False,
        resume=True,
        progress=False,
        holidays=benchmark.holidays,
    )
    return lambda past: _medians(run.predict(past), benchmark)


def _medians(table: pd.DataFrame, benchmark: Benchmark) -> np.ndarray:
    """Where zeros are not scored, no target is under 1. The published models learn that from their loss."""
    return table["forecast"].to_numpy().reshape(benchmark.horizon, -1).clip(min=int(benchmark.masks_zeros))


def show(label: str, scores: np.ndarray) -> None:
    print(f"  {label:14} {' / '.join(f'{each:.4g}' for each in scores)}", flush=True)


def run_benchmark(name: str, seeds: int) -> None:
    benchmark, frame = BENCHMARKS[name], read_benchmark(name)
    what = f"MAE at steps {benchmark.steps}" if benchmark.steps else "MASE"
    print(f"{name}: {what}, on {len(benchmark.first_targets(frame))} windows")
    if benchmark.check:
        baseline, published = benchmark.check
        np.testing.assert_allclose(score(benchmark, frame, baseline), published, rtol=2e-4)
        show("its baseline", np.array(published))
    show("no training", score(benchmark, frame, trained(name, frame, None)))
    if benchmark.holidays:
        untold = partial(stforecast.forecast, horizon=benchmark.horizon, zeros="real")
        show("no holidays", score(benchmark, frame, lambda past: _medians(untold(past), benchmark)))
    if seeds:
        show(
            "fine-tuned",
            np.mean([score(benchmark, frame, trained(name, frame, seed)) for seed in range(seeds)], 0),
        )


def run_whole_set(name: str, seeds: int) -> None:
    print(f"{name}: MAE at steps (3, 6, 12)")
    for label, each in {
        "no training": [{"epochs": 0}],
        "fine-tuned": [{"seed": seed} for seed in range(seeds)],
    }.items():
        runs = [
            stforecast.train(
                name,
                out=Path("runs/published", name, f"{label} {number}"),
                model="pretrained",
                resume=True,
                **options,
            )
            for number, options in enumerate(each)
        ]
        if runs:
            show(label, np.mean([run.metrics["test"]["model"]["mae"] for run in runs], 0)[[2, 5, 11]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join([*BENCHMARKS, *WHOLE_SETS]))
    parser.add_argument("--seeds", type=int, default=3, help="of fine-tuning")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.names or BENCHMARKS:
        if name in WHOLE_SETS:
            run_whole_set(name, arguments.seeds)
        else:
            run_benchmark(name, arguments.seeds)


if __name__ == "__main__":
    main()
