"""What each model costs: its parameters, its time to train and to forecast, and its memory."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from stforecast.formatting import column_format, joined
from stforecast.io.spelling import counted
from stforecast.reporting.table import Cell, Number, ReportTable
from stforecast.runs.store.record import Training

Trainings = Mapping[str, Sequence[Training]]  # by model, of each seed
MEANING = (
    "Means over seeds. Training includes validation. A forecast is of all sensors, from one window. Memory "
    "holds the weights, their gradients and one batch's activations in float32, and no optimiser's state."
)
NOT_MEASURED = "n/a: the run did not measure it."


def cost_table(by_dataset: Mapping[str, Trainings]) -> ReportTable:
    """The name of an only data set is not shown."""
    several = len(by_dataset) > 1
    rows: list[list[Cell]] = [
        [*([dataset] if several else []), name, *_cells(seeds)]
        for dataset, models in by_dataset.items()
        for name, seeds in models.items()
    ]
    header = ["forecaster", "parameters", "batch", "train (s)", "forecast (ms)", "memory (MB)"]
    trainings = [each for models in by_dataset.values() for seeds in models.values() for each in seeds]
    notes = [MEANING, _hardware(trainings)]
    if any(each.forecast_seconds is None or each.step_bytes is None for each in trainings):
        notes.append(NOT_MEASURED)
    return ReportTable(["data set", *header] if several else header, rows, "Cost", notes, grouped=several)


def _cells(seeds: Sequence[Training]) -> list[Number]:
    return [
        Number(seeds[0].parameters, ",d"),
        Number(seeds[0].batch_size, ",d"),
        _mean([each.seconds for each in seeds], 1),
        _mean([each.forecast_seconds for each in seeds], 1e3),
        _mean([each.step_bytes for each in seeds], 1e-6),
    ]


def _mean(values: Sequence[float | None], scale: float) -> Number:
    """To three digits."""
    known = [value for value in values if value is not None]
    if len(known) < len(values):
        return Number(None)
    mean = scale * fmean(known)
    return Number(mean, f",{column_format(10 * mean)}")


def _hardware(trainings: Sequence[Training]) -> str:
    machines = list(
        dict.fromkeys(f"{each.device} with {counted(each.threads, 'thread')}" for each in trainings)
    )
    if len(machines) == 1:
        return f"Timed on {machines[0]}."
    return f"The times do not compare, since they are from {joined(machines)}."
