import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from stforecast import InputWarning
from stforecast.runs.store.folder import TABLES, RunFolder
from stforecast.studies.design import read_design
from stforecast.studies.progress import StudyProgress
from stforecast.studies.summary import write_results


@pytest.fixture(scope="session")
def odd():
    """A name that HTML, Markdown, LaTeX and a spreadsheet would each act on."""
    return r'=1+1 <img src=x> "a,b" *c*|[d](e) \input{f} $g_h$ 5% &amp;'


@pytest.fixture(scope="session")
def stored():
    """Opens a run of the first release. What a test changes in it stays in memory."""
    return lambda name: RunFolder.open(Path(__file__).parents[1] / "format-1" / name)


@pytest.fixture(scope="session")
def study(roads, train_quickly, odd, tmp_path_factory):
    """A study's folder, with its runs trained in this process. One variant and one sensor have odd names."""
    out = tmp_path_factory.mktemp("study")
    roads.frame.rename(columns={roads.frame.columns[0]: odd}).to_csv(data := out / "speeds.csv")
    file = {
        "data": str(data),
        "seeds": [0, 1],
        "config": {"window": 7, "horizon": 3, "epochs": 1, "train.steps_per_epoch": 2},
        "variants": {"plain": {}, odd: {"attention": "clock-causal"}},
    }
    (out / "study.yaml").write_text(yaml.safe_dump(file, sort_keys=False))
    progress = StudyProgress(read_design(out / "study.yaml", out))
    with chdir(out.anchor):  # far from the data, even if the checkout is in /tmp
        for job in progress.open_jobs():
            train_quickly(data, job.folder, job.config.flat())
        write_results(progress)
    return out


@pytest.fixture(scope="session")
def runs(study, odd, tmp_path_factory):
    """The study's runs: plain-0, plain-1, one with the odd name, and clock-1."""
    folder = tmp_path_factory.mktemp("runs")
    variants = json.loads((study / "summary.json").read_text())["variants"]
    sources = [run for variant in variants.values() for run in variant["runs"]]
    names = "plain-0", "plain-1", odd, "clock-1"
    return [shutil.copytree(study / run, folder / name) for run, name in zip(sources, names, strict=True)]


@pytest.fixture
def edited(trained, tmp_path):
    """Copies the trained run, as if it had `sensors` sensors with locations."""

    def edit(sensors=11):
        run = RunFolder(shutil.copytree(trained.path, tmp_path / "copy"))
        rng = np.random.default_rng(0)
        ids = [f"station-{number:09d}-northbound" for number in range(sensors)]
        run.write_json("run.json", run.record.model_dump(mode="json") | {"sensors": ids})
        run.metrics["breakdown"]["sensor"] = [None, *rng.uniform(1, 9, sensors - 1)]
        del run.metrics["sensors"]  # which has a figure for each of the sensors that it had
        run.write_json("metrics.json", run.metrics)
        places = rng.normal([36, -119], 1, (sensors, 2))
        places[1] = np.nan
        run.write_arrays(TABLES, run.tables | {"coordinates": places})
        return run.path

    return edit


@pytest.fixture(scope="session")
def hourly(train_quickly, odd, tmp_path_factory):
    """Five simulated weeks of three sites, and two runs on them. The flow and its unit have odd names.

    `both` forecasts flow and speed, with history and a holiday. `alone` forecasts speed with neither.
    """
    folder, rng = tmp_path_factory.mktemp("hourly"), np.random.default_rng(0)
    times = pd.date_range("2024-03-04", periods=35 * 24, freq="h")
    rows = pd.MultiIndex.from_product([times, ["a", "b", odd]], names=["timestamp", "sensor"])
    rush = np.exp(-((rows.get_level_values(0).hour.to_numpy() - 8) ** 2) / 4) * rng.uniform(0.5, 1, len(rows))
    noise = rng.normal(0, 1, (2, len(rows)))

    class Hourly:
        flow, unit, holiday = "=flow $x^$ <b>", r"<i>$\veh$</i>/h", "2024-04-03"
        frame = pd.DataFrame(
            {flow: 200 + 900 * rush + 9 * noise[0], "speed": 65 - 45 * rush + noise[1]}, rows
        )
        csv, both, alone = folder / "sites.csv", folder / "both", folder / "alone"

    Hourly.frame.round(2).to_csv(Hourly.csv)
    (days := folder / "days.csv").write_text(f"date\n2024-03-13\n{Hourly.holiday}\n")
    config = {"train.epochs": 1, "train.probe": False}
    context = {"history": "7d", "holidays": days, "unit": f"{Hourly.unit}+mph"}
    train_quickly(Hourly.csv, Hourly.both, config, value_column=[Hourly.flow, "speed"], **context)
    train_quickly(Hourly.csv, Hourly.alone, config, value_column="speed", unit="mph")
    return Hourly


@pytest.fixture(scope="session")
def speed_alone(stored, train_quickly, tmp_path_factory):
    """The folder of a new run on the file of the stored `further-input`, without that input."""
    table = pd.read_csv(stored("run").path.with_name("simulated-long.csv"), parse_dates=["timestamp"])
    with pytest.warns(InputWarning, match="3 zeros"):
        out = tmp_path_factory.mktemp("alone") / "run"
        return train_quickly(table.drop(columns="flow"), out, {"protocol.purge": False}).path
