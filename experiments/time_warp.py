"""Clock against SDPA cross-attention, at replaying a signal on a warped clock. All data is simulated.

    python -m experiments.time_warp [--figure FILE]

Both kinds get the same encoder, decoder and search for settings. Validation guides the search, at the
length ratios of training, and the winner is trained again with fresh seeds. Each seed's figures go to
results/time-warp.csv.
"""

import argparse
import functools
import itertools
import math
import random
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from scipy import stats
from torch import Tensor, nn

from experiments.per_seed import RESULTS
from experiments.warps import CHANNELS, SOURCE, Warp, draw, shares
from stforecast.nn import TemporalAttention

WIDTH, FREQUENCIES = 32, torch.tensor([0.25, 0.5, 1, 2, 4])
TRAINED_RATIOS, RATIOS = (0.8, 1, 1.25), (0.5, 1, 2)  # of the replay's length to the signal's
KINDS = {"parallel": ("sdpa", "clock"), "autoregressive": ("sdpa", "clock-causal")}
POSITIONS = ("index", "share")  # a step knows its number, or how far through its sequence it is
FED_NOISE = 0.3  # on the true past in training, so that the decoder learns to bear its own errors
SEEDS, STEPS, BATCH, TESTS = 5, 1000, 32, 512
VALIDATION_SEED, TEST_SEED, SEARCH_SEED = 1000, 1001, 1002


class Design(NamedTuple):
    decoding: str
    positions: str
    kind: str


class Recipe(NamedTuple):
    rate: float = 0.01
    sharpness: float = 10  # what the scores are multiplied by at the start

    def neighbours(self) -> list["Recipe"]:
        rates = [self._replace(rate=round(self.rate * factor, 9)) for factor in (1 / 4, 4)]
        return rates + [self._replace(sharpness=self.sharpness * factor) for factor in (1 / 8, 8)]


class Result(NamedTuple):
    error: float
    steps_off: float  # the attention's mean distance from the true step
    first_map: Tensor


class Replayer(nn.Module):
    """Nothing but the attention's output reaches the replay."""

    def __init__(self, design: Design, sharpness: float) -> None:
        super().__init__()
        self.design, where = design, 2 * len(FREQUENCIES)
        self.encoder = nn.GRU(CHANNELS + 1 + where, WIDTH // 2, batch_first=True, bidirectional=True)
        self.decoder = nn.GRU(CHANNELS + 1 + where, WIDTH, batch_first=True)
        self.attention, self.head = TemporalAttention(WIDTH, 1, design.kind), nn.Linear(WIDTH, CHANNELS)
        with torch.no_grad():
            if design.kind == "sdpa":
                self.attention.query.weight *= sharpness
            else:
                self.attention.scores.log_scale += math.log(sharpness)

    def where(self, count: int, steps: int) -> Tensor:
        times = shares(steps) * (steps / SOURCE if self.design.positions == "index" else 1)
        angles = math.pi * times[:, None] * FREQUENCIES
        return torch.cat([angles.sin(), angles.cos()], -1).expand(count, -1, -1)

    def forward(self, warp: Warp, past: Tensor) -> Tensor:
        """Each step is told the length ratio and, if autoregressive, the steps of `past` before it."""
        count, steps = past.shape[:2]
        memory, _ = self.encoder(torch.cat([warp.signal, warp.log_duration, self.where(count, SOURCE)], -1))
        before = nn.functional.pad(past, (0, 0, 1, -1)) * (self.design.decoding == "autoregressive")
        ratio = torch.full((count, steps, 1), math.log(steps / SOURCE))
        queries, _ = self.decoder(torch.cat([before, ratio, self.where(count, steps)], -1))
        return self.head(self.attention(queries, memory))

    def own_past(self, warp: Warp) -> Tensor:
        """The replay with nothing true fed back. Each round settles one more step."""
        past = torch.zeros_like(warp.replay)
        for _ in range(past.shape[1] if self.design.decoding == "autoregressive" else 0):
            past = self(warp, past)
        return past


def trained(design: Design, recipe: Recipe, seed: int) -> Replayer:
    torch.manual_seed(seed)
    model = Replayer(design, recipe.sharpness)
    generator, ratios = torch.Generator().manual_seed(seed), random.Random(seed)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, recipe.rate, STEPS)
    for _ in range(STEPS):
        warp = draw(BATCH, ratios.uniform(min(TRAINED_RATIOS), max(TRAINED_RATIOS)), generator)
        optimizer.zero_grad()
        past = warp.replay + FED_NOISE * torch.randn_like(warp.replay)
        (model(warp, past) - warp.replay).abs().mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
    return model.eval()


@torch.no_grad()
def tested(model: Replayer, ratio: float, seed: int) -> Result:
    warp, scores = draw(TESTS, ratio, torch.Generator().manual_seed(seed)), []
    past = model.own_past(warp)
    with model.attention.scores.register_forward_hook(lambda *call: scores.append(call[-1])):
        error = (model(warp, past) - warp.replay).abs().mean()
    maps = scores[0][0].softmax(1).permute(2, 0, 1)
    distance = (maps * (torch.arange(SOURCE) - warp.place[..., None]).abs()).sum(-1).mean()
    return Result(float(error), float(distance), maps[0])


def tuned(design: Design) -> Recipe:
    """Moves to the best neighbour until none is better, so that no winner is at the edge of a grid."""

    @functools.cache
    def error(recipe: Recipe) -> float:
        model = trained(design, recipe, SEARCH_SEED)
        errors = [tested(model, ratio, VALIDATION_SEED).error for ratio in TRAINED_RATIOS]
        return np.nan_to_num(np.mean(errors), nan=np.inf)

    best = Recipe()
    while (better := min(best, *best.neighbours(), key=error)) != best:
        best = better
    print(*design, best, f"{error(best):.3f}, of {error.cache_info().currsize} tried", flush=True)
    return best


def compared(sdpa: list[float], clock: list[float], form: str) -> str:
    """Both means, and the paired difference. The intervals of a column hold together at 95%."""
    change = 100 * np.subtract(clock, sdpa) / np.mean(sdpa)
    rows = len(KINDS) * len(POSITIONS) * len(RATIOS)
    half = stats.t.ppf(1 - 0.025 / rows, SEEDS - 1) * stats.sem(change)
    low, mean, high = change.mean() + np.array([-half, 0, half])
    return f"{np.mean(sdpa):{form}} | {np.mean(clock):{form}} | {mean:+.0f}% ({low:+.0f} to {high:+.0f})"


def print_table(results: dict[Design, dict[float, list[Result]]]) -> None:
    print("| Decoding | Positions | Ratio | MAE: SDPA | clock | change | Steps off: SDPA | clock | change |")
    print("|:--|:--|--:|--:|--:|--:|--:|--:|--:|")
    for decoding, positions, ratio in itertools.product(KINDS, POSITIONS, RATIOS):
        pair = [results[Design(decoding, positions, kind)][ratio] for kind in KINDS[decoding]]
        errors = compared(*([each.error for each in by_seed] for by_seed in pair), ".3f")
        steps_off = compared(*([each.steps_off for each in by_seed] for by_seed in pair), ".2f")
        print(f"| {decoding} | {positions} | {ratio} | {errors} | {steps_off} |")


def per_seed(recipes: dict[Design, Recipe], results: dict[Design, dict[float, list[Result]]]) -> pd.DataFrame:
    rows = []
    for design, by_ratio in results.items():
        settings = design._asdict() | recipes[design]._asdict()
        for ratio, by_seed in by_ratio.items():
            for seed, result in enumerate(by_seed):
                rows.append(
                    settings
                    | {"ratio": ratio, "seed": seed, "mae": result.error, "steps_off": result.steps_off}
                )
    return pd.DataFrame(rows)


def figure_of(results: dict[Design, dict[float, list[Result]]]) -> Figure:
    figure = Figure((13, 5.6), layout="constrained")
    panels = figure.subplots(len(RATIOS), len(results), sharex=True, sharey="row")
    for row, ratio in zip(panels, RATIOS, strict=True):
        place = draw(TESTS, ratio, torch.Generator().manual_seed(TEST_SEED)).place[0]
        row[0].set_ylabel(f"ratio {ratio}")
        for panel, by_ratio in zip(row, results.values(), strict=True):
            panel.imshow(by_ratio[ratio][0].first_map, aspect="auto", cmap="Blues", vmin=0, vmax=0.6)
            panel.plot(place, range(len(place)), color="darkorange", linewidth=1)
    for panel, design in zip(panels[0], results, strict=True):
        panel.set_title(f"{design.decoding}\n{design.kind}, {design.positions}", fontsize=10)
    figure.supxlabel("step of the signal (simulated; the line is the true alignment)", fontsize=10)
    figure.supylabel("step of the replay", fontsize=10)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure")
    out = parser.parse_args().figure
    recipes, results = {}, {}
    for decoding, positions in itertools.product(KINDS, POSITIONS):
        for design in (Design(decoding, positions, kind) for kind in KINDS[decoding]):
            recipes[design] = tuned(design)
            models = [trained(design, recipes[design], seed) for seed in range(SEEDS)]
            results[design] = {ratio: [tested(each, ratio, TEST_SEED) for each in models] for ratio in RATIOS}
    per_seed(recipes, results).to_csv(RESULTS / "time-warp.csv", index=False, float_format="%.5g")
    print_table(results)
    if out:
        figure_of(results).savefig(out, dpi=90)


if __name__ == "__main__":
    main()
