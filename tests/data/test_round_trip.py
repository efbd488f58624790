"""An id that is written to a CSV is read back as it was, by every reader."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from exports import HOURS

from stforecast.data.options import ReadOptions
from stforecast.evaluation.saved.tables import read_tables
from stforecast.io.formulas import escape_formula, unescape_formula
from stforecast.reading.graphs.read import read_graph, read_locations
from stforecast.reading.known import read_known
from stforecast.reporting.forecasts import forecast_writer
from stforecast.reporting.table import Number, ReportTable
from stforecast.reporting.table_formats import as_csv

pytestmark = pytest.mark.filterwarnings("ignore:.*look alike")

IDS = ["-E12", "'-E12", "''-E12", "=1+1", "@home", "+A", "-17", "'-17", "'t Zand", "-4#1", "Quay"]
AWKWARD = ["NA", "Total", "#5", "007", "1e3", "a,b", "a;b", "a|b", 'the "Quay"', "-", "2024-03-01", "Zoë"]


def written(header, rows):
    cells = [[cell if isinstance(cell, str) else Number(cell) for cell in row] for row in rows]
    return as_csv(ReportTable(header, cells))


def test_any_text_comes_back_and_none_is_a_formula():
    rng = np.random.default_rng(0)
    for _ in range(3000):
        text = "".join(rng.choice(list("''=+-@ \t1.a"), rng.integers(6)))
        cell = escape_formula(text)
        assert unescape_formula(cell) == text
        if cell.lstrip()[:1] in ("=", "+", "-", "@"):
            assert np.isfinite(float(cell))


@pytest.mark.parametrize("ids", [IDS, AWKWARD, *([each] for each in IDS + AWKWARD)], ids=str)
def test_a_long_table(ids, save, read):
    rows = [(str(time), sensor, place + 1.5) for time in HOURS for place, sensor in enumerate(ids)]
    series = read(save(written(["timestamp", "sensor", "value"], rows)))
    assert dict(zip(series.sensors, series.values[-1, :, 0], strict=True)) == {
        sensor: place + 1.5 for place, sensor in enumerate(ids)
    }


def test_a_wide_table(save, read):
    text = written(["timestamp", *IDS], [(str(time), *range(1, len(IDS) + 1)) for time in HOURS])
    assert next(csv.reader(io.StringIO(text)))[1:3] == ["'-E12", "''-E12"]
    assert read(save(text)).sensors == tuple(IDS)


def test_only_delimited_text_is_escaped(tmp_path, read):
    frame = pd.DataFrame({"'-E12": 1.0, "Quay": 2.0}, HOURS.rename("time"))
    frame.to_parquet(tmp_path / "data.parquet")
    frame.to_excel(tmp_path / "data.xlsx")
    for source in frame, tmp_path / "data.parquet", tmp_path / "data.xlsx":
        assert read(source).sensors == ("'-E12", "Quay")


def test_graphs_locations_and_known_inputs(save):
    count = len(IDS)
    chain = written(["from", "to", "weight"], [(IDS[i], IDS[i + 1], 0.5) for i in range(count - 1)])
    np.testing.assert_array_equal(read_graph(save(chain), IDS).adjacency.toarray(), np.eye(count, k=1) / 2)
    places = written(["id", "latitude", "longitude"], [(IDS[i], 40.5 + i, 7.5) for i in range(count)][::-1])
    np.testing.assert_array_equal(
        read_locations(save(places), IDS).coordinates[:, 0], 40.5 + np.arange(count)
    )
    rows = [(str(time), IDS[i], i) for time in HOURS for i in range(count)]
    known = read_known(save(written(["time", "sensor", "works"], rows)), IDS, ReadOptions())
    np.testing.assert_array_equal(known.at(HOURS)[0, :, 0], np.arange(count))


@pytest.mark.parametrize("ending", ["csv", "tsv", "parquet", "xlsx", "json"])
def test_saved_forecasts_meet_their_own_readings(ending, tmp_path):
    levels = 10.0 * np.arange(1, len(IDS) + 1)
    pd.DataFrame([levels] * len(HOURS), HOURS.rename("time"), IDS).to_parquet(tmp_path / "data.parquet")
    forecast = pd.DataFrame({"timestamp": HOURS[-1], "sensor": IDS, "step": 1, "forecast": levels})
    forecast_writer(path := tmp_path / f"forecast.{ending}")(forecast)
    (saved,) = read_tables(path, str(tmp_path / "data.parquet"), ReadOptions(), None, None).values()
    np.testing.assert_array_equal(saved.target.ravel(), levels)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::stforecast.InputWarning")
def test_a_run_whose_ids_hold_the_apostrophe_matches_its_file(train_quickly, save):
    index = pd.date_range("2024-03-13", periods=300, freq="5min")
    table = pd.DataFrame({"time": index, "station": "'-E12", "speed": 50.0 + index.hour})
    table = pd.concat([table.assign(direction="'-1a"), table.assign(direction="N")])
    run = train_quickly(table)
    assert run.sensors == ("'-E12+'-1a", "'-E12+N")
    for recent in table, table[table.direction == "N"]:
        pd.testing.assert_frame_equal(run.predict(save(recent.to_csv(index=False))), run.predict(recent))
