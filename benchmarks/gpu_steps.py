"""A training step of the default model on a device: what each way of speeding it up gains, and a profile."""

import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from stforecast.data.batch import Batch
from stforecast.nn import attention
from stforecast.runs.fit import pipeline
from stforecast.runs.fit.problem import Problem
from stforecast.training.checkpoint import Checkpoint
from stforecast.training.loss import summed_loss
from stforecast.training.module import Learner
from stforecast.training.ranks import ALONE

STEPS = 10  # in a round, between two waits for the device
MOST_WINDOWS = 4000  # that the steps draw from
LARGEST_ON_CPU = 8  # times the default batch
LOSS_GAP = 0.02  # from that of the plain way on the same batch, as a share


class Way(NamedTuple):
    bf16: bool = False
    data: str = "host"  # or pinned, or device
    fused: bool = False
    compiled: str | None = None  # blocks or whole
    batches: int = 1  # times the default batch


WAYS = {
    "float32": Way(),
    "bf16": Way(bf16=True),
    "pinned batches": Way(data="pinned"),
    "data on the device": Way(data="device"),
    "fused attention": Way(fused=True),
    "eight times the batch": Way(batches=8),
    "64 times the batch": Way(batches=64),
    "64 times the batch in bf16": Way(bf16=True, batches=64),
    "float32 again": Way(),  # shows how much the timings vary
    "compiled blocks": Way(compiled="blocks"),
    "compiled whole": Way(compiled="whole"),
    "all together": Way(bf16=True, data="device", fused=True, compiled="whole"),
}


def batches(problem: Problem, way: Way, size: int, device: torch.device) -> Iterator[Batch[Tensor]]:
    windows, count = problem.windows(), min(len(problem.split.train), MOST_WINDOWS)
    order = np.random.default_rng(0).integers(count, size=(1000, size))
    if way.data == "device":
        rows, targets = count + problem.split.span, problem.series.targets
        held = windows.series.values[:rows], windows.calendar[:rows], order, range(problem.split.span)
        values, calendar, chosen, span = (torch.tensor(np.array(each), device=device) for each in held)
        for starts in chosen:
            past, ahead = (starts[:, None] + span).split([windows.window, windows.horizon], 1)
            yield Batch.of(values[past], calendar[past], targets=values[ahead][..., :targets])
    for starts in order:
        batch = windows[starts].map(torch.from_numpy)
        batch = batch.map(Tensor.pin_memory) if way.data == "pinned" else batch
        yield batch.map(lambda each: each.to(device, non_blocking=True))


def stepper(problem: Problem, way: Way) -> tuple[Callable[[], Tensor], int]:
    """A step that returns its loss, and the windows in it. With no dropout, all ways take the same steps."""
    plan = pipeline._plan(problem, ALONE)
    plan, device = replace(plan, compile=False), ALONE.device(plan.device)
    learner = (
        Learner(pipeline._untrained(problem, None), problem.config, plan, Checkpoint()).to(device).train()
    )
    forecaster, optimizer = learner.forecaster, learner.configure_optimizers()["optimizer"]
    for part in {"blocks": forecaster.model.worth_compiling(), "whole": [forecaster]}.get(way.compiled, ()):
        part.compile(dynamic=False)
    source = batches(problem, way, size := plan.batch_size * way.batches, device)

    def step() -> Tensor:
        batch = next(source)
        with torch.autocast(device.type, torch.bfloat16, enabled=way.bf16):
            forecast = forecaster(batch)
        loss = summed_loss(forecast, batch, forecaster.target_std) / forecast.median.numel()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(forecaster.parameters(), problem.config.train.clip, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step, size


def timed(problem: Problem, way: Way, rounds: int) -> dict[str, float]:
    torch.compiler.reset()
    with patch.object(attention, "SHORT_WINDOW", 0 if way.fused else attention.SHORT_WINDOW):
        (step, size), start = stepper(problem, way), time.perf_counter()
        figures, seconds = (
            {"first_loss": float(step()), "first_step_seconds": time.perf_counter() - start},
            [],
        )
        for _ in range(1 + rounds):
            start = time.perf_counter()
            float([step() for _ in range(STEPS)][-1])  # reading the loss waits for the device
            seconds.append((time.perf_counter() - start) / STEPS)
    each = float(np.median(seconds[1:]))
    return figures | {"step_seconds": each, "windows_a_second": size / each}


def compare_steps(problem: Problem, rounds: int, whole: bool) -> Iterator[tuple[str, Any]]:
    """A way that fails is reported, and the rest go on. Compiling the `whole` model takes minutes."""
    model = problem.config.model.model_copy(update={"dropout": 0})
    problem = replace(problem, config=problem.config.model_copy(update={"model": model}))
    on_gpu, plain, failed = problem.config.train.device == "cuda", {}, []
    yield from profile(stepper(problem, Way())[0], on_gpu)
    for name, way in WAYS.items():
        wants_gpu = way.data == "pinned" or way.batches > LARGEST_ON_CPU
        if (wants_gpu and not on_gpu) or (way.compiled == "whole" and not whole):
            continue
        try:
            figures = timed(problem, way, rounds)
            plain = plain or figures
            yield name, figures | {"speed": figures["windows_a_second"] / plain["windows_a_second"]}
            if way.batches == 1 and not abs(figures["first_loss"] / plain["first_loss"] - 1) < LOSS_GAP:
                failed.append(name)
        except Exception as error:
            yield name, f"{type(error).__name__}: {str(error)[:1000]}"
            failed.append(name)
    if failed:
        raise SystemExit(f"These failed, or gave another loss than float32: {', '.join(failed)}")


def profile(step: Callable[[], Tensor], on_gpu: bool) -> Iterator[tuple[str, Any]]:
    float(step())
    with torch.profiler.profile() as profiler:
        float([step() for _ in range(STEPS)][-1])
    for kind in ("self_cpu_time_total", "self_device_time_total")[: 1 + on_gpu]:
        yield kind, profiler.key_averages().table(kind, row_limit=20, max_name_column_width=50).splitlines()
    if on_gpu:
        torch.cuda.set_sync_debug_mode("warn")  # which itself warns, of being a prototype
        with warnings.catch_warnings(record=True, action="always") as waits:
            step()
        torch.cuda.set_sync_debug_mode("default")
        yield "waits in a step", Counter(f"{Path(each.filename).name}:{each.lineno}" for each in waits)
