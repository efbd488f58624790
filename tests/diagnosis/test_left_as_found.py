import contextlib
import pickle
import random

import numpy as np
import pytest
import torch
from torch import nn

from stforecast.diagnosis import probe, regularize
from stforecast.errors import InputError

from .planted import STEPS, Model, windows


class Restless(Model):
    """Changes its inputs, weights, buffers and attributes, and draws from every generator, even in eval."""

    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm2d(STEPS)
        self.register_buffer("calls", torch.zeros(()))
        self.kept = []

    def forward(self, x):
        self.calls += 1
        self.head.bias.data.add_(1)
        self.kept.append(len(x))
        self.last = x
        x += 0.01 * (torch.rand(()) + random.random() + np.random.rand())
        return super().forward(self.norm(x))


def fingerprint(model, x):
    modules = [
        (m.training, sorted(vars(m)), list(m._forward_hooks), list(m._forward_pre_hooks))
        for m in model.modules()
    ]
    tensors = [
        (id(t), t._version, t.requires_grad, t.tolist(), None if t.grad is None else t.grad.tolist())
        for t in (*model.parameters(), *model.buffers(), x)
    ]
    generators = torch.get_rng_state().tolist(), random.getstate(), pickle.dumps(np.random.get_state())
    switches = torch.is_grad_enabled(), torch.backends.cudnn.enabled, torch._C._len_torch_function_stack()
    return modules, tensors, list(model.kept), generators, switches


@pytest.mark.parametrize("failure", [None, RuntimeError, KeyboardInterrupt])
@pytest.mark.parametrize("function", [probe, regularize])
def test_nothing_changes(function, failure):
    def hook(*_):
        if failure:
            raise failure

    model, x = Restless(), windows()
    model.space.eval()
    model.space.requires_grad_(False)
    model.head.weight.grad = torch.ones_like(model.head.weight)
    model.time.norm.register_forward_hook(hook)
    before = fingerprint(model, x)
    raised = InputError if failure is RuntimeError else failure
    with pytest.raises(raised) if failure else contextlib.nullcontext():
        function(model, x)
    assert fingerprint(model, x) == before


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_restless_model_gives_one_diagnosis_under_any_grad_mode(mode):
    model, x = Restless(), windows()
    expected = probe(model, x).to_dict()
    torch.manual_seed(1)
    with mode():
        assert probe(model, x.clone()).to_dict() == expected
        assert not torch.is_grad_enabled()
