import csv
import io
import json
from html import unescape
from xml.etree import ElementTree

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from stforecast.errors import InputError
from stforecast.io.formulas import escape_formula
from stforecast.reporting.forecasts import forecast_writer
from stforecast.reporting.table import Number, ReportTable
from stforecast.reporting.table_formats import as_csv, as_markdown, as_text

names = st.text(r"""\`*_[]()<>|&~$#!:/=+-@"',;%{}^ab é""", min_size=1).map(str.strip).filter(bool)


def table_of(name):
    return ReportTable(["name", "MAE"], [[name, Number(-1.23456, ".3f", sd=0.5, best=True)]], "Errors")


@given(names)
def test_any_name_comes_back_from_a_markdown_parser(name):
    html = MarkdownIt().enable(["table", "strikethrough"]).render(as_markdown(table_of(name)))
    cell, number = ElementTree.fromstring(f"<page>{html}</page>").iter("td")
    assert (cell.text, len(cell)) == (name, 0), unescape(html)
    assert number.find("strong").text == "-1.235 ± 0.500"


@given(names)
def test_any_name_is_one_harmless_csv_cell_beside_unrounded_figures(name):
    header, (cell, *figures) = csv.reader(io.StringIO(as_csv(table_of(name))))
    assert cell in (name, f"'{name}") and cell[0] not in "=+-@"
    assert (header, figures) == (["name", "MAE", "MAE sd"], ["-1.23456", "0.5"])


def test_an_id_that_is_a_number_needs_no_apostrophe():
    assert list(map(escape_formula, ["-17", "007", "\t=A1", "-1+2"])) == ["-17", "007", "'\t=A1", "'-1+2"]


def test_bands_stand_over_their_columns():
    cells = ["a", Number(1, "d"), Number(22, "d")]
    table = ReportTable(["name", "MAE", "RMSE"], [cells], "Errors", bands=["", "all", "all"])
    assert as_text(table).splitlines()[1:] == ["      all   all", "name  MAE  RMSE", "a       1    22"]


def test_a_wide_table_is_cut_between_its_bands_for_a_terminal():
    figures = [Number(at, ".1f", sd=10**6) for at in range(12)]
    table = ReportTable(["name", *"xyz" * 4], [["a", *figures]], bands=["", *sorted("ABCD" * 3)])
    first, second = (part.splitlines() for part in as_text(table).split("\n\n"))
    assert (first[0].split(), second[0].split()) == ([*"AAABBB"], [*"CCCDDD"])
    assert second[2].startswith("a     6.0 ± ")


def test_no_control_character_reaches_a_terminal():
    text = as_text(ReportTable(["name"], [["a\x1b[2J\nb"]], "c\x07", ["d\x1b"]))
    assert text.splitlines() == ["c", "name", "a [2J b", "d"]


def forecast_of(sensors):
    times = pd.Timestamp("2024-06-04T17:00+05:30")
    return pd.DataFrame({"timestamp": times, "sensor": sensors, "step": 1, "forecast": -1.25e-7})


def test_sensor_ids_stay_text_in_every_forecast_file(odd, tmp_path):
    sensors = [odd, "007", "#N/A"]
    for ending in "csv", "tsv", "xlsx", "json", "parquet":
        forecast_writer(tmp_path / f"out.{ending}")(forecast_of(sensors))
    for ending, separator in ("csv", ","), ("tsv", "\t"):
        rows = list(
            csv.DictReader((tmp_path / f"out.{ending}").read_text().splitlines(), delimiter=separator)
        )
        assert [row["sensor"] for row in rows] == [f"'{odd}", "007", "#N/A"]
        assert float(rows[0]["forecast"]) == -1.25e-7
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["B"][1:]
    assert [(cell.value, cell.data_type) for cell in cells] == [(sensor, "s") for sensor in sensors]
    assert json.loads((tmp_path / "out.json").read_text())[0] == {
        "timestamp": "2024-06-04T17:00:00+05:30",
        "sensor": odd,
        "step": 1,
        "forecast": -1.25e-7,
    }
    assert list(pd.read_parquet(tmp_path / "out.parquet")["sensor"]) == sensors


@pytest.mark.parametrize(("sensor", "rows", "cause"), [("a\x01", 1, "control"), ("a", 2**20, "1,048,575")])
def test_what_excel_cannot_hold_is_refused(tmp_path, sensor, rows, cause):
    with pytest.raises(InputError, match=rf"out\.xlsx: .*{cause}.*\.parquet"):
        forecast_writer(tmp_path / "out.xlsx")(forecast_of([sensor] * rows))
    assert not list(tmp_path.iterdir())


def test_channels_stay_text_in_every_forecast_file(odd, tmp_path):
    for ending in "csv", "xlsx":
        forecast_writer(tmp_path / f"out.{ending}")(forecast_of(["a"]).assign(channel=odd))
    assert pd.read_csv(tmp_path / "out.csv")["channel"][0] == f"'{odd}"
    cell = openpyxl.load_workbook(tmp_path / "out.xlsx").active["E2"]
    assert (cell.value, cell.data_type) == (odd, "s")


def test_each_panel_of_a_wide_table_tells_its_rows_apart():
    rows = [["model", layer, *[Number(1e9, ".9f")] * 8] for layer in ("encoder", "decoder")]
    table = ReportTable(["variant", "layer", *"abcdefgh"], rows, bands=["", "", *"xxxxyyyy"])
    assert [panel.count("decoder") for panel in as_text(table).split("\n\n")] == [1, 1]
