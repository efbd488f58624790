"""Draws the validation curves of a study, with a line for each seed.

python -m experiments.curves diagonal docs/images/curves.png
"""

import sys

from matplotlib.figure import Figure

from experiments.per_seed import runs_by_variant


def main(study: str, out: str) -> None:
    variants = runs_by_variant(study)
    figure = Figure((2.6 * len(variants), 3), layout="constrained")
    panels = figure.subplots(1, len(variants), sharey=True)
    for panel, (name, runs) in zip(panels, variants.items(), strict=True):
        for run in runs:
            curve = run.val_mae_by_epoch
            panel.plot(range(1, len(curve) + 1), curve, marker=".", label=f"seed {run.seed}")
        panel.set(title=name, xlabel="epoch")
        panel.xaxis.get_major_locator().set_params(integer=True)
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("validation MAE")
    figure.legend(handles=panels[0].lines, loc="outside right center")
    figure.savefig(out, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
