"""The pretrained model against the default one, on networks that neither was pretrained or tuned on.

    python -m benchmarks.untuned [--seeds 1]

Each is forecast 12 steps ahead under the default protocol. Runs are kept in runs/accuracy.
"""

import argparse

import pandas as pd

from benchmarks.accuracy import trained
from benchmarks.common import UNTUNED


def mean_mae(file: str, model: str, seeds: int) -> float:
    runs = [trained(file, model, seed) for seed in range(seeds)]
    return sum(run.metrics["test"]["model"]["overall"]["mae"] for run in runs) / seeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    seeds = parser.parse_args().seeds
    repeats = {"tts": seeds, "no-training": 1, "pretrained": seeds}
    errors = pd.DataFrame(
        {model: {file: mean_mae(file, model, count) for file in UNTUNED} for model, count in repeats.items()}
    )
    changes = 100 * (errors.drop(columns="tts").div(errors["tts"], axis=0) - 1)
    print(errors.join(changes.add_suffix(", change %")).round(3).to_string(), end="\n\n")
    print(f"Mean change, %\n{changes.mean().round(1).to_string()}")


if __name__ == "__main__":
    main()
