import numpy as np
import pandas as pd
import pytest

from stforecast.data.simulation import demand, freeways
from stforecast.data.simulation.demand import daily_demand, holidays_among
from stforecast.data.simulation.detectors import simulate_freeways, simulate_transit

TUESDAY = pd.date_range("2024-03-05", periods=288, freq="5min")


@pytest.mark.parametrize("seed", range(3))
def test_vehicles_are_conserved_and_fit_on_the_road(seed):
    random = np.random.default_rng(seed)
    roads = freeways.random_roads(random, pairs=2)
    traffic = freeways.drive(random, roads, TUESDAY[:220])  # it ends in the evening's peak
    assert traffic.remaining > 1000
    assert traffic.arrived - traffic.departed == pytest.approx(traffic.remaining, rel=2e-3)
    assert traffic.flow.min() >= 0
    assert (traffic.vehicles <= roads.jam).all()


def test_a_queue_forms_upstream_of_a_bottleneck_and_lowers_its_flow(monkeypatch):
    monkeypatch.setattr(freeways, "INCIDENTS", 0)
    random = np.random.default_rng(0)
    roads = freeways.random_roads(random, pairs=1)
    ordinary = roads.capacity[0, 0]
    roads.capacity[0] = ordinary
    roads.capacity[0, 20] = 0.5 * ordinary
    roads.entering[:] = roads.leaving[:] = 0
    roads.entering[0, 0] = 0.9 * ordinary
    roads.drop[:] = 0.2
    traffic = freeways.drive(random, roads, TUESDAY)
    afternoon = slice(14 * 12, 17 * 12)
    flow = traffic.flow[afternoon, 0].mean(0)
    freedom = flow / traffic.vehicles[afternoon, 0].mean(0) / roads.free_speed[0]
    assert freedom[15:20].max() < 0.5 < 0.85 < freedom[21:].min()
    assert flow[20] == pytest.approx(0.8 * 0.5 * ordinary, rel=0.08)


def test_detectors_are_labelled_and_their_graph_runs_with_the_traffic():
    tables, roads = simulate_freeways(seed=0, pairs=1, days=1)
    assert set(tables) == {"speed", "flow", "occupancy"}
    assert all(table.columns.str.startswith("simulated").all() for table in tables.values())
    starts, ends = roads.nonzero()
    assert (ends > starts).mean() > 0.8  # all but those from the merging road to the first
    assert not roads.multiply(roads.T).count_nonzero()


def test_a_transit_line_closes_at_night_and_its_passengers_leave_it():
    flow = simulate_transit(seed=1, stations=7, days=5).tables["flow"]
    assert flow.between_time("01:00", "04:00").isna().all().all()
    whole = flow.between_time("05:00", "23:59").dropna()
    assert whole.iloc[:, 7:].sum().sum() == pytest.approx(whole.iloc[:, :7].sum().sum(), rel=0.05)


def test_people_work_on_some_holidays_and_on_the_same_ones_each_year():
    times = pd.date_range("2021-01-01 08:00", periods=740 * 24, freq="h")
    at_the_morning_peak = holidays_among(times) & (times.hour == 8)
    years = np.array(
        [
            daily_demand(np.random.default_rng(seed), times, 20, peakiness=5)[at_the_morning_peak].mean(1)
            for seed in range(8)
        ]
    ).reshape(8, 2, 10)
    np.testing.assert_allclose(years[:, 0], years[:, 1], rtol=1e-4)
    assert (years.max(-1) > 2 * years.min(-1)).any()


def test_habits_come_back_each_week_and_are_most_alike_on_days_of_one_kind():
    times = pd.date_range("2024-01-15", periods=14 * 24, freq="h")
    assert not demand.holidays_among(times).any()
    days = demand.habits(np.random.default_rng(0), times, 400, memory_minutes=90).reshape(14, -1)
    np.testing.assert_array_equal(days[:7], days[7:])
    assert days.var() == pytest.approx(1, abs=0.05)
    monday, tuesday, saturday = np.corrcoef(days)[0, [0, 1, 5]]
    assert monday > tuesday + 0.02 > saturday + 0.1 > 0.1
