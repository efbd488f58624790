"""How trained attention changes with the window, from the study configs/studies/windows.yaml.

python -m experiments.decay windows
"""

import sys
from collections import Counter

import numpy as np

from experiments.differences import over_seeds
from experiments.per_seed import RunResult, runs_by_variant

WINDOWS = (12, 24, 48, 96)


def sensitivities(run: RunResult) -> dict[str, float]:
    (layer,) = run.layers
    off, uniform = layer.off_diagonal_sensitivity, layer.uniform_off_diagonal_sensitivity
    return {
        "Diagonal": layer.diagonal_sensitivity,
        "Off-diagonal": off,
        "If uniform": uniform,
        "Ratio": off / uniform,
    }


def exponents(figures: np.ndarray) -> list[str]:
    """For `[window, seed, figure]`: the log-log slopes, fitted seed by seed, with their 95% intervals."""
    slopes = (np.polyfit(np.log(WINDOWS), np.log(each), 1)[0] for each in figures.transpose(2, 0, 1))
    return [over_seeds(each.tolist(), "+.2f") for each in slopes]


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


def main(study: str) -> None:
    variants = runs_by_variant(study)
    for family in "residual", "no-residual":
        by_window = [variants[f"{family}-{window}"] for window in WINDOWS]
        figures = np.array([[list(sensitivities(run).values()) for run in runs] for runs in by_window])
        row(family, "Verdicts", "MAE", *sensitivities(by_window[0][0]))
        for window, runs, means in zip(WINDOWS, by_window, figures.mean(1), strict=True):
            counts = Counter(run.layers[0].verdict for run in runs)
            verdicts = ", ".join(f"{count} `{verdict}`" for verdict, count in counts.items())
            mae = np.mean([run.test_mae for run in runs])
            row(window, verdicts, f"{mae:.3f}", *(f"{each:.3g}" for each in means))
        row("exponent", "", "", *exponents(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
