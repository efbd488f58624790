"""A table to its readings, in two steps: decide what it is, and then read it, whole or piece by piece."""

from dataclasses import replace

from stforecast.io.table import Table
from stforecast.notes import Notes
from stforecast.reading.tables.decision import Decision
from stforecast.reading.tables.given import Given
from stforecast.reading.tables.layouts import LAYOUTS, plain
from stforecast.reading.tables.readings import NothingToRead, Readings
from stforecast.reading.tables.seen import Seen


def decide(table: Table, given: Given, notes: Notes) -> Decision:
    if not len(table.rows):
        raise NothingToRead(f"{table.source}: it has no rows of readings. Export it again.")
    for layout in LAYOUTS:
        decision = layout(table, given, notes)
        if decision is not None:
            return decision
    return plain.decide(table, given, notes)


def from_table(table: Table, given: Given, notes: Notes) -> Readings:
    reader = TableReader(decide(table, given, notes), given, notes)
    readings = reader.read(table)
    reader.finish()
    return readings


class TableReader:
    """Applies one decision to a table, or to each of its pieces in turn."""

    def __init__(self, decision: Decision, given: Given, notes: Notes) -> None:
        self.decision, self.given, self.notes = decision, given, notes
        self.seen = Seen()

    def check(self, piece: Table) -> None:
        """For a piece, before it is read."""
        piece = self._named(piece)
        self.decision.check(piece, self.seen)
        self.decision = self.decision.with_mark_of(piece, self.notes)

    def read(self, table: Table) -> Readings:
        decision = self.decision
        readings = decision.read(self._named(table), self.seen, self.notes)
        self.notes.extend(table.notes)
        if decision.times:
            readings = decision.times.spelled(readings)
        return replace(
            readings,
            read_as=decision.describe(table.separator),
            telling_ids=decision.ids.telling,
            matched=self.given.matched_patterns([*decision.names, *(table.channels or ())]),
        )

    def finish(self) -> None:
        """After the last piece."""
        self.notes.extend(self.seen.flags.notes())

    def _named(self, table: Table) -> Table:
        names = list(self.decision.names)
        return table if names == table.names else replace(table, names=names, headed=True)
