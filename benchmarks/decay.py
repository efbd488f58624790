"""How trained attention changes with the window, from the study configs/studies/windows.yaml.

python benchmarks/decay.py runs/windows
"""

import json
import sys
from pathlib import Path

import numpy as np

from stforecast.evaluation.statistics import spread

WINDOWS = (12, 24, 48, 96)


def exponent(layers: list[dict], key: str) -> str:
    """The log-log slope over the windows, fitted seed by seed, with its 95% interval."""
    slopes = np.polyfit(np.log(WINDOWS), np.log([layer[key]["values"] for layer in layers]), 1)[0]
    found = spread(slopes.tolist())
    return f"{found.mean:+.2f} ({found.low:+.2f} to {found.high:+.2f})"


def main(folder: str) -> None:
    variants = json.loads(Path(folder, "summary.json").read_text())["variants"]
    print("| | Window | Verdicts | Diagonal mass, over uniform | Diagonal sensitivity | Off-diagonal |")
    print("|:--|--:|:--|--:|--:|--:|")
    for family in "residual", "no-residual":
        layers = [variants[f"{family}-{window}"]["attention"]["temporal.0"] for window in WINDOWS]
        for window, layer in zip(WINDOWS, layers, strict=True):
            verdicts = ", ".join(f"{count} {verdict}" for verdict, count in layer["verdicts"].items())
            mass, on, off = (
                layer[key]["mean"]
                for key in ("diagonal_mass", "diagonal_sensitivity", "off_diagonal_sensitivity")
            )
            print(f"| {family} | {window} | {verdicts} | {mass * window:.2f} | {on:.3g} | {off:.3g} |")
        slopes = (exponent(layers, f"{key}_sensitivity") for key in ("diagonal", "off_diagonal"))
        print(f"| {family} | exponent | | | {' | '.join(slopes)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
