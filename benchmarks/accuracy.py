"""Test MAE of the default recipe and its peers, and how soon it reaches each peer's validation MAE.

    python -m benchmarks.accuracy [--files NAME...] [--models NAME...] [--seeds N]

Runs are kept in runs/accuracy, and finished ones are not repeated.
"""

import argparse
import statistics
from functools import reduce
from operator import getitem
from pathlib import Path

from benchmarks.common import FILES, UNTUNED, run
from stforecast.runs.store.folder import SCORES, RunFolder

BEST = Path(__file__).parents[1] / "configs/best.yaml"
MODELS = {
    "tts": [],
    "best": ["--config", BEST],
    "no-training": ["--model", "pretrained", "--epochs", 0],
    **{name: ["--model", name] for name in ("pretrained", "stid", "graph-wavenet")},
}
OURS = ("tts", "best", "pretrained")
PEERS = ("stid", "graph-wavenet")
# Its usual epochs take half an hour or more on this file.
FEWER_EPOCHS = {("ten-sensors", "graph-wavenet"): 4}


def trained(file: str, model: str, seed: int) -> RunFolder:
    folder = RunFolder(Path("runs/accuracy", file, f"{model}-{seed}"))
    if not folder.has(SCORES):
        epochs = ["--epochs", FEWER_EPOCHS[file, model]] if (file, model) in FEWER_EPOCHS else []
        flags = *MODELS[model], *epochs, "--seed", seed
        run("train", *(FILES | UNTUNED)[file], *flags, "--out", folder.path, "--resume")
    return folder


def describe(runs: list[RunFolder]) -> str:
    def mean(*keys: str | int) -> float:
        return statistics.mean(reduce(getitem, keys, each.metrics) for each in runs)

    def by_step(*keys: str) -> str:
        return " / ".join(f"{mean(*keys, step):.4g}" for step in (2, 5, 11))

    metrics = runs[0].metrics
    seeds = ", ".join(f"{each.metrics['test']['model']['overall']['mae']:.4g}" for each in runs)
    parts = [
        f"MAE {by_step('test', 'model', 'mae')}",
        f"overall {mean('test', 'model', 'overall', 'mae'):.4g} ({seeds})",
        f"{statistics.mean(each.training.seconds for each in runs):.0f} s",
        f"interval score {by_step('intervals', 'interval_score')}",
        *(
            f"{name} {mean('intervals', 'overall', name):.4g}"
            for name in ("interval_score", "coverage", "crps")
        ),
        *(
            f"{regime} {mean('intervals', 'regimes', regime, 'coverage'):.1%}"
            for regime in metrics["intervals"]["regimes"]
        ),
    ]
    if "jams" in metrics:
        parts.append(f"Brier {by_step('jams', 'brier')}")
    if "holidays" in metrics:
        parts.append(f"MAE on holidays {mean('holidays', 'model', 'mae'):.4g}")
    return "; ".join(parts)


def race(ours: list[RunFolder], peer: RunFolder) -> str:
    """Training seconds, validation included, to the end of the first epoch as good as the peer's best."""
    best = peer.training.epochs[peer.training.best_epoch - 1]
    reached = [
        next((epoch.seconds for epoch in each.training.epochs if epoch.val_mae <= best.val_mae), float("inf"))
        for each in ours
    ]
    seconds = statistics.mean(reached)
    return (
        f"validation MAE {best.val_mae:.3f} after {best.seconds:.0f} s; "
        f"tts after {seconds:.1f} s, {best.seconds / seconds:.1f}x sooner"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", nargs="+", choices=FILES, default=list(FILES))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["tts", "stid"])
    parser.add_argument("--seeds", type=int, default=3, help="of our model; a peer has one")
    arguments = parser.parse_args()
    for file in arguments.files:
        runs = {
            model: [trained(file, model, seed) for seed in range(arguments.seeds if model in OURS else 1)]
            for model in arguments.models
        }
        for model, each in runs.items():
            print(f"{file:12}{model:14}{describe(each)}", flush=True)
            if model in PEERS and "tts" in runs:
                print(f"{'':26}{race(runs['tts'], each[0])}")


if __name__ == "__main__":
    main()
