"""A page is read by people who have neither the run nor the data: it must be whole, and give nothing away."""

import csv
import html
import io
import re
import sys
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stforecast
from stforecast.backtesting.page import write_page
from stforecast.backtesting.result import BacktestResult, FoldResult, FoldScores
from stforecast.data.simulate import SIMULATED
from stforecast.evaluation.scores import ByTarget, DriftedSensor, ErrorScores, SensorScores, StepScores
from stforecast.reporting.document import as_html
from stforecast.reporting.figures import short_names
from stforecast.reporting.labels import FITTED_RANGE
from stforecast.reporting.losses import losing_sensors
from stforecast.reporting.page import report, write_report
from stforecast.reporting.paths import relative_path, with_paths_replaced
from stforecast.runs.store.folder import RunFolder

SILENT = ["=1+1", *(f"s{number:02d}" for number in range(1, 19))]
STEPS = 600


def downloaded(page, name):
    (address,) = re.findall(rf'download="{name}" href="data:text/csv;charset=utf-8,([^"]*)"', page)
    return list(csv.DictReader(io.StringIO(unquote(html.unescape(address)))))


def table_rows(page, title):
    table = page.partition(f">{title}")[2].partition("</table>")[0]
    rows = [re.findall(r"<td[^>]*>(.*?)</td>", row) for row in re.findall(r"<tr.*?</tr>", table)]
    return [row for row in rows if row]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """So that the tests' files are never near the working folder, even if the checkout is in /tmp."""
    monkeypatch.setattr(Path, "home", lambda: tmp_path)


@pytest.fixture(scope="module")
def outages(train_quickly, tmp_path_factory):
    """STID on 23 simulated sensors, of which 19 fall silent: the last for good, and the first twice."""
    folder, rng = tmp_path_factory.mktemp("private"), np.random.default_rng(0)
    times = pd.date_range("2024-03-04", periods=STEPS, freq="5min")
    frame = pd.DataFrame(rng.normal(60, 2, (STEPS, 23)), times, [*SILENT, "a", "b", "c", "d"])
    frame["s05"] = rng.normal(60, 9, STEPS)
    for place in range(18):
        frame.iloc[10 * place + 5 : 10 * place + 35, place] = np.nan
    frame.iloc[300:360, 0] = frame.iloc[420:, 18] = np.nan
    frame.to_csv(folder / "speeds.csv")
    options = {"model": "stid", "epochs": 1, "page": True, "unit": "mph"}
    run = train_quickly(folder / "speeds.csv", folder / "run", **options)
    return run, (run.path / "report.html").read_text()


@pytest.mark.slow
def test_every_silent_detector_is_named_in_a_table_and_a_csv(outages):
    _, page = outages
    assert sorted(row[0] for row in table_rows(page, "Detectors with the fault “silent”")) == SILENT
    rows = {
        row["sensor"]: row for row in downloaded(page, "faulty-detectors.csv") if row["fault"] == "silent"
    }
    assert list(rows)[:2] == ["s18", "'=1+1"] and len(rows) == 19
    twice = rows["'=1+1"]
    assert (twice["periods"], float(twice["% of the time"])) == ("2", pytest.approx(100 * 90 / STEPS))
    assert (twice["longest from"], twice["longest to"]) == ("2024-03-05 01:00", "2024-03-05 05:55")
    assert [name for name, row in rows.items() if row["ongoing"] == "yes"] == ["s18"]


@pytest.mark.slow
def test_the_table_of_sensors_marks_the_faulty_ones(outages):
    _, page = outages
    marks = {row["sensor"]: row["faults"] for row in downloaded(page, "sensors.csv")}
    assert (marks["'=1+1"], marks["s18"], marks["a"]) == ("silent 15%", "silent 30%", "")
    assert table_rows(page, "Sensors with the largest test error")[0][::2] == ["s05", "silent 5%"]
    assert "These are the first 10 of 23." in page and "and so no error: s18." in page


@pytest.mark.slow
def test_one_sensor_is_called_the_worst(outages):
    run, page = outages
    error = run.metrics["breakdown"]["sensor"][5]
    assert re.findall(r"[Ww]orst(?: sensor|:)[^<]*", page) == [
        f"worst sensor, with the largest error over the whole test, is s05: its MAE is {error:.3f} mph."
    ]


@pytest.mark.slow
def test_every_axis_of_errors_has_the_unit(outages):
    labels = re.findall(r">((?:MAE|interval score|reading)[^<]*)</text>", outages[1])
    assert len(labels) > 6 and all(label.endswith(("mph", "% of the reference")) for label in labels)


@pytest.mark.slow
def test_borrowed_quantiles_are_marked_in_the_scores_and_under_the_figures(outages, trained):
    run, page = outages
    assert run.metrics["borrows_quantiles"] is True and trained.metrics["borrows_quantiles"] is False
    for title in "A typical forecast", "The largest single miss", "Reliability of", "Interval score at":
        assert "forecasts one number" in page.partition(f">{title}")[2].partition("</figure>")[0]
    assert "forecasts one number" not in (trained.path / "report.html").read_text()


def test_long_lists_of_sensors_come_whole_as_a_csv(stored):
    run = stored("run")
    names = tuple(f"new {number}" for number in range(60))
    run.record = run.record.model_copy(update={"untrained": names})
    page = as_html(report([run]))
    assert "new 49 and 10 more." in page
    assert tuple(row["sensor"] for row in downloaded(page, "untrained.csv")) == names
    assert "faults" not in downloaded(page, "sensors.csv")[0]  # which so old a run did not record


def test_all_the_sensors_that_a_loss_is_blamed_on_are_named():
    names = tuple(f"s{number}" for number in range(120))
    maes = {"model": (102.0,) * 10 + (1.5,) * 110, "last_value": (2.0,) * 120}
    by_sensor = SensorScores(maes, (10,) * 120, (1,) * 120)
    (sentence,) = losing_sensors({"model": 9.875, "last_value": 2}, by_sensor, names)
    assert set(re.findall(r"s\d+", sentence)) == set(names[:10])


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["html", "md", "tex", "csv"])
def test_no_format_shows_a_folder_of_the_machine(outages, ending, tmp_path):
    run = RunFolder(outages[0].path)
    private = run.path.parent
    known = run.config.context.model_copy(update={"known": str(private / f"{'long name ' * 12}.csv")})
    run.config = run.config.model_copy(update={"context": known})
    write_report([run], out := tmp_path / f"report.{ending}")
    assert "speeds.csv" in out.read_text() and private.name not in out.read_text()
    if ending == "html":
        assert ">stforecast train speeds.csv --config run/config.yaml<" in re.sub(
            "</?span>", "", out.read_text()
        )
        assert "put in the whole path: speeds.csv and run." in out.read_text()


@pytest.mark.parametrize("model", ["pkg.net:Net", "net.py:Net"])
def test_a_custom_models_folder_and_the_paths_among_its_arguments_are_hidden(stored, model, tmp_path):
    run = stored("own-model")
    arguments = {"table": "/secret/a.npy", "parts": [{"weights": "/secret/b.pt"}]}
    own = run.config.model.model_copy(update={"name": f"/secret/repo/{model}", "args": arguments})
    run.config = run.config.model_copy(update={"model": own})
    write_report([run], tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "secret" not in page and all(name in page for name in (model, "a.npy", "b.pt"))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::stforecast.InputWarning")
def test_a_study_hides_its_models_folder_in_a_grid_and_in_a_failure(roads, tmp_path, monkeypatch):
    folder = tmp_path / "secret/repo"
    folder.mkdir(parents=True)
    (folder / "failing_net.py").write_text("def build():\n    open(__file__ + '.weights')\n")
    monkeypatch.setattr(sys, "path", sys.path.copy())
    grid = {"model": [f"{folder}/failing_net:build", f"{folder}/failing_net.py:build"]}
    file = {"data": str(roads.csv), "seeds": [0], "variants": {"own": {"grid": grid}}}
    stforecast.study(file, tmp_path / "out", progress=False)
    page = (tmp_path / "out/report.html").read_text()
    assert "repo/failing_net.py.weights" in page and "secret" not in page


@pytest.mark.slow
def test_nor_do_the_pages_of_a_study_health_and_score(study, command, roads, tmp_path):
    np.savez(tmp_path / "saved.npz", prediction=np.ones((5, 12, 3)), target=np.full((5, 12, 3), 3))
    command("score", tmp_path / "saved.npz", "--out", tmp_path / "score.html")
    command("health", roads.csv, "--out", tmp_path / "health.html")
    for page in study / "report.html", tmp_path / "score.html", tmp_path / "health.html":
        assert re.search(r" in (speeds\.csv|saved\.npz)", page.read_text())
        assert tmp_path.parent.name not in page.read_text()


@pytest.mark.parametrize(
    ("place", "directory", "shown"),
    [
        ("/home/ada/work/data/a.csv", "/home/ada/work", "data/a.csv"),
        ("/home/ada/data/a.csv", "/home/ada/work", "../data/a.csv"),
        ("../a.csv", "/home/ada", "../a.csv"),
        ("/home/bob/a.csv", "/home/ada/work", None),
        ("/home/ada/a.csv", "/", None),
        ("/mnt/client/a.csv", "/home/ada", None),
        ("/home/ada/a.csv", None, None),
    ],
)
def test_a_relative_path_never_leads_through_a_users_name(place, directory, shown, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: Path("/home/ada"))
    assert relative_path(place, directory) == shown


def test_text_that_only_resembles_a_path_stays():
    texts = ["see /a/b, and /a/b/c", "/a/bc", "veh/a/b"]
    assert with_paths_replaced(texts, {"/a/b": "b"}) == ["see b, and b/c", "/a/bc", "veh/a/b"]


@given(st.lists(st.text("ab", max_size=12), unique=True, min_size=2, max_size=6))
def test_short_names_differ_where_the_names_do(middles):
    names = [f"A1 Northbound between {middle} and the river" for middle in middles]
    short = short_names(names, 22)
    assert len(set(short)) == len(names) and max(map(len, short)) <= 26


@pytest.fixture
def backtest_page(stored, tmp_path):
    """Of three folds. The second has the largest error, and in each, nine sensors drift."""
    sensors = tuple(f"@{number}" for number in range(30))

    def fold(day, model):
        maes = {"model": model, "last_value": 9.0}
        scores = FoldScores(
            errors={name: ErrorScores({"mae": StepScores((mae,), mae)}) for name, mae in maes.items()},
            count=300,
            coverage=0.9,
            coverage_unadapted=0.9,
            width=1,
            interval_score=1,
            sensors=SensorScores(
                {name: (mae,) * 30 for name, mae in maes.items()}, (10,) * 30, (1,) * 30, None, (0.9,) * 30
            ),
            drift=tuple(DriftedSensor(name, "error", 2, 1, 3, 1) for name in sensors[:9]),
        )
        start, end = (f"2020-02-0{each}T00:00:00" for each in (day, day + 1))
        return FoldResult(start, end, "run", ByTarget.of(["speed"], [scores]), borrows_quantiles=True)

    def page(source):
        run = stored("run")
        result = BacktestResult("never", sensors, (fold(1, 2.0), fold(2, 5.0), fold(3, 3.0)))
        record = run.record.model_copy(update={"units": ("km/h",)})
        write_page(result, source, record, run.config, tmp_path / "report.html", None)
        return (tmp_path / "report.html").read_text()

    return page


def test_a_backtest_says_what_it_did_and_names_and_marks_its_worst_fold(backtest_page):
    page = backtest_page("/private/ring.csv")
    assert (
        "Forecasts of 30 sensors in ring.csv, up to 6 hours ahead, tested from 2020-02-01 to 2020-02-04 in "
        "3 folds of 1 day. The model, tts, was trained on the readings before 2020-02-01, and never changed."
    ) in page
    assert "began on 2020-02-02: the model was off by 5.000 km/h, and that baseline by 9.000." in page
    assert re.findall('class="highlighted"><td>(.*?)<', page) == ["2020-02-02 (worst)"]
    assert page.count("</i>worst fold</li>") == 2 and FITTED_RANGE in page


def test_a_backtest_gives_every_drift_and_says_if_it_is_simulated(backtest_page):
    page = backtest_page(SIMULATED)
    assert len(table_rows(page, "When sensors drifted")) == 20 and "the first 20 of 27." in page
    assert [row["sensor"] for row in downloaded(page, "drift.csv")] == [f"'@{at}" for at in range(9)] * 3
    assert "Simulated data, not real traffic." in page
