"""Running out of memory, foreseen where it can be, and explained."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from stforecast.errors import InputError
from stforecast.io.limits import GIB, free_memory
from stforecast.runs.problem import Problem
from stforecast.training.plan import Plan

REMEDY = "Lower --batch-size, then --window, model.width or model.blocks."


def check_step_fits(problem: Problem, plan: Plan) -> None:
    """The system kills a process that outgrows its memory, with no message. So refuse beforehand."""
    model, protocol, sensors = problem.config.model, problem.config.protocol, len(problem.record.sensors)
    if plan.device != "cpu" or model.foreign:
        return
    window, sequences = protocol.window, plan.batch_size * sensors
    # Floats that a step surely keeps: each sequence's activations, and the weights five times over.
    if model.name == "tts":
        scores = 0 if model.attention == "sdpa" and window > 32 else model.heads * window
        floats = sequences * model.blocks * window * (6 * model.width + model.feedforward + scores)
        floats += sequences * (model.graph_layers + 1) * 4 * model.hidden
        floats += 5 * model.blocks * model.width * (4 * model.width + 2 * model.feedforward)
        floats += 5 * model.hidden * (window * model.width + model.graph_layers * 2 * model.hidden + sensors)
    else:
        floats = sequences * 12_000 + 6 * sensors**2 if model.name == "graph-wavenet" else sequences * 1000
    needed = floats * (2 if plan.bf16 else 4) * plan.devices
    if needed > (free := free_memory()):
        raise InputError(
            f"A training step on {plan.batch_size} windows of {sensors:,} sensors needs at least "
            f"{needed / GIB:,.1f} GiB of memory, and {free / GIB:.1f} GiB is free. {REMEDY}"
        )


@contextmanager
def explaining_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # On a CPU, torch has no class of its own for this.
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error):
            raise InputError(f"Out of memory. {REMEDY}") from None
        raise
