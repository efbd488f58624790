"""What a researcher's work costs beside its model's own: a step, the probe, a study and a report.

The readings are simulated, and the model is a small custom one, on which any overhead shows most. Each figure
is a ratio of processor times. Run with OMP_NUM_THREADS=1.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pytorch_lightning as pl
import torch
from torch import Tensor, nn

import stforecast
from benchmarks.common import run
from benchmarks.saved_forecasts import DATA, MODEL, SIZES, write_readings

STEPS, BATCH, SEEDS = 100, 32, 3
SETTINGS = {"model": MODEL, "epochs": 1, "train.steps_per_epoch": STEPS, "batch_size": BATCH}
train = partial(stforecast.train, DATA, model=MODEL, config=SETTINGS, progress=False)


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def show(name: str, cost: float, baseline: float, beside: str) -> None:
    print(f"  {name:34}{cost:8.3f} s {cost / baseline:6.2f}x {beside}", flush=True)


class StepTimer(pl.Callback):
    """From the end of the first step to that of the last, with all that lies between steps."""

    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_train_batch_end(self, *_: Any) -> None:
        self.ends.append(time.process_time())

    @property
    def step(self) -> float:
        return (self.ends[-1] - self.ends[0]) / (len(self.ends) - 1)


def bare_step(model: nn.Module, readings: Tensor) -> float:
    """The same loss, optimiser and clip, on windows that are cut from one tensor."""
    optimizer, rows = torch.optim.AdamW(model.train().parameters()), torch.arange(24)
    features = torch.stack([((readings - readings.nanmean()) / 10).nan_to_num()] * 3, -1)

    def step() -> None:
        starts = torch.randint(len(features) - len(rows), (BATCH, 1))
        windows = features[starts + rows]
        optimizer.zero_grad()
        (model(windows[:, :12]) - windows[:, 12:, :, :1]).abs().mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5)
        optimizer.step()

    step()
    return sum(seconds(step) for _ in range(STEPS)) / STEPS


def training(trained: stforecast.Run, timer: StepTimer) -> None:
    readings = torch.tensor(pd.read_parquet(DATA).to_numpy("float32"))
    bare = bare_step(stforecast.load(trained.path, MODEL).model, readings)
    show("a training step", timer.step, bare, "one in a bare loop")
    probing = seconds(trained.probe)
    show("probe", probing, bare, "that step")
    show(
        "probe, the command",
        run("probe", trained.path, "--model", MODEL).processor_seconds,
        probing,
        "in Python",
    )


def studying(variants: int) -> None:
    rates = {f"rate-{rate}": {"learning_rate": rate / 1000} for rate in range(1, variants + 1)}
    design = {"data": DATA, "config": SETTINGS, "variants": rates, "seeds": list(range(SEEDS))}
    count = variants * SEEDS
    alone = sum(seconds(partial(train, out=f"alone-{seed}", seed=seed)) for seed in range(SEEDS)) / SEEDS
    study = partial(stforecast.study, design, "study", progress=False)
    show(f"a study of {count} runs", seconds(study), count * alone, "as many trainings")
    show("the same, when it is finished", seconds(study), alone, "one training")
    folders = sorted(Path("study/runs").glob("*/seed-*"))
    page, tables = (seconds(partial(stforecast.report, folders, out)) for out in ("all.html", "all.tex"))
    show(f"report of {count} runs, as a page", page, alone, "one training")
    show("the same as LaTeX", tables, page, "the page")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--variants", type=int, default=4, help="of the study, on the small data")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", stforecast.InputWarning)
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            write_readings(*SIZES[size])
            timer = StepTimer()
            trained = train(out="run", callbacks=timer)
            training(trained, timer)
            if size == "small":
                studying(arguments.variants)


if __name__ == "__main__":
    main()
