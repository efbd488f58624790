"""Draws the validation curves of a study, with a line for each seed.

python -m experiments.curves runs/diagonal docs/images/curves.png
"""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure


def main(folder: str, out: str) -> None:
    variants = json.loads(Path(folder, "summary.json").read_text())["variants"]
    figure = Figure((2.6 * len(variants), 3), layout="constrained")
    panels = figure.subplots(1, len(variants), sharey=True)
    for panel, (name, variant) in zip(panels, variants.items(), strict=True):
        for seed, curve in zip(variant["seeds"], variant["curves"], strict=True):
            panel.plot(range(1, len(curve) + 1), curve, marker=".", label=f"seed {seed}")
        panel.set(title=name, xlabel="epoch")
        panel.xaxis.get_major_locator().set_params(integer=True)
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("validation MAE")
    figure.legend(handles=panels[0].lines, loc="outside right center")
    figure.savefig(out, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
