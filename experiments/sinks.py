"""What the probe found in some studies, pooled over each variant's layers and seeds.

python -m experiments.sinks diagonal residual
"""

import sys
from collections import Counter

import numpy as np
from tabulate import tabulate

from experiments.differences import over_seeds
from experiments.per_seed import LayerResult, RunResult, runs_by_variant


def mean(layers: list[LayerResult], field: str) -> float:
    return np.mean([getattr(layer, field) for layer in layers])


def weights(runs: list[RunResult]) -> dict[str, object]:
    layers = [layer for run in runs for layer in run.layers]
    return {
        "Diagonal mass": over_seeds([mean(run.layers, "diagonal_mass") for run in runs], ".3f"),
        "Largest in a layer": f"{max(layer.diagonal_mass for layer in layers):.3f}",
        "Effect of all layers": over_seeds([run.effect for run in runs], "+.0%"),
        "Heads": dict(Counter(verdict for layer in layers for verdict in layer.head_verdicts)),
        "First layers": dict(Counter(run.layers[0].verdict for run in runs)),
    }


def sensitivities(runs: list[RunResult]) -> dict[str, object]:
    layers = [layer for run in runs for layer in run.layers]
    diagonal = mean(layers, "diagonal_sensitivity")
    ratios = [
        mean(run.layers, "diagonal_sensitivity") / mean(run.layers, "off_diagonal_sensitivity")
        for run in runs
    ]
    paths = {
        path: np.mean([layer.diagonal_contributions[path] for layer in layers]) / diagonal
        for path in ("residual", "weight")
    }
    return {
        "Diagonal": f"{diagonal:.2f}",
        **{f"Through the {path}": f"{share:z.0%}" for path, share in paths.items()},
        "Off-diagonal": f"{mean(layers, 'off_diagonal_sensitivity'):.2f}",
        "Off-diagonal if uniform": f"{mean(layers, 'uniform_off_diagonal_sensitivity'):.2f}",
        "Diagonal over off-diagonal": over_seeds(ratios, ".1f"),
    }


def main(*studies: str) -> None:
    variants = {
        f"{study}: {name}": runs for study in studies for name, runs in runs_by_variant(study).items()
    }
    for figures in weights, sensitivities:
        rows = [{"Variant": name} | figures(runs) for name, runs in variants.items()]
        print(tabulate(rows, "keys", "pipe", disable_numparse=True), end="\n\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
