"""How often a study claims a difference that is not there, and finds one that is. All scores are simulated.

python benchmarks/false_claims.py [TRIALS]
"""

import sys
from dataclasses import dataclass

import numpy as np
from scipy import signal, stats

from stforecast.evaluation.statistics import block_count, compare

DAY, SPAN, MAE = 288, 12, 3.0


@dataclass(frozen=True)
class World:
    """Each effect is a standard deviation, as a share of the MAE."""

    seeds: int = 5
    windows: int = 24 * DAY
    comparisons: int = 1
    seed_effect: float = 0.005  # of one run, at all times
    time_effect: float = 0.05  # of one variant at one time, whatever the seed
    run_effect: float = 0.05  # of one run at one time
    memory: float = 0.9  # of the last two, from one step to the next


WORLDS = {
    "5 seeds, 24 days": World(),
    "the same, 4 comparisons": World(comparisons=4),
    "3 seeds": World(seeds=3),
    "2 seeds": World(seeds=2),
    "seeds matter most": World(seed_effect=0.02),
    "time matters most": World(seed_effect=0.0),
    "1.4 days": World(windows=400),
    "1.4 days, effects that last 8 hours": World(windows=400, memory=0.99),
}


def drift(rng: np.random.Generator, shape: tuple[int, ...], memory: float) -> np.ndarray:
    """Stationary AR(1) noise of variance 1, averaged over each window's targets, so neighbours overlap."""
    shocks = rng.standard_normal((*shape[:-1], shape[-1] + SPAN))
    shocks[..., 1:] *= np.sqrt(1 - memory**2)
    sums = signal.lfilter([1], [1, -memory], shocks).cumsum(-1)
    return (sums[..., SPAN:] - sums[..., :-SPAN]) / SPAN


def simulated_errors(world: World, gain: float, rng: np.random.Generator) -> np.ndarray:
    """`[variant, seed, sum or count, window]`. Variant 0 is the reference; `gain` lowers the others' MAE."""
    variants, windows = world.comparisons + 1, world.windows
    counts = SPAN * rng.binomial(10, 0.92, windows)  # ten sensors, with gaps
    traffic = MAE * (1 + 0.5 * np.sin(2 * np.pi * np.arange(windows) / DAY))
    factor = (
        1
        + world.seed_effect * rng.standard_normal((variants, world.seeds, 1))
        + world.time_effect * drift(rng, (variants, 1, windows), world.memory)
        + world.run_effect * drift(rng, (variants, world.seeds, windows), world.memory)
    )
    factor[1:] -= gain
    return np.stack(np.broadcast_arrays(counts * traffic * factor, counts), 2)


def trials(world: World, gain: float, count: int, seed: int = 0) -> dict[str, float]:
    """The share of studies with any claim, of comparisons that find a gain, and the same for a t-test."""
    rng = np.random.default_rng(seed)
    blocks = block_count(world.windows, SPAN, SPAN, 86400 / DAY)
    outcomes = []
    for _ in range(count):
        reference, *variants = simulated_errors(world, gain, rng)
        found = [compare(errors, reference, blocks, world.comparisons) for errors in variants]
        by_seed = (np.array(variants) - reference)[:, :, 0].sum(2)
        t = by_seed.mean(1) / by_seed.std(1, ddof=1) * np.sqrt(world.seeds)
        outcomes.append(
            [
                any(each.verdict in ("better", "worse") for each in found),
                np.mean([each.verdict == "better" for each in found]),
                np.mean([each.detectable / each.reference for each in found]),
                np.abs(t).max(),
            ]
        )
    claims, gains, detectable, t = np.array(outcomes).T
    critical = stats.t.ppf(1 - 0.025 / world.comparisons, world.seeds - 1)
    return {
        "claims": claims.mean(),
        "gains": gains.mean(),
        "detectable": float(np.median(detectable)),
        "seeds alone": (t > critical).mean(),
    }


def main(count: int) -> None:
    print(f"Simulated scores, {count:,} studies for each figure\n")
    print("| Case | False claims | By a t-test over seeds | Finds a 2.5% gain | Detectable | Finds that |")
    print("|:--|--:|--:|--:|--:|--:|")
    for name, world in WORLDS.items():
        null = trials(world, 0, count)
        planted, borderline = (
            trials(world, gain, count, seed=1)["gains"] for gain in (0.025, null["detectable"])
        )
        figures = null["claims"], null["seeds alone"], planted, null["detectable"], borderline
        print(f"| {name} | {' | '.join(f'{figure:.1%}' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
