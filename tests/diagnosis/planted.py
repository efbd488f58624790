"""Attention in every spelling, with scores that a test can plant, and Jacobians from autograd itself."""

import copy
import math

import torch
import torch.nn.functional as F
from torch import nn

BATCH, STEPS, SENSORS, HEADS, WIDTH = 3, 7, 5, 2, 8


def windows(steps=STEPS, sensors=SENSORS, batch=BATCH):
    return torch.randn(batch, steps, sensors, WIDTH)


def causal(steps=STEPS, low=-math.inf):
    return torch.full((steps, steps), low).triu(1)


def _scores(q, k, bias):
    return q @ k.mT / math.sqrt(q.shape[-1]) + bias


def _heads_in_batch(layer, q, k, v, bias):
    q, k, v = (torch.cat(t.unbind(2)) for t in (q, k, v))
    return torch.stack((torch.softmax(_scores(q, k, bias), -1) @ v).chunk(HEADS), 2)


def _heads_last(layer, q, k, v, bias):
    weights = F.softmax(_scores(q, k, bias).movedim(2, -1), dim=3)
    return torch.einsum("bnqkh,bnhkd->bnhqd", weights, v)


def _keys_first(layer, q, k, v, bias):
    return (v.mT @ _scores(q, k, bias).mT.softmax(dim=-2)).mT


def _flattened(layer, q, k, v, bias):
    scores = _scores(q, k, bias)
    return scores.flatten(0, -2).softmax(1).view_as(scores) @ v


def _exp(layer, q, k, v, bias):
    shares = _scores(q, k, bias).exp()
    return shares / shares.sum(-1, keepdim=True) @ v


# Each takes [batch, sensor, head, time, width] three times, and a bias on [query, key].
SPELLINGS = {
    "torch.softmax": lambda layer, q, k, v, bias: torch.softmax(_scores(q, k, bias), -1) @ v,
    "F.softmax": lambda layer, q, k, v, bias: F.dropout(F.softmax(_scores(q, k, bias), dim=-1), 0.0) @ v,
    "Tensor.softmax": lambda layer, q, k, v, bias: _scores(q, k, bias).softmax(4).matmul(v),
    "nn.Softmax": lambda layer, q, k, v, bias: layer.softmax(_scores(q, k, bias)) @ v,
    "broadcast": lambda layer, q, k, v, bias: (
        _scores(q, k, bias).softmax(-1)[..., None] * v[..., None, :, :]
    ).sum(-2),
    "heads in batch": _heads_in_batch,
    "heads last": _heads_last,
    "keys first": _keys_first,
    "flattened": _flattened,
    "exp": _exp,
    "fused": lambda layer, q, k, v, bias: F.scaled_dot_product_attention(q, k, v, attn_mask=bias),
    "MultiheadAttention": None,
    "MultiheadAttention, no weights": None,
}


class Attention(nn.Module):
    """Self-attention along the last axis but one."""

    def __init__(self, spelling, bias):
        super().__init__()
        self.spelling, self.bias = spelling, bias
        self.softmax = nn.Softmax(-1)
        self.torch = nn.MultiheadAttention(WIDTH, HEADS)  # its weights serve every spelling

    def forward(self, x):
        bias = torch.zeros(x.shape[-2], x.shape[-2]) if self.bias is None else self.bias
        if SPELLINGS[self.spelling] is None:
            flat = x.flatten(0, 1).transpose(0, 1)
            need = self.spelling == "MultiheadAttention"
            mixed, _ = self.torch(flat, flat, flat, attn_mask=bias.to(x), need_weights=need)
            return mixed.transpose(0, 1).reshape(x.shape)
        mixed = SPELLINGS[self.spelling](self, *self.project(x), bias.to(x))
        return self.torch.out_proj(mixed.transpose(2, 3).flatten(3))

    def project(self, x):
        parts = F.linear(x, self.torch.in_proj_weight).chunk(3, -1)
        return [part.unflatten(-1, (HEADS, -1)).transpose(2, 3) for part in parts]


class Block(nn.Module):
    def __init__(self, spelling="torch.softmax", bias=None, residual=True):
        super().__init__()
        self.attention, self.norm, self.residual = Attention(spelling, bias), nn.LayerNorm(WIDTH), residual

    def forward(self, x, dim=1):
        x = x.transpose(dim, 2)
        return self.norm(self.attention(x) + (x if self.residual else 0)).transpose(dim, 2), None


class Model(nn.Module):
    """One class of block serves time and space. `[batch, time, sensor, WIDTH]` to three forecast steps."""

    def __init__(self, spelling="torch.softmax", bias=None, steps=STEPS, residual=True):
        super().__init__()
        self.space, self.time = Block(spelling), Block(spelling, bias, residual)
        self.head = nn.Linear(steps * WIDTH, 3)

    def forward(self, x):
        x, _ = self.time(self.space(x, dim=2)[0], dim=1)
        return self.head(x.transpose(1, 2).flatten(2)).transpose(1, 2)[..., None]


def full_norms(function, x, sequences, axis=1, out_axis=1):
    """The definition of sensitivity, from autograd's whole Jacobian."""
    jacobian = torch.autograd.functional.jacobian(function, x)
    by_step = jacobian.movedim((out_axis, jacobian.ndim - x.ndim + axis), (0, 1)).flatten(2)
    return (by_step.norm(dim=2) / math.sqrt(sequences)).numpy()


def encoder(layers=2, **options):
    layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 16, dropout=0.0, batch_first=True, **options)
    return nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)


class Around(nn.Module):
    """A model from a function of it and its inputs."""

    def __init__(self, function, **modules):
        super().__init__()
        self.function = function
        for name, module in modules.items():
            self.add_module(name, module)

    def forward(self, *args):
        return self.function(self, *args)


def attend(x):
    return (x @ x.mT / 8).softmax(-1) @ x


def mae(forecast, targets):
    return (forecast - targets).abs().nanmean().item()


def edited_by_hand(model, block, kind, heads):
    """A copy of a `Model`, in which these heads of one block are made "uniform" or "self"-attending."""
    edited = copy.deepcopy(model)
    attention = edited.get_submodule(block).attention

    def forward(x):
        q, k, v = attention.project(x)
        mask = torch.zeros(x.shape[-2], x.shape[-2]) if attention.bias is None else attention.bias
        weights = _scores(q, k, mask).softmax(-1).detach()
        weights[:, :, list(heads)] = (
            torch.eye(len(mask)) if kind == "self" else mask.where(mask.isinf(), 0).softmax(-1)
        )
        return attention.torch.out_proj((weights @ v).transpose(2, 3).flatten(3))

    attention.forward = forward
    return edited
