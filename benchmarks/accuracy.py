"""Test MAE of the default recipe and its peers, and how soon it reaches each peer's validation MAE.

    python benchmarks/accuracy.py [--files NAME...] [--models NAME...]

Runs are kept in runs/accuracy, and finished ones are not repeated.
"""

import argparse
import statistics
from pathlib import Path

from common import FILES, run

from stforecast.runs.folder import SCORES, RunFolder

SEEDS = {"tts": (0, 1, 2), "stid": (0,), "graph-wavenet": (0,)}
EPOCHS = {("ten-sensors", "graph-wavenet"): 4}  # its usual 20 take half an hour there


def trained(file: str, model: str, seed: int) -> RunFolder:
    folder = RunFolder(Path("runs/accuracy", file, f"{model}-{seed}"))
    epochs = ["--epochs", EPOCHS[file, model]] if (file, model) in EPOCHS else []
    if not folder.has(SCORES):
        run(
            "train", *FILES[file], "--model", model, "--seed", seed, *epochs, "--out", folder.path, "--resume"
        )
    return folder


def describe(runs: list[RunFolder]) -> str:
    scores = [each.metrics["test"]["model"] for each in runs]
    steps = " / ".join(f"{statistics.mean(each['mae'][step] for each in scores):.2f}" for step in (2, 5, 11))
    overall = [each["overall"]["mae"] for each in scores]
    seconds = statistics.mean(each.training.epochs[-1].seconds for each in runs)
    coverage = statistics.mean(each.metrics["intervals"]["overall"]["coverage"] for each in runs)
    return (
        f"{steps}, overall {statistics.mean(overall):.3f} ({', '.join(f'{each:.3f}' for each in overall)}), "
        f"{seconds:.0f} s, intervals cover {coverage:.1%}"
    )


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
    parser.add_argument("--models", nargs="+", choices=SEEDS, default=list(SEEDS))
    arguments = parser.parse_args()
    for file in arguments.files:
        runs = {model: [trained(file, model, seed) for seed in SEEDS[model]] for model in arguments.models}
        for model, each in runs.items():
            print(f"{file:12}{model:14}{describe(each)}")
            if model != "tts" and "tts" in runs:
                print(f"{'':26}{race(runs['tts'], each[0])}")


if __name__ == "__main__":
    main()
