"""How a run will be computed: the device, the batch, and which fast paths pay."""

import platform
from dataclasses import dataclass

import torch

from stforecast.errors import InputError
from stforecast.nn.attention import SHORT_WINDOW
from stforecast.runs.problem import Problem

BATCH_SEQUENCES = 3300  # windows times sensors in a step
LEAST_STEPS = 64  # in an epoch, so that short data still gets enough updates
LARGEST_BATCH = 128
LANES_FROM = 128  # sequences in a step
# Multiply-adds by the temporal blocks' linear layers over a run, from which compiling them repays its time.
COMPILE_FROM = 2e11


@dataclass(frozen=True)
class Plan:
    device: str
    devices: int
    batch_size: int  # on each device
    steps_per_epoch: int
    bf16: bool
    lanes: bool
    compile: bool

    def hardware(self) -> str:
        name = torch.cuda.get_device_name() if self.device == "cuda" else f"CPU ({platform.machine()})"
        return name if self.devices == 1 else f"{self.devices} x {name}"


def make_plan(problem: Problem) -> Plan:
    train, model = problem.config.train, problem.config.model
    gpus = torch.cuda.device_count()
    device = train.device if train.device != "auto" else "cuda" if gpus else "cpu"
    if device == "cuda" and gpus < train.devices:
        raise InputError(
            f"train.devices asks for {train.devices} GPUs, and torch finds {gpus}. "
            "Lower it, or use --set train.device=cpu."
        )
    windows, sensors = len(problem.split.train), len(problem.record.sensors)
    if windows < train.devices:
        raise InputError(f"train.devices is {train.devices}, with {windows} training windows. Lower it.")
    by_size = min(round(BATCH_SEQUENCES / sensors), windows // LEAST_STEPS, LARGEST_BATCH) // train.devices
    batch_size = min(train.batch_size or max(by_size, 1), windows // train.devices)
    steps = windows // (batch_size * train.devices)
    steps = min(train.steps_per_epoch or steps, steps)

    tokens = train.epochs * steps * batch_size * sensors * problem.config.protocol.window
    work = tokens * model.blocks * model.width * (4 * model.width + 2 * model.feedforward)
    ours = model.name == "tts"
    return Plan(
        device,
        train.devices,
        batch_size,
        steps,
        bf16=ours and has_bf16(device) if train.precision == "auto" else train.precision == "bf16",
        lanes=device == "cpu"
        and problem.config.protocol.window <= SHORT_WINDOW
        and batch_size * sensors >= LANES_FROM,
        compile=ours
        and (device == "cpu" and work >= COMPILE_FROM if train.compile == "auto" else train.compile),
    )


def has_bf16(device: str) -> bool:
    """Whether the hardware multiplies bf16 itself. Emulated, it is slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
