"""The probe's cost on the default model, as a multiple of one training step on the same windows.

Times are processor time, so other work on the machine matters little. Run with OMP_NUM_THREADS=1.
"""

import resource
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
from scipy import sparse

from stforecast.diagnosis import probe
from stforecast.nn import TimeThenSpace

SENSORS, WINDOWS, STEPS = 207, 32, 12
EDGES = 1515  # as METR-LA's graph has


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def main() -> None:
    torch.manual_seed(0)
    adjacency = sparse.csr_array((torch.rand(SENSORS, SENSORS) < EDGES / SENSORS**2).float().numpy())
    model = TimeThenSpace(SENSORS, STEPS, STEPS, adjacency=adjacency)
    inputs = torch.ones(WINDOWS, STEPS, SENSORS, 4)
    inputs[..., 0].normal_()
    inputs[..., 1] = torch.rand(WINDOWS, 1, 1)
    targets = torch.randn(WINDOWS, STEPS, SENSORS, 1)
    optimizer = torch.optim.AdamW(model.parameters())

    def step() -> None:
        optimizer.zero_grad()
        (model(inputs) - targets).abs().mean().backward()
        optimizer.step()

    baseline = statistics.median([seconds(step) for _ in range(9)][2:])
    print(f"{'one training step':24}{baseline:6.2f} s")
    for name, options in {
        "probe, jacobians=False": {"jacobians": False},
        "probe": {},
        "with targets": {"targets": targets},
        "with targets and roads": {"targets": targets, "adjacency": adjacency},
    }.items():
        cost = seconds(partial(probe, model, inputs, progress=False, **options))
        print(f"{name:24}{cost:6.2f} s {cost / baseline:6.1f} steps")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux counts KiB
    print(f"{'peak memory':24}{peak / 1e9:6.2f} GB")


if __name__ == "__main__":
    main()
