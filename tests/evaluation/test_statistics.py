import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from stforecast.evaluation.statistics import Blocks, compare, spread

simulated = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/false_claims.py"))
World, trials = simulated["World"], simulated["trials"]


def totals(mae, counts=1.0):
    """`[seed, window]` of MAE to `[seed, sum or count, window]`."""
    counts = np.broadcast_to(counts, np.shape(mae))
    return np.stack([mae * counts, counts], 1)


def test_spread_is_scipys_t_interval():
    values = [3.1, 2.9, 3.4, 3.0]
    found = spread(values)
    assert (found.mean, found.sd) == pytest.approx((3.1, stats.tstd(values)))
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert spread([2.0]).sd is None
    assert spread([]) is None and spread([1.0, None]) is None


def log_bounds(found):
    return np.log1p(np.array([found.low, found.high]) / found.reference)


@pytest.mark.parametrize("comparisons", [1, 4])
def test_long_independent_blocks_give_little_more_than_a_paired_t_test(comparisons):
    widths = []
    for seed in range(20):
        ours, theirs = np.random.default_rng(seed).normal(3, 0.1, (2, 1, 30))
        found = compare(totals(ours), totals(theirs), Blocks(30, 900), comparisons)
        low, high = stats.ttest_rel(ours[0], theirs[0]).confidence_interval(1 - 0.05 / comparisons)
        widths.append((found.high - found.low) / (high - low))
    assert min(widths) > 0.99 and np.median(widths) < 1.25


def test_seeds_that_shift_every_window_alike_give_a_t_test_over_seeds():
    shifts = np.array([0.1, 0.3, -0.05, 0.2, 0.15])
    found = compare(totals(3 + np.tile(shifts[:, None], 40)), totals(np.full((5, 40), 3.0)), Blocks(10, 10))
    low, high = stats.ttest_1samp((3 + shifts) / np.mean(3 + shifts), 1).confidence_interval()
    assert log_bounds(found) == pytest.approx(np.log(np.mean(3 + shifts) / 3) + np.array([low, high]) - 1)


def test_a_steady_share_of_an_error_that_follows_the_traffic_is_known_exactly():
    theirs = 3 + 2 * np.sin(np.arange(400)[None] / 46)
    found = compare(totals(0.9 * theirs), totals(theirs), Blocks(12, 1.4))
    assert [found.percent(found.low), found.percent(found.high)] == pytest.approx([-10, -10])


def test_the_mean_pools_targets_and_skips_an_outage():
    counts = np.array([1, 9, 0, 10.0])
    ours, theirs = totals(np.array([[12, 3, 0, 2.0]]), counts), totals(np.full((1, 4), 2.0), counts)
    found = compare(ours, theirs, Blocks(4, 4))
    assert (found.mean, found.reference, found.blocks) == pytest.approx((19 / 20, 2, 3))


def test_no_verdict_from_too_little_or_from_no_difference():
    errors = totals(np.random.default_rng(0).uniform(1, 2, (3, 20)))
    doubled = errors * [[2], [1]]
    assert compare(errors, doubled, Blocks(10, 1)).verdict == "better"
    assert compare(errors, doubled, Blocks(2, 30)).verdict == "too little data"
    assert compare(errors, doubled, Blocks(10, 0.9)).verdict == "too little data"
    heard = np.arange(20) < 8  # of two days, less than one
    assert compare(errors * heard, doubled * heard, Blocks(10, 2)).verdict == "too little data"
    same = compare(errors, errors, Blocks(5, 5))
    assert (same.verdict, same.p) == ("no difference found", pytest.approx(1))


def test_a_perfect_forecaster_has_a_verdict():
    errors = totals(np.random.default_rng(0).uniform(1, 2, (1, 300)))
    perfect, blocks = errors * [[0], [1]], Blocks(30, 30)
    assert compare(perfect, errors, blocks).verdict == "better"
    assert compare(perfect, perfect, blocks).verdict == "no difference found"
    lost = compare(errors, perfect, blocks)
    assert lost.verdict == "worse" and 1.4 < lost.low < lost.mean < lost.high < 1.6


@pytest.mark.parametrize(
    ("windows", "window", "count"),
    [(6850, 12, 23), (399, 12, 12), (399, 96, 3), (10**5, 12, 30), (9, 12, 1)],
)
def test_blocks_are_days_where_possible_and_never_shorter_than_a_window(windows, window, count):
    assert Blocks.of(windows, window, 12, 300) == Blocks(count, windows / 288)


@given(st.integers(0, 1000), st.integers(1, 5), st.integers(8, 12), st.floats(1e-3, 1e3))
def test_swapping_sides_inverts_the_ratio_in_any_units(seed, seeds, count, unit):
    rng = np.random.default_rng(seed)
    counts, blocks = rng.integers(1, 9, 37), Blocks(count, 60)
    ours, theirs = rng.uniform(1, 2, (2, seeds, 37))
    found = compare(totals(ours, counts), totals(theirs, counts), blocks)
    mirrored = compare(totals(unit * theirs, counts), totals(unit * ours, counts), blocks)
    assert -log_bounds(mirrored)[::-1] == pytest.approx(log_bounds(found), abs=1e-7)
    assert (found.p < 0.05) == (found.verdict != "no difference found")


@pytest.mark.slow
@pytest.mark.parametrize(
    "world",
    [
        World(days=1.4, memory_hours=8),
        World(days=1.4, memory_hours=8, tails=3, noise=0.3),
        World(days=1.4, memory_hours=8, seeds=3),
        World(days=0.5, daily_effect=0.2),
        World(days=4, memory_hours=24, step_minutes=15, daily_effect=0.1),
        World(days=24, memory_hours=72, step_minutes=60),
        World(days=365, memory_hours=168, step_minutes=1440),
        World(days=24, step_minutes=60, seeds=2, seed_effect=0.03),
        World(days=24, step_minutes=60, seeds=5, seed_effect=0.005, comparisons=3),
    ],
)
def test_at_most_about_one_study_in_twenty_claims_a_difference_that_is_not_there(world):
    assert trials(world, 300).false_claims < 0.07


def test_a_plain_gain_is_found_in_a_weeks_file_and_a_small_one_in_a_month():
    assert trials(World(days=1.4, memory_hours=0), 50, (0.25,)).found[0] > 0.95
    assert trials(World(days=24, seeds=5, seed_effect=0.005), 50, (0.025,)).found[0] > 0.8


@pytest.mark.slow
def test_a_planted_difference_is_found_about_as_often_as_promised():
    world = World(days=60, memory_hours=8, step_minutes=60)
    gain = 1 - 1 / (1 + trials(world, 100).detectable)
    assert trials(world, 300, (gain,)).found[0] == pytest.approx(0.8, abs=0.08)


def shifted(shifts):
    return totals(3 + np.tile(np.array(shifts)[:, None], 40))


def test_one_run_beside_several_seeds_gets_their_prediction_interval():
    seeds = 3 + np.array([0.1, 0.3, -0.05, 0.2])
    found = compare(shifted([0.5]), shifted(seeds - 3), Blocks(10, 10))
    half = stats.t.ppf(0.975, 3) * stats.tstd(seeds) / seeds.mean() * np.sqrt(1 + 1 / 4)
    assert log_bounds(found) == pytest.approx(np.log(3.5 / seeds.mean()) + np.array([-half, half]))
    assert (found.seeds, found.reference_seeds, found.on_one_seed) == (1, 4, False)
    assert found.mean == pytest.approx(3.5 - seeds.mean())


def test_unequal_seeds_get_welchs_standard_error():
    ours, theirs = 3 + np.array([0.1, 0.3, -0.05]), 3 + np.array([0.4, 0.5, 0.1, 0.2, 0.9])
    low, high = log_bounds(compare(shifted(ours - 3), shifted(theirs - 3), Blocks(10, 10)))
    error = np.hypot(stats.sem(ours / ours.mean()), stats.sem(theirs / theirs.mean()))
    assert (high - low) / 2 == pytest.approx(stats.t.ppf(0.975, 2) * error)
