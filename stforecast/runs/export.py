"""A run as one ONNX file."""

import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from stforecast.data.batch import LEVEL, Batch
from stforecast.errors import InputError
from stforecast.host import libraries_hushed
from stforecast.io.writing import write_whole
from stforecast.models.factories import blaming
from stforecast.models.forecaster import Forecaster
from stforecast.runs.record import Record


class _Served(nn.Module):
    """The forecaster, with the plain tensors that ONNX has."""

    def __init__(self, forecaster: Forecaster) -> None:
        super().__init__()
        self.forecaster = forecaster

    def forward(self, readings: Tensor, calendar: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        forecast = self.forecaster(Batch.of(readings, calendar))
        return forecast.median[..., 0], forecast.lower[..., 0], forecast.upper[..., 0]


def export_onnx(forecaster: Forecaster, record: Record, windows: Batch[Tensor], out: Path) -> None:
    """The file is written only if onnxruntime agrees with torch on these `windows`."""
    if out.suffix.lower() != ".onnx":
        raise InputError(f"{out}: export writes ONNX. End the name in .onnx.")
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise InputError('export needs the onnx extra. In a clone of stforecast: pip install ".[onnx]"')
    import onnxruntime

    served = _Served(forecaster).eval()
    sample = windows.readings, torch.stack([windows.time_of_day, windows.weekday], -1)
    traced = tuple(part[[0, 0]] for part in sample)  # a batch of 1 would be taken for a fixed size
    batch = {0: torch.export.Dim("batch")}
    with (
        libraries_hushed("torch", "onnxscript", "onnx_ir", "copyreg", "contextlib"),
        blaming(str(out), "exporting", "Write x.shape[0] where the model has len(x), or use `predict`."),
    ):
        program = torch.onnx.export(
            served,
            traced,
            input_names=["readings", "calendar"],
            output_names=["forecast", "lower", "upper"],
            dynamic_shapes=(batch, batch),
            dynamo=True,
            verbose=False,
        )
        assert program is not None
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()  # stack traces, with the paths of this machine
        described = record.model_dump(include={"sensors", "channels", "freq_seconds", "timezone", "zeros"})
        program.model.metadata_props.update(
            {key: json.dumps(value) for key, value in (described | {"interval_level": LEVEL}).items()}
        )
        content = program.model_proto.SerializeToString()
        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        answer = session.run(["forecast"], {"readings": sample[0].numpy(), "calendar": sample[1].numpy()})[0]
    with torch.no_grad():
        gap = float(np.abs(answer - served(*sample)[0].numpy()).max())
    if not gap <= 1e-3 * record.std[0]:
        raise InputError(
            f"{out}: not written, because onnxruntime's forecasts differ from torch's by up to {gap:.3g}. "
            "Use `predict` for this model."
        )
    write_whole(out, content)
