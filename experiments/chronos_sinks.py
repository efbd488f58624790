"""Does pretrained Chronos sink on traffic, and does its attention decide its error an hour ahead?

There is one window for each day of ten-sensors.h5, from a random sensor and time, so that windows are
nearly independent. Any arguments name the layers to probe, in place of all.
"""

import sys
from collections.abc import Sequence

import numpy as np
import torch
from chronos import BaseChronosPipeline
from tabulate import tabulate

from benchmarks.common import DATA
from stforecast.data.options import ReadOptions
from stforecast.diagnosis import Layer, probe
from stforecast.reading.read import read_series

MODEL, CONTEXT, HORIZON, DAY = "amazon/chronos-bolt-small", 512, 12, 288


def windows() -> torch.Tensor:
    """`[window, context + horizon]`, without those whose horizon has a gap."""
    speeds = read_series(DATA / "metr-la/ten-sensors.h5", ReadOptions(zeros="missing")).values[..., 0]
    rng, days = np.random.default_rng(0), np.arange(0, len(speeds) - CONTEXT - HORIZON - DAY, DAY)
    rows = (days + rng.integers(DAY, size=len(days)))[:, None] + np.arange(CONTEXT + HORIZON)
    drawn = torch.tensor(speeds[rows, rng.integers(speeds.shape[1], size=(len(days), 1))])
    return drawn[~drawn[:, CONTEXT:].isnan().any(1)]


def percent(effect: float, interval: Sequence[float]) -> str:
    return f"{100 * effect:+.1f}% ({100 * interval[0]:+.1f} to {100 * interval[1]:+.1f})"


def sunk_heads(layer: Layer) -> str:
    return "\n".join(
        f"{head}: {verdict} in {layer.sink_rate[head]:.0%}, "
        f"most on key {layer.head_attention[head].mean(0).argmax()} of {layer.size[1]}, "
        f"{percent(layer.head_effect[head], layer.head_effect_interval[head])}, "
        f"{layer.head_median_effect[head]:+.1%} in the median window"
        for head, verdict in enumerate(layer.head_verdicts)
        if verdict.endswith("sink")
    )


def main(*layers: str) -> None:
    model, speeds = BaseChronosPipeline.from_pretrained(MODEL).model, windows()
    levels = model.chronos_config.quantiles
    targets = torch.full((len(speeds), len(levels), model.chronos_config.prediction_length), torch.nan)
    targets[:, levels.index(0.5), :HORIZON] = speeds[:, CONTEXT:]
    found = probe(model, speeds[:, :CONTEXT], layers=layers or None, targets=targets, jacobians=False)
    rows = [
        {
            "layer": layer.name,
            "verdict": layer.verdict,
            "diagonal mass": layer.diagonal_mass,
            "(uniform)": layer.uniform_diagonal_mass,
            "sink rate": layer.sink_rate.mean(),
            "effect": percent(layer.effect["uniform"], layer.effect_interval["uniform"]),
            "sunk heads": sunk_heads(layer),
        }
        for layer in found.layers
    ]
    print(tabulate(rows, "keys", floatfmt=".3f"))
    together = percent(found.effect["uniform"], found.effect_interval["uniform"])
    print(f"All at once: {together}, on {len(speeds)} windows")


if __name__ == "__main__":
    main(*sys.argv[1:])
