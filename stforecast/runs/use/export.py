"""A run as one ONNX file."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from stforecast.data.batch import LEVEL, Batch, QuantileForecast
from stforecast.data.history import HistoryPlan
from stforecast.errors import InputError
from stforecast.evaluation.distribution import between
from stforecast.host import libraries_hushed
from stforecast.io.limits import GIB
from stforecast.io.writing import write_whole
from stforecast.models.factories import blaming
from stforecast.runs.store.outputs import check_output
from stforecast.runs.use.forecaster import history_plan
from stforecast.runs.use.loaded import LoadedRun
from stforecast.runs.use.onnx_screen import OnnxScreen
from stforecast.runs.use.recent import rows_read, rows_screened

MOST_BYTES = 2 * GIB  # of a protocol buffer
SAMPLE_CELLS = 2_000_000  # of the readings that a new file is checked on


class Signature(NamedTuple):
    inputs: list[str]
    outputs: list[str]


class _Served(nn.Module):
    """The forecaster, with the plain tensors that ONNX has. `readings` may begin before the window."""

    def __init__(self, run: LoadedRun, screen: OnnxScreen, levels: tuple[float, ...]) -> None:
        super().__init__()
        self.forecaster, self.screen, self.levels = run.forecaster, screen, levels
        self.task = run.forecaster.model.task
        self.plan = history_plan(run.config, run.record)
        self.rows_read = rows_read(run.record, run.config)

    def forward(
        self, readings: Tensor, calendar: Tensor, date: Tensor | None = None, known: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        task, history = self.task, None
        readings = self.screen(readings[:, -self.screen.reach :], calendar)
        # In front stands one more empty row, which is taken for any that is not read.
        padded = nn.functional.pad(readings, (0, 0, 0, 0, self.rows_read + 1, 0), value=torch.nan)
        if self.plan is not None:
            offsets = _offsets(self.plan, calendar, date)
            rows = torch.where(offsets > 0, 0, offsets + padded.shape[1] - 1)
            history = padded[torch.arange(padded.shape[0])[:, None, None], rows][..., : task.targets]
        readings = padded[:, torch.arange(-task.window, 0)]
        forecast = self.forecaster(Batch.of(readings, calendar, date=date, history=history, known=known))
        outputs = [forecast.median, forecast.lower, forecast.upper]
        if self.levels:
            quantiles = torch.stack([_quantile(forecast, level) for level in self.levels], -1)
            outputs.append(self.forecaster.bounded(quantiles))
        return tuple(each[:, :, :, 0] if task.targets == 1 else each for each in outputs)


def _offsets(plan: HistoryPlan, calendar: Tensor, date: Tensor | None) -> Tensor:
    return torch.as_tensor(
        plan.offsets(calendar[:, -1, 0], calendar[:, -1, 1], None if date is None else date[:, -1])
    )


def _quantile(forecast: QuantileForecast[Tensor], level: float) -> Tensor:
    left, share = between(forecast.levels, level)
    low, high = forecast.quantiles[..., left], forecast.quantiles[..., left + 1]
    return low + share * (high - low)


def export_onnx(run: LoadedRun, out: Path, levels: tuple[float, ...]) -> Signature:
    """The file is written only if onnxruntime agrees with torch on the windows that the run keeps."""
    record, forecaster = run.record, run.forecaster
    check_output(out, runs=[run.path])
    if out.suffix.lower() != ".onnx":
        raise InputError(f"{out}: export writes ONNX. End the name in .onnx.")
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise InputError('export needs the onnx extra. In a clone of stforecast: pip install ".[onnx]"')
    if (size := sum(each.nbytes for each in (*forecaster.parameters(), *forecaster.buffers()))) > MOST_BYTES:
        raise InputError(
            f"{out}: the model takes {size / GIB:.1f} GiB, and an ONNX file holds {MOST_BYTES / GIB:g}. "
            "Use `predict`, or train with --set model.profile=false."
        )
    import onnxruntime

    rows = rows_screened(record, run.config, run.screen)
    screen = OnnxScreen(record, run.screen if run.config.data.screen else None, rows)
    served = _Served(run, screen, levels).eval()
    sample = sample_inputs(run)
    # A batch of 1 would be taken for a fixed size.
    traced = {name: part[[0, 0]] for name, part in sample.items()}
    batch = torch.export.Dim("batch")
    shapes: dict[str, Any] = {name: {0: batch} for name in sample}
    shapes["readings"][1] = torch.export.Dim("rows")
    outputs = ["forecast", "lower", "upper", *(["quantiles"] if levels else [])]
    with (
        libraries_hushed("torch", "onnxscript", "onnx_ir", "copyreg", "contextlib"),
        blaming(str(out), "exporting", "Write x.shape[0] where the model has len(x), or use `predict`."),
    ):
        program = torch.onnx.export(
            served,
            kwargs=traced,
            input_names=list(sample),
            output_names=outputs,
            dynamic_shapes=shapes,
            dynamo=True,
            verbose=False,
        )
        assert program is not None
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()  # stack traces, with the paths of this machine
        described = record.model_dump(include={"sensors", "channels", "freq_seconds", "timezone", "targets"})
        described |= {
            "zeros": record.zeros[0],
            "window": served.task.window,
            "rows": screen.reach,
            "interval_level": LEVEL,
            "quantile_levels": levels,
            "history": record.context.history_rows,
            "known": record.context.known.columns.features if record.context.known else (),
        }
        program.model.metadata_props.update({key: json.dumps(value) for key, value in described.items()})
        content = program.model_proto.SerializeToString()
        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        answers = session.run(outputs, {name: part.numpy() for name, part in sample.items()})
    with torch.no_grad():
        gaps = (
            np.abs(theirs - ours.numpy()) / np.array(record.std[: record.targets]).max()
            for theirs, ours in zip(answers, served(**sample), strict=True)
        )
        gap = float(np.max([each.max() for each in gaps]))
    if not gap <= 1e-3:
        raise InputError(
            f"{out}: not written, because onnxruntime's forecasts differ from torch's by up to {gap:.3g} "
            "standard deviations. "
            "Use `predict` for this model."
        )
    write_whole(out, content)
    return Signature(list(sample), outputs)


def sample_inputs(run: LoadedRun) -> dict[str, Tensor]:
    """Some of the windows that the run keeps, as its ONNX file takes them."""
    rows = rows_read(run.record, run.config)
    count = max(SAMPLE_CELLS // (rows * len(run.record.sensors)), 2)
    windows = run.tables.sample.map(lambda each: torch.tensor(each[:count]))
    calendar = torch.stack([windows.time_of_day, windows.weekday], -1)
    readings = nn.functional.pad(windows.readings, (0, 0, 0, 0, rows - calendar.shape[1], 0), value=torch.nan)
    plan = history_plan(run.config, run.record)
    if plan is not None and windows.history is not None:  # put back in its place, before the window
        offsets = _offsets(plan, calendar, windows.date).expand(len(readings), -1, -1)
        for own, places, history in zip(readings, offsets, windows.history, strict=True):
            own[places[places <= 0] - 1, :, : run.record.targets] = history[places <= 0]
    date = windows.date if run.forecaster.model.reads_dates else None
    inputs = {"readings": readings, "calendar": calendar, "date": date, "known": windows.known}
    return {name: part for name, part in inputs.items() if part is not None}
