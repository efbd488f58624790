"""Clock against SDPA cross-attention, at aligning a sequence with a time-warped copy. All data is simulated.

    python benchmarks/time_warp.py [FIGURE]

The memory is a smooth random signal. The queries are a noisy copy of half its channels, on a random, monotone
clock, and the target is the other half on that clock. So the task takes alignment, and not only denoising.
"""

import math
import sys
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy import stats
from torch import Tensor, nn

from stforecast.nn import TemporalAttention

SOURCE, CHANNELS, WIDTH, WAVES, NOISE = 24, 4, 32, 6, 0.7
RATIOS = (0.5, 1, 2)  # of the copy's length to the source's; training sees only 1
POSITIONS = ("index", "share")  # a step knows its number, or how far through its sequence it is
KINDS = ("sdpa", "clock")
SEEDS, STEPS, BATCH, TESTS = 5, 400, 32, 512


class Task(NamedTuple):
    source: Tensor
    copy: Tensor
    target: Tensor
    place: Tensor  # of each step of the copy, in steps of the source


def draw(count: int, ratio: float, generator: torch.Generator) -> Task:
    def normal(*shape: int) -> Tensor:
        return torch.randn(count, *shape, generator=generator)

    def waves(times: Tensor, weights: Tensor) -> Tensor:
        angles = math.pi * times[..., None] * torch.arange(1, weights.shape[1] // 2 + 1)
        return torch.cat([angles.sin(), angles.cos()], -1) @ weights / math.sqrt(weights.shape[1] / 2)

    signal, steps = normal(2 * WAVES, 2 * CHANNELS), round(ratio * SOURCE)
    rate = (0.6 * waves(shares(steps), normal(6, 1)))[..., 0].exp()
    clock = (rate.cumsum(1) - rate / 2) / rate.sum(1, keepdim=True)
    shown, target = waves(clock, signal).chunk(2, -1)
    copy = shown + NOISE * normal(steps, CHANNELS)
    return Task(waves(shares(SOURCE), signal), copy, target, clock * SOURCE - 0.5)


def shares(steps: int) -> Tensor:
    return (torch.arange(steps) + 0.5) / steps


class Aligner(nn.Module):
    def __init__(self, kind: str, positions: str) -> None:
        super().__init__()
        self.positions = positions
        self.encoders = nn.ModuleList(
            nn.Sequential(nn.Conv1d(channels + 8, WIDTH, 3, padding=1), nn.GELU(), nn.Conv1d(WIDTH, WIDTH, 1))
            for channels in (CHANNELS, 2 * CHANNELS)
        )
        self.attention = TemporalAttention(WIDTH, 1, kind)
        self.head = nn.Linear(WIDTH, CHANNELS)

    def encode(self, side: int, x: Tensor) -> Tensor:
        times = shares(x.shape[1]) * (x.shape[1] / SOURCE if self.positions == "index" else 1)
        angles = math.pi * times[:, None] * torch.tensor([0.5, 1, 2, 4])
        where = torch.cat([angles.sin(), angles.cos()], -1).expand(len(x), -1, -1)
        return self.encoders[side](torch.cat([x, where], -1).mT).mT

    def forward(self, task: Task) -> Tensor:
        return self.head(self.attention(self.encode(0, task.copy), self.encode(1, task.source)))


def trained(kind: str, positions: str, seed: int) -> Aligner:
    torch.manual_seed(seed)
    model, generator = Aligner(kind, positions), torch.Generator().manual_seed(seed)
    # A clock's scale is a logarithm with far to go, so it takes larger steps than the weights.
    groups = [
        {"params": [value for name, value in model.named_parameters() if ("log_scale" in name) == scale]}
        for scale in (False, True)
    ]
    optimizer = torch.optim.AdamW(groups, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, [1e-2, 5e-2], STEPS)
    for _ in range(STEPS):
        task = draw(BATCH, 1, generator)
        optimizer.zero_grad()
        (model(task) - task.target).abs().mean().backward()
        optimizer.step()
        schedule.step()
    return model.eval()


@torch.no_grad()
def tested(model: Aligner, task: Task) -> tuple[float, float, Tensor]:
    """The MAE, the attention's mean distance from the true step, and its maps `[sequence, query, key]`."""
    scores: list[Tensor] = []
    with model.attention.scores.register_forward_hook(lambda *call: scores.append(call[-1])):
        error = (model(task) - task.target).abs().mean()
    maps = scores[0][0].softmax(1).permute(2, 0, 1)
    distance = (maps * (torch.arange(SOURCE) - task.place[..., None]).abs()).sum(-1).mean()
    return float(error), float(distance), maps


def compared(by_seed: np.ndarray, form: str) -> str:
    """`[kind, seed]` to both means, and the paired difference. The table's intervals hold together at 95%."""
    sdpa, clock = by_seed
    change = 100 * (clock - sdpa) / sdpa.mean()
    half = stats.t.ppf(1 - 0.025 / (2 * len(POSITIONS) * len(RATIOS)), SEEDS - 1) * stats.sem(change)
    low, mean, high = change.mean() + np.array([-half, 0, half])
    return f"{sdpa.mean():{form}} | {clock.mean():{form}} | {mean:+.0f}% ({low:+.0f} to {high:+.0f})"


def main(out: str | None = None) -> None:
    tasks = {ratio: draw(TESTS, ratio, torch.Generator().manual_seed(1000)) for ratio in RATIOS}
    figure = Figure((10.5, 5.6), layout="constrained")
    panels = figure.subplots(len(RATIOS), len(POSITIONS) * len(KINDS), sharex=True)
    print("| Positions | Ratio | MAE: SDPA | clock | difference | Steps off: SDPA | clock | difference |")
    print("|:--|--:|--:|--:|--:|--:|--:|--:|")
    for group, positions in enumerate(POSITIONS):
        models = [[trained(kind, positions, seed) for seed in range(SEEDS)] for kind in KINDS]
        for row, (ratio, task) in enumerate(tasks.items()):
            results = [[tested(model, task) for model in by_seed] for by_seed in models]
            errors, distances = np.moveaxis([[each[:2] for each in by_seed] for by_seed in results], 2, 0)
            figures = (compared(errors, ".3f"), compared(distances, ".2f"))
            print(f"| {positions} | {ratio} | {' | '.join(figures)} |")
            for column, (kind, by_seed) in enumerate(zip(KINDS, results, strict=True)):
                panel = panels[row, group * len(KINDS) + column]
                panel.imshow(by_seed[0][2][0], aspect="auto", cmap="Blues", vmin=0, vmax=0.6)
                panel.plot(task.place[0], range(task.place.shape[1]), color="darkorange", linewidth=1)
                panel.set_title(f"{kind}, {positions}, ratio {ratio}", fontsize=10)
    figure.supxlabel("step of the source (simulated; the line is the true alignment)", fontsize=10)
    figure.supylabel("step of the copy", fontsize=10)
    if out:
        figure.savefig(out, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
