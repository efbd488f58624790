"""Do STAEformer's position sinks cost it accuracy? It is retrained with and without a spare key.

python -m experiments.staeformer_sinks CHECKOUT DATA

CHECKOUT is your own copy of https://github.com/XDZhelheim/STAEformer, whose model needs torchinfo.
Repeat the command to go on after a stop, or to add seeds. The variants are:

plain      the authors' class, as it is
spare-key  with a spare key in each temporal head. Its sink rates show whether the cure took
held       a control: every temporal head reads the oldest step alone, which is the worst sink there is
stale      a control: the last reading repeats the one before it, a harm that the seeds should detect
"""

import argparse
import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pandas as pd
import torch
from tabulate import tabulate
from torch import Tensor, nn

import stforecast
from stforecast.diagnosis import Diagnosis
from stforecast.evaluation.statistics import spread
from stforecast.runs.store.folder import RunFolder

SPARE_SHARE = 0.8  # the start from which a sink moved most often in `probe_spare_key`
NO_SENSITIVITY = 1e-9  # an effort that allows none; only the maps and the effects are needed


def plain(sensors: int, window: int, horizon: int) -> nn.Module:
    return resolve_name("STAEformer:STAEformer")(sensors, window, horizon)


def held(sensors: int, window: int, horizon: int) -> nn.Module:
    model = plain(sensors, window, horizon)
    for layer in model.attn_layers_t:
        layer.attn.register_forward_pre_hook(_oldest_step_alone)
    return model


def _oldest_step_alone(attention: nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    query, key, value = arguments  # [batch, sensor, step, width]
    return query, key[:, :, :1], value[:, :, :1]


def stale(sensors: int, window: int, horizon: int) -> nn.Module:
    model = plain(sensors, window, horizon)
    model.register_forward_pre_hook(_without_the_last_reading)
    return model


def _without_the_last_reading(model: nn.Module, arguments: tuple[Tensor, ...]) -> Tensor:
    (x,) = arguments  # [batch, step, sensor, channel]
    readings = torch.cat([x[:, :-1, :, :1], x[:, -2:-1, :, :1]], 1)
    return torch.cat([readings, x[..., 1:]], -1)


VARIANTS: dict[str, dict[str, Any]] = {
    "plain": {"model": plain},
    "spare-key": {"model": plain, "spare_key": True, "model.spare_share": SPARE_SHARE},
    "held": {"model": held},
    "stale": {"model": stale},
}
PROBED = ("plain", "spare-key")


def trained_figures(variant: str, seed: int, arguments: argparse.Namespace) -> dict[str, Any]:
    """One row of the results. A finished run is only read."""
    folder = arguments.out / variant / f"seed-{seed}"
    recipe = {
        "train.epochs": arguments.epochs,
        "train.steps_per_epoch": arguments.steps_per_epoch,
        "train.batch_size": 16,
        "train.precision": arguments.precision,
    }
    run = stforecast.train(
        arguments.data, out=folder, config=recipe, seed=seed, probe=False, resume=True, **VARIANTS[variant]
    )
    row = {"variant": variant, "seed": seed}
    row |= {f"{split}_mae": run.metrics[split]["model"]["overall"]["mae"] for split in ("val", "test")}
    if variant in PROBED:
        row |= sink_figures(
            RunFolder(folder).probe or run.probe(effort=NO_SENSITIVITY, windows=arguments.windows)
        )
    return row


def sink_figures(diagnosis: Diagnosis) -> dict[str, Any]:
    figures = {}
    for number, layer in enumerate(diagnosis.layers):
        figures[f"verdict_{number}"] = layer.verdict
        figures[f"sink_rate_{number}"] = layer.mean_sink_rate
        figures[f"spare_mass_{number}"] = layer.spare_mass.mean()
        figures[f"effect_{number}"] = layer.effect["uniform"] if layer.effect else None
    return figures


def summary(results: pd.DataFrame) -> str:
    """Each difference is from the plain run of the same seed, with a 95% t interval over the seeds."""
    reference = results[results["variant"] == "plain"].set_index("seed")
    rows = []
    for variant, runs in results.set_index("seed").groupby("variant", sort=False):
        row = {"variant": variant, "test MAE": f"{runs['test_mae'].mean():.3f}"}
        for split in ("val", "test") if variant != "plain" else ():
            change = spread(list(runs[f"{split}_mae"] / reference[f"{split}_mae"] - 1))
            interval = "" if change.low is None else f" ({change.low:+.2%} to {change.high:+.2%})"
            row[f"{split} difference"] = f"{change.mean:+.2%}{interval}"
        if variant in PROBED:
            rates = runs.filter(like="sink_rate").mean()
            row["sink rate by layer"] = " / ".join(f"{rate:.0%}" for rate in rates)
        rows.append(row)
    return tabulate(rows, "keys", "pipe", disable_numparse=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("data")
    parser.add_argument("--out", type=Path, default=Path("runs/staeformer-sinks"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--steps-per-epoch", type=int)
    parser.add_argument("--precision", choices=["bf16", "float32"], default="bf16")
    parser.add_argument("--windows", type=int, default=128, help="of validation, for the probe")
    arguments = parser.parse_args()
    source = arguments.checkout / "model"
    if not (source / "STAEformer.py").is_file():
        parser.error(f"{source / 'STAEformer.py'}: no such file. Give the root of the authors' repository.")
    sys.path.insert(0, str(source))

    rows = []
    for seed in arguments.seeds:  # outermost, so that a stop leaves whole pairs
        for variant in dict.fromkeys(["plain", *arguments.variants]):
            rows.append(trained_figures(variant, seed, arguments))
            pd.DataFrame(rows).to_csv(arguments.out / "results.csv", index=False, float_format="%.5g")
    print(summary(pd.DataFrame(rows)))


if __name__ == "__main__":
    main()
