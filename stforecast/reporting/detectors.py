"""Which detectors were faulty, for a run's page and for that of `health`."""

from collections.abc import Sequence

from stforecast.faults.findings import LONGEST, FaultSummary, FaultySensor
from stforecast.reporting.document import Block, CsvDownload, Section
from stforecast.reporting.long_lists import first_rows, named_sensors
from stforecast.reporting.table import Cell, Number, ReportTable
from stforecast.runs.store.record import Record

MEANINGS = {
    "silent": "no readings",
    "stuck": "one value again and again",
    "zero": "zeros where there is usually traffic",
    "spike": "impossible, or briefly far too high",
    "shift": "a sudden, lasting change of level",
}
MOST_SENSORS = 25  # in the table of one fault
NOTHING = "No fault was found."
NO_RECORD = "The run holds no record of its detectors' health. stforecast health finds it in the data."
ONLY_THE_LONGEST = (
    f"This run recorded only the {LONGEST} longest periods of each fault. "
    "stforecast health finds all of them in the data."
)
ONGOING = "A fault is ongoing if it lasts to the end of the readings."


def detector_blocks(record: Record) -> list[Block]:
    """Of a run: its faults, and the sensors that it knows little of or no longer has."""
    blocks = named_sensors("With next to no training readings", record.untrained, "untrained.csv")
    if record.update is not None:
        blocks += named_sensors("Added by this update", record.update.added, "added.csv")
        blocks += named_sensors("Dropped by this update", record.update.retired, "dropped.csv")
    if record.faults is None:
        return [*blocks, NO_RECORD]
    targets = record.channels[: record.targets]
    return [*blocks, *fault_blocks(record.faults, targets, zeros_missing=record.zeros[0] == "missing")]


def fault_blocks(faults: Sequence[FaultSummary], targets: Sequence[str], zeros_missing: bool) -> list[Block]:
    if not faults:
        return [NOTHING]
    totals = _totals(faults, zeros_missing)
    if any(each.by_sensor is None for each in faults):
        return [totals, _longest_periods(faults)]
    tables = [first_rows(_sensors_with(each, targets), MOST_SENSORS) for each in faults]
    return [totals, CsvDownload("faulty-detectors.csv", _sheet(faults, targets)), *tables]


def fault_marks(record: Record, target: int) -> dict[str, str] | None:
    """By sensor, such as `silent 32%, stuck under 1%`. None if the run did not record them."""
    if record.faults is None or any(each.by_sensor is None for each in record.faults):
        return None
    marks: dict[str, list[str]] = {sensor: ["untrained"] for sensor in record.untrained}
    for summary in record.faults:
        for each in summary.by_sensor or ():
            if each.target == target:
                share = f"{each.share:.0%}" if each.share >= 0.01 else "under 1%"
                marks.setdefault(each.sensor, []).append(f"{summary.fault} {share}")
    return {sensor: ", ".join(own) for sensor, own in marks.items()}


def _totals(faults: Sequence[FaultSummary], zeros_missing: bool) -> ReportTable:
    rows: list[list[Cell]] = [
        [
            each.fault,
            MEANINGS.get(each.fault, ""),
            Number(each.sensors, ",d"),
            Number(each.periods, ",d"),
            Number(100 * each.share, ".2f"),
        ]
        for each in faults
    ]
    notes = ["Zeros were taken as missing, so a run of them counts as silent."] if zeros_missing else []
    header = ["fault", "meaning", "sensors", "periods", "% of the time"]
    return ReportTable(header, rows, "Faults in the detectors", notes)


def _header(targets: Sequence[str]) -> list[str]:
    names = ["sensor", "channel"] if len(targets) > 1 else ["sensor"]
    return [*names, "% of the time", "periods", "ongoing", "longest from", "longest to"]


def _row(faulty: FaultySensor, targets: Sequence[str]) -> list[Cell]:
    names = [faulty.sensor, targets[faulty.target]] if len(targets) > 1 else [faulty.sensor]
    figures = Number(100 * faulty.share, ".2f"), Number(faulty.periods, ",d")
    return [*names, *figures, "yes" if faulty.ongoing else "no", faulty.start, faulty.end]


def _sensors_with(summary: FaultSummary, targets: Sequence[str]) -> ReportTable:
    sensors = summary.by_sensor or ()
    ongoing = [place for place, each in enumerate(sensors) if each.ongoing]
    return ReportTable(
        _header(targets),
        [_row(each, targets) for each in sensors],
        f"Detectors with the fault “{summary.fault}”",
        [ONGOING] if ongoing else [],
        highlighted=ongoing,
    )


def _sheet(faults: Sequence[FaultSummary], targets: Sequence[str]) -> ReportTable:
    """A row for each sensor and kind of fault."""
    rows = [[summary.fault, *_row(each, targets)] for summary in faults for each in summary.by_sensor or ()]
    return ReportTable(["fault", *_header(targets)], rows, "Every faulty detector")


def _longest_periods(faults: Sequence[FaultSummary]) -> Section:
    rows = [[each.fault, one.sensor, one.start, one.end] for each in faults for one in each.longest]
    notes = [ONLY_THE_LONGEST] if any(each.periods > len(each.longest) for each in faults) else []
    table = ReportTable(["fault", "sensor", "start", "end"], rows, "The longest periods of each fault", notes)
    return Section("The longest periods", [table], folded=True)
