"""How often the paired test claims a difference that is not there, and finds one that is.

python -m benchmarks.false_claims [TRIALS]      on simulated scores
python -m benchmarks.false_claims RUN...        on short stretches of these runs' long test periods
"""

import sys
from dataclasses import dataclass, replace

import numpy as np
from scipy import signal

from stforecast.evaluation.statistics import Blocks, Difference, compare
from stforecast.reporting.labels import BASELINES
from stforecast.reporting.targets import Target
from stforecast.runs.store.folder import RunFolder

SPAN, MAE = 12, 3.0  # the window and the horizon, in steps; the error that the scores vary around
SHORT_DAYS = 1.4  # the test period of a week's file


@dataclass(frozen=True)
class World:
    """Each effect is a standard deviation, as a share of the MAE."""

    days: float = 24
    memory_hours: float = 1  # in which the correlation of the time and run effects falls to 1/e
    step_minutes: float = 5
    seeds: int = 1
    reference_seeds: int | None = None  # if it has fewer
    comparisons: int = 1
    seed_effect: float = 0.0  # of one run, at all times
    time_effect: float = 0.05  # of one variant at one time, whatever the seed
    run_effect: float = 0.05  # of one run at one time
    noise: float = 0.0  # of one run in one window, with no memory
    daily_effect: float = 0.0  # of a variant that suits some hours of every day, and not the others
    tails: float = np.inf  # the degrees of freedom of the shocks
    misses: float = 0.0  # the share of the MAE that comes from a few large misses, one a day

    @property
    def daily_steps(self) -> float:
        return 1440 / self.step_minutes

    @property
    def windows(self) -> int:
        return round(self.days * self.daily_steps)


LENGTHS = (0.5, SHORT_DAYS, 4, 10, 24, 120)  # in days
MEMORIES = {"none": 0, "1 hour": 1, "8 hours": 8, "1 day": 24, "3 days": 72}
SHORT = World(days=SHORT_DAYS, memory_hours=8)
STUDY = World(seeds=5, seed_effect=0.005)
CASES = {
    "1.4 days, 8 hours, under noise": replace(SHORT, noise=0.3),
    "1.4 days, 1 day, under noise": replace(SHORT, noise=0.3, memory_hours=24),
    "1.4 days, 8 hours, a daily cycle": replace(SHORT, daily_effect=0.1),
    "1.4 days, 8 hours, heavy tails": replace(SHORT, tails=3),
    "1.4 days, 8 hours, 5 seeds": replace(SHORT, seeds=5, seed_effect=0.005),
    "24 days, rare large misses": World(misses=0.3),
    "hourly, 4 days, 8 hours": World(days=4, memory_hours=8, step_minutes=60),
    "hourly, 60 days, 1 day": World(days=60, memory_hours=24, step_minutes=60),
    "daily, 1 year, 7 days": World(days=365, memory_hours=168, step_minutes=1440),
    "24 days, 5 seeds": STUDY,
    "the same, 4 comparisons": replace(STUDY, comparisons=4),
    "3 seeds": replace(STUDY, seeds=3),
    "2 seeds": replace(STUDY, seeds=2),
    "5 seeds that matter most": replace(STUDY, seed_effect=0.02),
    "2 seeds that matter most": replace(STUDY, seeds=2, seed_effect=0.02),
    "5 such seeds beside 3": replace(STUDY, seed_effect=0.02, reference_seeds=3),
    "5 such seeds beside 1": replace(STUDY, seed_effect=0.02, reference_seeds=1),
}


def spells(world: World, runs: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Stationary AR(1) noise of variance 1, averaged over each window's targets, so neighbours overlap."""
    shape = *runs, world.windows + SPAN
    if np.isinf(world.tails):
        shocks = rng.standard_normal(shape)
    else:
        shocks = rng.standard_t(world.tails, shape) * np.sqrt(1 - 2 / world.tails)
    kept = np.exp(-world.step_minutes / 60 / world.memory_hours) if world.memory_hours else 0.0
    shocks[..., 1:] *= np.sqrt(1 - kept**2)
    return over_horizon(signal.lfilter([1], [1, -kept], shocks))


def over_horizon(by_step: np.ndarray) -> np.ndarray:
    sums = by_step.cumsum(-1)
    return (sums[..., SPAN:] - sums[..., :-SPAN]) / SPAN


def simulated_errors(world: World, rng: np.random.Generator) -> np.ndarray:
    """`[variant, seed, sum or count, window]`. Variant 0 is the reference, and all are equally good."""
    variants = world.comparisons + 1
    runs = variants, world.seeds
    counts = SPAN * rng.binomial(10, 0.92, world.windows)  # ten sensors, with gaps
    angle = 2 * np.pi * (np.arange(world.windows) / world.daily_steps + rng.random())
    factor = 1 + world.seed_effect * rng.standard_normal((*runs, 1))
    factor = factor + world.time_effect * spells(world, (variants, 1), rng)
    factor += world.run_effect * spells(world, runs, rng)
    if world.noise:
        factor += world.noise * rng.standard_normal(factor.shape)
    if world.misses:
        missed = rng.poisson(1 / world.daily_steps, (variants, 1, world.windows + SPAN))
        factor += world.misses * (over_horizon(missed) * world.daily_steps - 1)
    errors = factor * (1 + 0.5 * np.sin(angle))
    errors[1:] += world.daily_effect * np.sqrt(2) * np.sin(angle + rng.uniform(0, 2 * np.pi))
    return np.stack(np.broadcast_arrays(counts * MAE * errors, counts), 2)


def improved(errors: np.ndarray, gain: float) -> np.ndarray:
    return errors * np.array([[1 - gain], [1]])


def is_claim(found: Difference) -> bool:
    return found.verdict in ("better", "worse")


@dataclass(frozen=True)
class Outcome:
    false_claims: float  # the share of the studies that make any
    found: list[float]  # the share of the comparisons that find each gain
    detectable: float | None  # the median, as a share of the reference


def trials(world: World, count: int, gains: tuple[float, ...] = ()) -> Outcome:
    rng = np.random.default_rng(0)
    blocks = Blocks.of(world.windows, SPAN, SPAN, 60 * world.step_minutes)
    claims, found, detectable = [], [], []
    for _ in range(count):
        reference, *variants = simulated_errors(world, rng)
        reference = reference[: world.reference_seeds]
        nulls = [compare(errors, reference, blocks, world.comparisons) for errors in variants]
        claims.append(any(map(is_claim, nulls)))
        detectable += [each.detectable / each.reference for each in nulls if each.detectable is not None]
        planted = [
            compare(improved(variants[0], gain), reference, blocks, world.comparisons) for gain in gains
        ]
        found.append([each.verdict == "better" for each in planted])
    median = float(np.median(detectable)) if detectable else None
    return Outcome(float(np.mean(claims)), np.mean(found, 0).tolist(), median)


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def simulate(count: int) -> None:
    print(f"Simulated scores, {count:,} studies for each figure\n")
    print("False claims with one seed and, in brackets, how often a gain of 25% is found\n")
    print_row("Test days", *MEMORIES)
    for days in LENGTHS:
        outcomes = [trials(World(days, hours), count, (0.25,)) for hours in MEMORIES.values()]
        print_row(f"{days:g}", *(f"{each.false_claims:.1%} ({each.found[0]:.0%})" for each in outcomes))
    print()
    print_row("Case", "False claims", "Finds 2.5%", "Finds 25%", "Detectable", "Finds that")
    for name, world in CASES.items():
        outcome = trials(world, count, (0.025, 0.25))
        assert outcome.detectable is not None
        (borderline,) = trials(world, count, (1 - 1 / (1 + outcome.detectable),)).found
        found = (f"{share:.0%}" for share in outcome.found)
        print_row(
            name, f"{outcome.false_claims:.1%}", *found, f"{outcome.detectable:.1%}", f"{borderline:.0%}"
        )


def replay(path: str) -> None:
    """For no true difference, the model's errors are scaled to the baseline's over the whole test period."""
    target = Target(RunFolder.open(path))
    protocol, step = target.run.config.protocol, target.run.record.freq_seconds
    model = target.errors("model").sum(2)[None]
    length = round(SHORT_DAYS * 86_400 / step)
    blocks = Blocks.of(length, protocol.window, protocol.horizon, step)
    for name in filter(target.has, BASELINES):
        baseline = target.errors(name).sum(2)[None]
        gain = 1 - model[0, 0].sum() / baseline[0, 0].sum()
        level = improved(model, 1 - 1 / (1 - gain))
        stretches = [slice(start, start + length) for start in range(0, model.shape[2] - length, length // 4)]
        stretches = [each for each in stretches if model[0, 1, each].any()]
        claims = [is_claim(compare(level[..., each], baseline[..., each], blocks)) for each in stretches]
        found = [
            compare(model[..., each], baseline[..., each], blocks).verdict == "better" for each in stretches
        ]
        print_row(
            path, name, str(len(stretches)), f"{np.mean(claims):.1%}", f"{gain:.0%}", f"{np.mean(found):.0%}"
        )


if __name__ == "__main__":
    arguments = sys.argv[1:] or ["1000"]
    if arguments[0].isdigit():
        simulate(int(arguments[0]))
    else:
        print_row("Run", "Baseline", "Stretches", "False claims", "True gain", "Found")
        for run in arguments:
            replay(run)
