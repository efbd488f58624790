"""Whether a spare key takes a position sink's mass, on a planted case with simulated readings.

A quarter of the windows hold one flagged incident, whose size is to be added to the last reading. In the
others the head has nothing to fetch, and a fixed score on step 0 makes that its sink.
"""

import copy

import torch
from torch import Tensor, nn

from stforecast.diagnosis import probe, regularize

STEPS, WIDTH = 12, 16


class Incidents(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(2, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))
        self.project, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, 1)
        self.by_position = 4.0 * (torch.arange(STEPS) == 0)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.project(self.embed(x)).chunk(3, -1)
        weights = (query @ key.mT / WIDTH**0.5 + self.by_position).softmax(-1)
        return x[:, -1:, :1] + self.out(weights @ value).mean(1, keepdim=True)


def incidents(windows: int, empty: bool) -> tuple[Tensor, Tensor]:
    """With `empty`, step 0 is a constant, like a start token, so the sink need not disturb the forecast."""
    flags = (torch.arange(STEPS) == torch.randint(1, 4 * STEPS - 3, (windows, 1))).float()
    readings = torch.randn(windows, STEPS)
    readings[:, 0] *= not empty
    targets = readings[:, -1] + (readings * flags).sum(1) + 0.1 * torch.randn(windows)
    return torch.stack([readings, flags], -1), targets.view(-1, 1, 1)


def fit(model: nn.Module, steps: int, empty: bool) -> nn.Module:
    spare = [each for name, each in model.named_parameters() if "spare_key" in name]
    others = [each for name, each in model.named_parameters() if "spare_key" not in name]
    optimizer = torch.optim.Adam([{"params": others}, {"params": spare, "lr": 0.1}], 0.01)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.02, steps)
    for _ in range(steps):
        x, targets = incidents(128, empty)
        optimizer.zero_grad()
        (model(x) - targets).abs().mean().backward()
        optimizer.step()
        schedule.step()
    return model


def main() -> None:
    print(f"{'step 0':10}{'seed':6}{'':12}{'MAE':>8}{'on step 0':>11}{'spare':>8}{'sink rate':>11}")
    for empty in False, True:
        for seed in range(3):
            torch.manual_seed(seed)
            model, (x, targets) = fit(Incidents(), 800, empty), incidents(4096, empty)
            cured = regularize(copy.deepcopy(model), x, diagonal="none", spare_key=True)
            for name, each in ("trained", model), ("tuned", copy.deepcopy(model)), ("spare key", cured):
                torch.manual_seed(100 + seed)
                tuned = each if each is model else fit(each, 200, empty)
                (layer,) = probe(tuned, x, jacobians=False).layers
                print(
                    f"{'constant' if empty else 'a reading':10}{seed:<6}{name:12}"
                    f"{(tuned(x) - targets).abs().mean():8.4f}{layer.attention[:, 0].mean():11.2f}"
                    f"{layer.spare_mass[0]:8.2f}{layer.sink_rate[0]:11.2f}"
                )


if __name__ == "__main__":
    main()
