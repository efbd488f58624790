"""Small models in each library's calling form. Each keeps the arguments of its calls in `calls`."""

from dataclasses import dataclass

import torch
from torch import nn


class Attending(nn.Module):
    """`[batch, window, sensor]` to `[batch, steps, sensor]`, through attention over time."""

    def __init__(self, window, steps, width=4):
        super().__init__()
        self.embed, self.head = nn.Linear(1, width), nn.Linear(window * width, steps)
        self.attention = nn.MultiheadAttention(width, 1, batch_first=True)
        self.calls = []

    def forecast(self, readings, **arguments):
        if not torch.compiler.is_compiling():
            self.calls.append({"training": self.training, **arguments})
        steps = self.embed(readings.transpose(1, 2).flatten(0, 1)[..., None])
        steps = steps + self.attention(steps, steps, steps)[0]
        return self.head(steps.flatten(1)).unflatten(0, (readings.shape[0], -1)).transpose(1, 2)


class TorchMts(Attending):
    def __init__(self, num_nodes, in_steps=12, out_steps=12, width=4):
        super().__init__(in_steps, out_steps, width)
        self.by_sensor = nn.Parameter(torch.zeros(num_nodes, 1))

    def forward(self, x, y_cov, labels=None, batches_seen=None):
        forecast = self.forecast(x[..., 0], x=x, y_cov=y_cov, targets=labels, step=batches_seen)
        return forecast[..., None] + self.by_sensor, "more"


class BasicTs05(Attending):
    def __init__(self, **model_args):
        super().__init__(model_args["steps_in"], model_args["steps_out"])
        self.supports = model_args["adjs"]

    def forward(self, history_data, future_data, batch_seen, epoch, train, **kwargs):
        given = {"x": history_data, "future": future_data, "step": batch_seen, "epoch": epoch, "train": train}
        forecast = self.forecast(history_data[..., 0], targets=future_data[..., :1], **given)
        return {"prediction": (forecast + 0.1 * forecast @ self.supports[0])[..., None]}


@dataclass
class BasicTs1Config:
    input_len: int = None
    output_len: int = None
    num_features: int = 1
    width: int = 2


class BasicTs1(Attending):
    def __init__(self, config: BasicTs1Config):
        super().__init__(config.input_len, config.output_len, config.width)
        self.config = config

    def forward(self, inputs, targets, inputs_timestamps, targets_timestamps, step, epoch, train):
        given = {"past": inputs_timestamps, "ahead": targets_timestamps, "step": step, "epoch": epoch}
        return self.forecast(inputs, x=inputs, targets=targets[..., None], train=train, **given)


class TimeSeriesLibrary(Attending):
    """As a decoder does, it also returns the steps that it was started with."""

    def __init__(self, configs, width=4):
        super().__init__(configs.seq_len, configs.label_len + configs.pred_len, width)
        self.given = configs.task_name, configs.enc_in, configs.d_model, width
        self.marks = nn.Linear({"h": 4, "t": 5}[configs.freq], 1)

    def forward(self, x_enc, x_mark_enc, x_dec, x_mark_dec, mask=None):
        forecast = self.forecast(x_enc, x=x_enc, past=x_mark_enc, x_dec=x_dec, ahead=x_mark_dec)
        return forecast + self.marks(x_mark_dec)


class Tsl(Attending):
    def __init__(self, input_size, output_size, window, horizon, exog_size=0, n_nodes=None):
        super().__init__(window, horizon)
        self.given = input_size, output_size, exog_size, n_nodes

    def forward(self, x, edge_index, edge_weight=None, u=None):
        return self.forecast(x[..., 0], x=x, edges=edge_index, weights=edge_weight, u=u)[..., None]


class InputsWithChannels(Attending):
    def __init__(self, window, horizon):
        super().__init__(window, horizon)

    def forward(self, inputs):
        return self.forecast(inputs[:, :, :, 0])[..., None]


class InputsWithoutChannels(InputsWithChannels):
    def forward(self, inputs):
        return self.forecast(inputs)


class Cheat(nn.Module):
    """Returns whatever it is given for the targets."""

    def __init__(self):
        super().__init__()
        self.unused = nn.Parameter(torch.zeros(()))

    def forward(self, x, targets):
        return targets + 0 * self.unused


class CheatInBasicTs05(Cheat):
    def forward(self, history_data, **kwargs):
        return super().forward(history_data, kwargs["future_data"][..., :1])


class CheatInBasicTs1(Cheat):
    def forward(self, inputs, targets, inputs_timestamps):
        return super().forward(inputs, targets)


class CheatInTimeSeriesLibrary(Cheat):
    def forward(self, x_enc, x_mark_enc, x_dec, x_mark_dec):
        return super().forward(x_enc, x_dec)


class Linear(nn.Module):
    def __init__(self, window, horizon):
        super().__init__()
        self.head = nn.Linear(window, horizon)

    def forward(self, x):
        return self.head(x[..., :1].transpose(1, 3)).transpose(1, 3)


class LateWeights(nn.Module):
    """Makes its weight in its first call, as DCRNN does."""

    def __init__(self, horizon):
        super().__init__()
        self.horizon = horizon

    def forward(self, x):
        if not hasattr(self, "weight"):
            self.weight = nn.Parameter(torch.zeros(self.horizon, x.shape[1]))
        return torch.einsum("ht,btn->bhn", self.weight, x[..., 0])[..., None]


class EmptyWeights(nn.Module):
    """Leaves two of its weights to its training script, as AGCRN does."""

    def __init__(self, args):
        super().__init__()
        self.weight = nn.Parameter(torch.FloatTensor(args.horizon, args.window))
        self.bias = nn.Parameter(torch.empty(args.num_nodes))
        self.gain = nn.Parameter(torch.full((1,), 3.0))

    def forward(self, x):
        return (self.gain * torch.einsum("ht,btn->bhn", self.weight, x[..., 0]) + self.bias)[..., None]


class NeedsMore(Linear):
    def forward(self, x, weather):
        return super().forward(x)
