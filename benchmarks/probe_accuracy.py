"""How far the probe's default estimates are from the exact matrices, on seeded, untrained models."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from stforecast.diagnosis import probe
from stforecast.nn import TimeThenSpace

STEPS, WIDTH, WINDOWS = 12, 16, 32


def cases() -> Iterator[tuple[str, nn.Module, Tensor]]:
    # Larger inputs sharpen the attention, which leaves a few sequences to carry each entry.
    for sequences, scale in ((8, 1), (WINDOWS, 1), (WINDOWS, 3), (1024, 1), (1024, 3)):
        layer = nn.TransformerEncoderLayer(WIDTH, 2, WIDTH, batch_first=True)
        name = f"encoder layer, {sequences} sequences{', sharp' if scale > 1 else ''}"
        yield name, layer, scale * torch.randn(sequences, STEPS, WIDTH)
    for attention, sensors in (("sdpa", 41), ("clock", 5), ("clock-causal", 5)):
        inputs = torch.ones(WINDOWS, STEPS, sensors, 4)
        inputs[..., 0].normal_()
        model = TimeThenSpace(sensors, STEPS, 3, config={"attention": attention})
        yield f"{attention} model, {sensors} sensors", model, inputs


def compare(estimate: np.ndarray, error: np.ndarray, exact: np.ndarray) -> str:
    """Entries that the probe chose to compute exactly would flatter it, so they are left out."""
    estimated = error > 0
    if not estimated.any():
        return f"{'exact':>8}{'':16}"
    miss = np.abs(estimate - exact)[estimated]
    median, high = np.quantile(miss / exact[estimated], [0.5, 0.95])
    return f"{median:8.1%}{high:8.1%}{np.mean(miss <= 2 * error[estimated]):8.0%}"


def main() -> None:
    torch.manual_seed(0)
    print(f"{'':40}{'sensitivity':>24}{'influence':>24}")
    print(f"{'':40}" + f"{'median':>8}{'95th':>8}{'in 2 SE':>8}" * 2)
    for name, model, inputs in cases():
        estimate, exact = probe(model, inputs), probe(model, inputs, exact=True)
        layer, forecast = estimate.layers[0], estimate.forecast
        block = compare(layer.sensitivity, layer.standard_error, exact.layers[0].sensitivity)
        whole = compare(forecast.influence, forecast.standard_error, exact.forecast.influence)
        print(f"{name:40}{block}{whole}")


if __name__ == "__main__":
    main()
