"""The reader decides what a table is, and then only applies that."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from exports import HOURS, lines

from stforecast.data.options import ReadOptions
from stforecast.io.place import Place
from stforecast.io.table import from_frame
from stforecast.notes import NoteKind, Notes
from stforecast.reading.tables.given import Given
from stforecast.reading.tables.reader import TableReader, decide

GIVEN = Given(ReadOptions())


@pytest.fixture
def rows():
    """Two directions of a site, with minutes since midnight and a number that never changes."""
    day = pd.DataFrame({"day": HOURS.date, "interval": HOURS.hour * 60, "site": "a", "height": 7})
    both = pd.concat([day.assign(direction="N"), day.assign(direction="S")])
    return both.assign(n=np.arange(144.0)).reset_index(drop=True)


def test_a_decision_is_a_frozen_value_that_prints(rows):
    decision = decide(from_frame(rows, "rows"), GIVEN, Notes())
    assert {decision} == {decide(from_frame(rows, "again"), GIVEN, Notes())}
    with pytest.raises(dataclasses.FrozenInstanceError):
        decision.layout = "another"
    assert str(decision).splitlines() == [
        "Layout: a row for each time and sensor",
        "Times from: 'day' + 'interval'",
        "Ids from: 'site' + 'direction'",
        "Readings from: 'n'",
    ]


def test_it_reads_a_piece_that_could_not_be_decided_alone(rows):
    """One row shows neither its direction to matter, nor the unit of 120, nor which number varies."""
    decision = decide(from_frame(rows, "rows"), GIVEN, Notes())
    readings = TableReader(decision, GIVEN, Notes()).read(
        from_frame(rows[2:3].reset_index(drop=True), "piece")
    )
    assert (readings.sensors, readings.values.item()) == (["a+N"], 2)
    assert readings.stamps.to_pylist() == ["2024-03-13 02:00:00"]


def test_notes_and_places_are_values(rows):
    table, notes = from_frame(rows, "a, row 9"), Notes()
    decide(table, GIVEN, notes)
    assert [note.kind for note in notes] == [NoteKind.TIME_UNIT, NoteKind.ID_COLUMNS, NoteKind.VALUE_COLUMN]
    assert table.where(4, 2) == Place("a, row 9", 5, "site")
    assert table.where(4).within("a, row 9") == "row 5"


def test_inspect_prints_it(save, command):
    path = save(lines("Datum;Zeit;a;b / 2024-03-13;08:00;61,5;60 / 2024-03-13;08:05;62,5;59"))
    assert json.loads(command("inspect", path, "--json").stdout)["read_as"] == {
        "layout": "a row for each time, and a column for each sensor",
        "times": "'Datum' + 'Zeit'",
        "ids": None,
        "readings": "'a', 'b'",
        "spelling": "semicolons between cells, a decimal comma",
    }
    assert "'Datum' + 'Zeit'" in command("inspect", path).stdout
