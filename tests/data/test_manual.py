"""The examples of docs/reference/data.md and docs/development/formats.md do what those pages say."""

import re
from pathlib import Path

import pandas as pd
import pytest
from exports import lines

from stforecast.reading.tables.layouts import LAYOUTS

DOCS = Path(__file__).parents[2] / "docs"


def section(page, heading):
    return (DOCS / page).read_text("utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]


DETECTION = section("reference/data.md", "How columns are detected")
RULES = [row.split(" | ") for row in DETECTION.splitlines() if row.startswith("| ")][1:]


@pytest.mark.parametrize("row", RULES, ids=[row[0][2:] for row in RULES])
def test_each_rule_of_detection(row, save, read):
    example, sensors, start = row[2].strip("`"), re.findall("`(.+?)`", row[3]), row[4]
    timed = "2024" in example or "timestamp" in example
    series = read(save(lines(example)), **{} if timed else {"start": "2024-03-13", "freq": "1h"})
    assert list(series.sensors) == sensors
    assert f"{series.index[0]:%F %R}" == f"2024-03-13 {start}"


def test_the_new_layout_reads_whole_and_in_pieces(save, read, large, monkeypatch):
    module = {"__name__": "builtins"}
    guide = section("development/formats.md", "Adding a layout")
    exec(re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1], module)
    monkeypatch.setattr("stforecast.reading.tables.reader.LAYOUTS", [*LAYOUTS, module["decide"]])
    ends = pd.date_range("2024-03-13 00:15", periods=200, freq="15min")
    path = save(
        "\n".join(["Box,Closed,N", *(f"{box},{end},{n}" for n, end in enumerate(ends, 1) for box in "ab")])
    )
    whole = read(path)
    with large():
        in_pieces = read(path)
    for series in whole, in_pieces:
        assert (series.sensors, series.read_as.layout) == (("a", "b"), "a box export")
        assert series.index[0] == pd.Timestamp("2024-03-13")
        assert series.values[:, 1, 0].tolist() == list(range(1, 201))
