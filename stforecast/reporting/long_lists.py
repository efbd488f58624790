"""Tables and lists of names that may be too long for a page. What is cut short comes whole as a CSV."""

from collections.abc import Sequence
from dataclasses import replace

from stforecast.formatting import joined
from stforecast.io.spelling import counted
from stforecast.reporting.document import Block, CsvDownload
from stforecast.reporting.table import ReportTable

MOST_NAMES = 50  # in a sentence


def first_rows(table: ReportTable, most: int) -> ReportTable:
    if len(table.rows) <= most:
        return table
    note = f"These are the first {most} of {len(table.rows):,}."
    highlighted = [row for row in table.highlighted if row < most]
    return replace(table, rows=table.rows[:most], notes=[note, *table.notes], highlighted=highlighted)


def download(table: ReportTable, file_name: str, noun: str) -> CsvDownload:
    """`noun` says what a row is."""
    count = counted(len(table.rows), noun)
    return CsvDownload(file_name, replace(table, title=f"All {count}" if len(table.rows) > 1 else count))


def named_sensors(introduction: str, sensors: Sequence[str], file_name: str) -> list[Block]:
    """Nothing, if there are none."""
    if not sensors:
        return []
    if len(sensors) <= MOST_NAMES:
        return [f"{introduction}: {joined(sensors)}."]
    names = [*sensors[:MOST_NAMES], f"{len(sensors) - MOST_NAMES:,} more"]
    table = ReportTable(["sensor"], [[sensor] for sensor in sensors])
    return [f"{introduction}: {joined(names)}.", download(table, file_name, "sensor")]
