import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from stforecast.evaluation.statistics import block_count, compare, spread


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


@pytest.mark.parametrize("comparisons", [1, 4])
def test_one_seed_is_a_paired_t_test_over_blocks(comparisons):
    ours, theirs = np.random.default_rng(0).normal([[[3.1]], [[3]]], 0.3, (2, 1, 70))
    found = compare(totals(ours), totals(theirs), 7, comparisons)
    expected = stats.ttest_rel(ours.reshape(7, 10).mean(1), theirs.reshape(7, 10).mean(1))
    assert (found.low, found.high) == pytest.approx(expected.confidence_interval(1 - 0.05 / comparisons))
    assert found.p == pytest.approx(min(expected.pvalue * comparisons, 1))


def test_seeds_that_shift_every_window_alike_give_a_t_test_over_seeds():
    shifts = np.array([0.1, 0.3, -0.05, 0.2, 0.15])
    found = compare(totals(3 + np.tile(shifts[:, None], 40)), totals(np.full((5, 40), 3.0)), 10)
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(shifts, 0).confidence_interval())


def test_seeds_crossed_with_blocks_by_hand():
    differences = np.array([[1.0, 2, 6], [3, 6, 6]])
    # Mean 4. Mean squares: seeds 6 (1 degree of freedom), blocks 8 (2), the rest 2 (2).
    error, freedom = np.sqrt((6 + 8 - 2) / 6), 12**2 / (6**2 / 1 + 8**2 / 2 + 2**2 / 2)
    found = compare(totals(10 + differences), totals(np.full((2, 3), 10.0)), 3)
    assert (found.low, found.high) == pytest.approx(stats.t.interval(0.95, freedom, 4, error))
    assert found.percent(found.mean) == pytest.approx(40)


def test_blocks_that_vary_less_than_the_rest_do_not_narrow_the_interval():
    differences = np.array([[0.0, 2, 1], [4, 2, 3]])  # every block's mean is 2, and the seeds' are 1 and 3
    found = compare(totals(10 + differences), totals(np.full((2, 3), 10.0)), 3)
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp([1, 3], 0).confidence_interval())


def test_the_mean_pools_targets_and_skips_an_outage():
    counts = np.array([1, 9, 0, 10.0])
    found = compare(totals(np.array([[12, 3, 0, 2.0]]), counts), totals(np.full((1, 4), 2.0), counts), 4)
    assert (found.mean, found.reference, found.blocks) == pytest.approx((19 / 20, 2, 3))


def test_no_verdict_from_too_little_or_from_no_difference():
    errors = totals(np.random.default_rng(0).uniform(1, 2, (3, 20)))
    assert compare(errors, errors * [[2], [1]], 2).verdict == "too little data"
    same = compare(errors, errors, 5)
    assert (same.verdict, same.p) == ("no difference found", 1)


@pytest.mark.parametrize(
    ("windows", "window", "blocks"),
    [(6850, 12, 23), (399, 12, 10), (399, 96, 3), (10**5, 12, 30), (9, 12, 1)],
)
def test_blocks_are_days_where_possible_and_never_shorter_than_a_window(windows, window, blocks):
    assert block_count(windows, window, 12, 300) == blocks


@given(st.integers(0, 1000), st.integers(1, 5), st.integers(3, 12), st.floats(1e-3, 1e3))
def test_swapping_sides_mirrors_the_interval_in_any_units(seed, seeds, blocks, unit):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 9, 37)
    ours, theirs = rng.uniform(1, 2, (2, seeds, 37))
    found = compare(totals(ours, counts), totals(theirs, counts), blocks)
    mirrored = compare(totals(unit * theirs, counts), totals(unit * ours, counts), blocks)
    assert (-mirrored.high / unit, -mirrored.low / unit) == pytest.approx((found.low, found.high))
    assert (found.p < 0.05) == (found.verdict != "no difference found")


def simulated_studies(trials, gain=0.0, variants=1, blocks=10, seed_noise=0.005):
    """Simulated scores. Each variant and each run has errors that persist from window to window."""
    rng = np.random.default_rng(1)

    def persistent(*shape):
        return 0.02 * signal.lfilter([1], [1, -0.8], rng.standard_normal((*shape, 500)))

    for _ in range(trials):
        runs = variants + 1, 5
        mae = 1 + persistent(variants + 1, 1) + persistent(*runs) + rng.normal(0, seed_noise, (*runs, 1))
        yield [compare(totals(each - gain), totals(mae[0]), blocks, variants) for each in mae[1:]]


def claims(studies):
    return np.mean([any(each.verdict != "no difference found" for each in found) for found in studies])


@pytest.mark.parametrize("world", [{}, {"variants": 3}, {"seed_noise": 0.03}, {"seed_noise": 0}])
def test_about_one_study_in_twenty_claims_a_difference_that_is_not_there(world):
    assert 0.025 < claims(simulated_studies(600, **world)) < 0.075


def test_without_blocks_the_same_scores_would_mislead():
    assert claims(simulated_studies(200, blocks=500)) > 0.15


def test_a_planted_difference_is_found_as_often_as_promised():
    assert all(found.verdict == "better" for (found,) in simulated_studies(50, gain=0.06))
    detectable = np.median([found.detectable for (found,) in simulated_studies(100)])
    assert claims(simulated_studies(300, gain=detectable)) == pytest.approx(0.8, abs=0.08)
