"""A study's errors and paired differences, from its per-seed results.

python -m experiments.differences diagonal
"""

import sys
from collections import Counter

import numpy as np
from tabulate import tabulate

from experiments.per_seed import RunResult, runs_by_variant
from stforecast.evaluation.statistics import Blocks, Difference, compare, spread


def over_seeds(values: list[float], form: str) -> str:
    """The mean, with its 95% interval."""
    found = spread(values)
    return f"{found.mean:{form}} ({found.low:{form}} to {found.high:{form}})"


def difference(runs: list[RunResult], references: list[RunResult], comparisons: int) -> Difference:
    """The test that `stforecast study` makes."""
    ours, theirs = (
        np.array([[run.block_errors, run.block_counts] for run in side]) for side in (runs, references)
    )
    return compare(ours, theirs, Blocks(ours.shape[-1], runs[0].test_days), comparisons)


def errors(runs: list[RunResult]) -> dict[str, object]:
    by_step = np.mean([run.test_mae_by_step for run in runs], 0)
    overall = spread([run.test_mae for run in runs])
    return {
        "Chosen": ", ".join(f"{value:g}" for value in runs[0].point.values()),
        "Seeds": len(runs),
        "MAE at 3 / 6 / 12": " / ".join(
            f"{by_step[step - 1]:.3f}" for step in (3, 6, 12) if step <= len(by_step)
        ),
        "Overall": f"{overall.mean:.3f} ± {overall.sd:.3f}",
        "Validation": f"{np.mean([run.val_mae for run in runs]):.3f}",
    }


def change(found: Difference) -> dict[str, object]:
    mean, low, high = map(found.percent, (found.mean, found.low, found.high))
    if low is None:
        return {"Difference": f"{mean:+.2f}% ({found.verdict})"}
    return {
        "Difference": f"{mean:+.2f}% ({low:+.2f} to {high:+.2f})",
        "Detectable": f"{found.percent(found.detectable):.1f}%",
    }


def attention(runs: list[RunResult]) -> list[dict[str, object]]:
    rows = []
    for by_seed in zip(*(run.layers for run in runs), strict=True):
        masses = [layer.diagonal_mass for layer in by_seed]
        rows.append(
            {
                "Layer": by_seed[0].name,
                "Verdicts": dict(Counter(layer.verdict for layer in by_seed)),
                "Diagonal mass": "" if None in masses else f"{np.mean(masses):.3f}",
                "Effect": over_seeds([layer.effect for layer in by_seed], "+.1%"),
            }
        )
    return rows


def main(study: str) -> None:
    variants = runs_by_variant(study)
    comparisons = sum(runs[0].reference is not None for runs in variants.values())
    error_rows, attention_rows = [], []
    for name, runs in variants.items():
        row = {"Variant": name} | errors(runs)
        if reference := runs[0].reference:
            row |= {"Against": reference} | change(difference(runs, variants[reference], comparisons))
        error_rows.append(row)
        attention_rows += [{"Variant": name} | layer for layer in attention(runs)]
    for rows in error_rows, attention_rows:
        print(tabulate(rows, "keys", "pipe", disable_numparse=True), end="\n\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
