"""A row for each time and sensor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from stforecast.data.quantities import measure_of, quantity
from stforecast.errors import InputError
from stforecast.io.spelling import listed, shown
from stforecast.io.table import Table
from stforecast.notes import NoteKind, Notes
from stforecast.reading.tables import headings
from stforecast.reading.tables.decision import Decision
from stforecast.reading.tables.doubts import unclear
from stforecast.reading.tables.given import Given
from stforecast.reading.tables.measures import likely_target, reading_columns, side_of
from stforecast.reading.tables.readings import Readings
from stforecast.reading.tables.row_times import RowTimes
from stforecast.reading.tables.seen import Seen
from stforecast.reading.tables.sensor_columns import IdColumns, sensor_ids
from stforecast.reading.tables.total_row import without_total_row
from stforecast.reading.tables.value_columns import find_values, free_columns, named_targets, with_inputs

GENERIC_VALUE = "value|values|y|reading|target"


@dataclass(frozen=True, kw_only=True)
class Long(Decision):
    """Its `values` have one column of readings, or one for each direction or lane of a site."""

    candidates: tuple[int, ...] = ()  # among which the readings were guessed; none if a flag named them

    def read(self, table: Table, seen: Seen, notes: Notes) -> Readings:
        assert self.times is not None
        values = self.values
        readings = Readings(
            table.source,
            values.read(table, seen),
            sensors=[],
            channels=list(values.channels),
            where=table.row_names(),
            stamps=self.times.stamps(table),
            targets=values.targets,
        )
        readings = self.ids.attach(without_total_row(readings, seen, notes), table, seen)
        if len(values.grid) == 1:
            return readings
        sides = [self.names[column] for column in values.target_columns]
        return replace(
            readings.melted(),
            sensors=[f"{sensor}+{side}" for sensor in readings.sensors for side in sides],
            channels=[measure_of(sides[0]) or "value", *values.channels[1:]],
        )

    def check(self, piece: Table, seen: Seen) -> None:
        super().check(piece, seen)
        if self.candidates:
            choices = _possible_targets(piece, self.candidates, self.ids, seen)
            if choices != self.values.target_columns:
                raise _unclear_target(piece, sorted({*choices, *self.values.target_columns}))


def decide_long(
    table: Table,
    times: RowTimes,
    ids: IdColumns,
    given: Given,
    notes: Notes,
    layout: str = "a row for each time and sensor",
) -> Long:
    free = free_columns(table, times.columns, given)
    # Another quantity must not stand in for the one that a run forecasts.
    named = named_targets(table.source, table.names, given, lapses=bool(table.named(GENERIC_VALUE)))
    candidates: list[int] = []
    sides: list[int] = []
    if not named:
        taken = {*ids.columns, *given.columns(table.source, table.names, "input_columns")}
        candidates = reading_columns(
            table, [i for i in free if table.names[i] and i not in taken], given, notes
        )
        sides = _guess_targets(table, candidates, ids, notes)
    channels = with_inputs(table.source, table.names, named or sides[:1], given)
    grid = [channels.places, *([side, *channels.places[1:]] for side in sides[1:])]
    return Long(
        layout=layout,
        names=tuple(table.names),
        times=times,
        ids=ids,
        values=find_values(table, grid, given, notes, channels.names, channels.targets),
        candidates=tuple(candidates),
    )


def _guess_targets(table: Table, candidates: list[int], ids: IdColumns, notes: Notes) -> list[int]:
    """The column of readings, or one for each direction or lane."""
    choices = _possible_targets(table, candidates, ids, Seen())
    names = [table.names[column] for column in choices]
    if not choices:
        raise InputError(f"{table.source}: no column holds readings. Export it with them.")
    if _are_sides(names):
        notes.add(NoteKind.VALUE_COLUMN, f"Took {listed(names)} for sensors at each site.", names)
    elif len(choices) > 1:
        raise _unclear_target(table, choices)
    elif len(candidates) > 1:
        notes.add(NoteKind.VALUE_COLUMN, f"Took the readings from {shown(names[0])} (--value-column).", names)
    return choices


def _possible_targets(table: Table, candidates: Sequence[int], ids: IdColumns, seen: Seen) -> list[int]:
    """By this table and by what was `seen` before it."""
    for column in candidates:
        if table.kind(column) == "number" and not headings.ID.fullmatch(table.plain_names[column]):
            seen.numeric.add(column)
    numbers = sorted(seen.numeric)
    if _are_sides([table.names[column] for column in numbers]):
        return numbers
    generic = [column for column in table.named(GENERIC_VALUE) if column in candidates]
    if generic or len(numbers) < 2:
        return generic or numbers or list(candidates)
    seen.varying.update(_varying(table, sorted(seen.numeric - seen.varying), ids))
    return sorted(seen.varying) or numbers


def _are_sides(names: Sequence[str]) -> bool:
    """Whether they differ only in a direction or a lane, as KFZ_R1 and KFZ_R2 do."""
    measured = set(map(side_of, names))
    return len(names) > 1 and len(measured) == 1 and None not in measured


def _varying(table: Table, columns: list[int], ids: IdColumns) -> list[int]:
    """Coordinates and lane counts are numbers too, but each sensor has one."""
    if not columns:
        return []
    sensors, _ = sensor_ids(table, ids.columns)
    varying = []
    for column in columns:
        cells = table.text(column).dictionary_encode().indices.fill_null(-1).to_numpy()
        owners, cells = sensors[cells >= 0], cells[cells >= 0]
        if len(pd.unique(owners * len(table.rows) + cells)) > len(pd.unique(owners)):
            varying.append(column)
    return varying


def _unclear_target(table: Table, choices: list[int]) -> InputError:
    names = [table.names[column] for column in choices]
    remedy = "Name the one to forecast with --value-column."
    if any(map(quantity, names[:100])):  # or else an example would be a blind guess
        remedy = f"Name the one to forecast, as in --value-column {likely_target(names[:100])}."
    remedy += " These name its other columns: --time-column, --sensor-column."
    return unclear(table, f"the readings could be any of {listed(names, 15)}", remedy)
