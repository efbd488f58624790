import numpy as np
import pytest
from scipy import stats

from stforecast.autocorrelation import Processes, Uncertainty, block_correlation, daily_covariance

LAGS = np.abs(np.subtract.outer(np.arange(5), np.arange(5)))
FINE = 200  # points in a block


def of_block_means(covariance):
    """By brute force, from the covariance of two points at a distance in blocks."""
    times = np.arange(5 * FINE) / FINE
    return covariance(np.abs(np.subtract.outer(times, times))).reshape(5, FINE, 5, FINE).mean((1, 3))


@pytest.mark.parametrize("memory", [0.2, 1, 30])
def test_the_correlation_of_block_means(memory):
    expected = of_block_means(lambda distance: np.exp(-distance / memory))
    np.testing.assert_allclose(block_correlation(LAGS, memory), expected / expected[0, 0], atol=1e-3)


@pytest.mark.parametrize("block_days", [0.12, 0.5, 1])
def test_the_covariance_of_a_daily_pattern(block_days):
    def covariance(distance):
        return sum(np.cos(2 * np.pi * cycles * block_days * distance) / cycles for cycles in (1, 2, 3, 4))

    expected = of_block_means(covariance) / covariance(0)
    np.testing.assert_allclose(daily_covariance(LAGS, block_days), expected, atol=1e-3)


def test_without_memory_it_is_students_interval():
    series = np.random.default_rng(0).normal(size=9)
    half = Processes.at(tuple(range(9)), 0.01).uncertainty(series).distance_with(0.05)
    assert half == pytest.approx(stats.sem(series) * stats.t.ppf(0.975, 8), rel=0.01)


def test_a_mixtures_tail_is_the_mean_of_its_parts():
    mixture = Uncertainty(np.array([0.7, 0.3]), np.array([1.0, 4.0]), np.array([9, 3]))
    half = mixture.distance_with(0.05)
    assert 2 * (0.7 * stats.t.sf(half, 9) + 0.3 * stats.t.sf(half / 4, 3)) == pytest.approx(0.05)
