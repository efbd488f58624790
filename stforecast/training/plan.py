"""How a run will be computed: the device, the batch, which fast paths pay, and whether it fits in memory."""

import platform
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from stforecast.config import Config, TrainConfig
from stforecast.errors import InputError, InputWarning
from stforecast.io.limits import GIB, free_memory
from stforecast.models.base import Task
from stforecast.models.lookup import find_model
from stforecast.models.pretrained.almanac import blocks_in
from stforecast.training.ranks import ALONE, Ranks

BATCH_SEQUENCES = 2400  # windows times sensors in a step
LEAST_STEPS = 64  # in an epoch, so that short data still gets enough updates
LARGEST_BATCH = 128
MANY_WINDOWS, MANY_SEQUENCES = 10_000, 100_000
EPOCH_SEQUENCES = 20_000_000  # on a device, at most; of more, each epoch draws its own sample
HISTORY_COST = 4  # a sequence with a history takes about so many times the work
LIKE_DAYS_COST = 2  # likewise, for each block of the pretrained model
FEWEST_FINE_TUNING_STEPS, MOST_FINE_TUNING_STEPS = 16, 1024  # in an epoch
THINNER_IF_MANY = 1.5  # beyond MANY_SEQUENCES in all
SHARED_STEPS = 8  # with a history, an epoch takes one window for every so many steps of the horizon
VALIDATION_STRIDE = 5  # and then validates on every fifth, which meets every hour of the day
COMPILE_FROM = 2e11  # multiply-adds in the compiled parts over a run, from which compiling repays its time
MOST_PROBED = 2000  # sensors. The probe takes 75 kB for each, and 300 kB with a profile of 5-minute slots
TO_SAVE_MEMORY = "Lower --batch-size, then --window, model.width or model.blocks."


@dataclass(frozen=True)
class Plan:
    device: str
    devices: int  # on all machines
    batch_size: int  # on each device
    steps_per_epoch: int
    validation_stride: int
    bf16: bool
    compile: bool

    def hardware(self) -> str:
        name = torch.cuda.get_device_name() if self.device == "cuda" else f"CPU ({platform.machine()})"
        return name if self.devices == 1 else f"{self.devices} x {name}"


def make_plan(config: Config, task: Task, windows: int, ranks: Ranks = ALONE) -> Plan:
    """For so many training windows."""
    train, model = config.train, find_model(config.model.name)
    device, cost = choose_device(train, ranks), model.cost(task, config.model)
    devices, here = (train.devices,) * 2 if ranks.size == 1 else (ranks.size, ranks.here)
    if windows < devices:
        raise InputError(f"{devices} devices are more than the {windows} training windows. Use fewer.")
    sequences = task.sensors * (HISTORY_COST if task.lags else 1)
    if task.like_days:
        sequences = task.sensors * LIKE_DAYS_COST * task.targets * blocks_in(task.horizon)
    fine_tuning = _fine_tuning_steps(windows / task.steps_per_day) if model.is_pretrained else 0
    least_steps = max(LEAST_STEPS, fine_tuning)
    by_size = min(round(BATCH_SEQUENCES / sequences), windows // least_steps, LARGEST_BATCH) // devices
    batch_size = min(train.batch_size or max(by_size, 1), windows // devices)
    steps = windows // (batch_size * devices)
    thinned = max(int(steps / _thinning(task, windows)), LEAST_STEPS)
    stride = VALIDATION_STRIDE if thinned < steps and windows > MANY_WINDOWS else 1
    thinned = min(thinned, max(EPOCH_SEQUENCES // (batch_size * task.sensors), LEAST_STEPS))
    steps = min(train.steps_per_epoch or fine_tuning or thinned, steps)

    bf16 = (
        model.tolerates_bf16 and has_bf16(device) if train.precision == "auto" else train.precision == "bf16"
    )
    repays = device == "cpu" and train.epochs * steps * batch_size * cost.compilable_work >= COMPILE_FROM

    # The system kills a process that outgrows its memory, with no message. So refuse beforehand.
    floats = (batch_size * cost.floats_per_window + cost.floats) * train.members
    needed = floats * (2 if bf16 else 4) * here
    if device == "cpu" and needed > (free := free_memory()):
        raise InputError(
            f"A training step on {batch_size} windows of {task.sensors:,} sensors needs at least "
            f"{needed / GIB:,.1f} GiB of memory, and {free / GIB:.1f} GiB is free. {TO_SAVE_MEMORY}"
        )
    compiled = repays if train.compile == "auto" else train.compile
    compiled = compiled and not config.model.needs_regularize  # its cure watches each call as it runs
    return Plan(device, devices, batch_size, steps, stride, bf16, compiled)


def _fine_tuning_steps(days: float) -> int:
    """They grow faster than the days, since many steps would learn a few days by heart."""
    return min(max(round(1.5 * days**1.5), FEWEST_FINE_TUNING_STEPS), MOST_FINE_TUNING_STEPS)


def _thinning(task: Task, windows: int) -> float:
    """Neighbouring windows share all but one of their targets, so a long horizon needs one in so many."""
    if not task.lags or task.horizon < 2 * SHARED_STEPS:
        return 1
    return task.horizon // SHARED_STEPS * (THINNER_IF_MANY if windows * task.sensors > MANY_SEQUENCES else 1)


def agree_on_plan(own: Plan, ranks: Ranks) -> Plan:
    """That of the first process, once each is known to have a device of its kind to itself."""
    if ranks.size == 1:
        return own
    on_gpu = own.device == "cuda"
    gpus = ranks.gathered(str(torch.cuda.get_device_properties(ranks.device("cuda")).uuid) if on_gpu else "")
    if any(gpus) and not all(gpus):
        raise InputError(
            f"Process {gpus.index('')} has no GPU that it can use, and others have. "
            "Leave its machine out, or use --set train.device=cpu."
        )
    if on_gpu and len({*gpus}) < ranks.size:
        raise InputError(f"{ranks.size} processes have {len({*gpus})} GPUs between them. Start one for each.")
    return ranks.from_first(own)


def choose_device(train: TrainConfig, ranks: Ranks = ALONE) -> str:
    gpus = 0 if train.device == "cpu" else torch.cuda.device_count()
    if not gpus and train.device != "cuda":
        return "cpu"
    if gpus and (fault := _gpu_fault(ranks.device("cuda"))):
        if train.device == "cuda":
            raise InputError(f"torch lists a GPU but cannot use it ({fault}). Use --set train.device=cpu.")
        warnings.warn(
            f"Training on the CPU, since torch cannot use the GPU: {fault}", InputWarning, stacklevel=1
        )
        return "cpu"
    if gpus < (1 if ranks.launcher else train.devices):
        raise InputError(
            f"train.devices asks for {train.devices} GPUs, and torch finds {gpus}. "
            "Lower it, or use --set train.device=cpu."
        )
    return "cuda"


def _gpu_fault(gpu: torch.device) -> str | None:
    """A GPU can be listed though its driver is too old, or this torch has no kernels for it."""
    try:
        torch.ones(1, device=gpu).add(1).item()
    except Exception as error:  # torch raises RuntimeError, AssertionError and classes of its own
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None


def has_bf16(device: str) -> bool:
    """Whether the hardware multiplies bf16 itself. Emulated, it is slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


@contextmanager
def explaining_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # On a CPU, torch has no class of its own for this.
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error):
            raise InputError(f"Out of memory. {TO_SAVE_MEMORY}") from None
        raise
