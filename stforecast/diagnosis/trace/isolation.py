"""Running someone else's model without leaving a mark on it."""

import copy
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from stforecast.errors import InputError


def check_model(model: nn.Module) -> None:
    if not isinstance(model, nn.Module):
        raise InputError(
            f"The model is a {type(model).__name__}. Pass a torch.nn.Module, not its class or weights."
        )
    for name, module in model.named_modules():
        if isinstance(module, torch.jit.ScriptModule):
            raise InputError(
                f"{name or 'The model'} is TorchScript, whose operations cannot be watched. "
                "Pass the Python module that it was made from."
            )
    if any(nn.parameter.is_lazy(parameter) for parameter in model.parameters()):
        raise InputError(
            "The model has lazy parameters with no values yet. Call it once, or load its weights."
        )


@contextmanager
def differentiating() -> Iterator[None]:
    """Gradients on, whatever the caller has switched off."""
    with torch.inference_mode(False), torch.enable_grad():
        yield


@contextmanager
def borrowed(model: nn.Module, *, wake: bool = False) -> Iterator[None]:
    """Put the model in eval mode on frozen copies of its state, with fixed seeds.

    Every module gets its own attributes back afterwards, so hooks, cached tensors and changed buffers all
    vanish, and every run starts alike. With the parameters frozen, `requires_grad` means "depends on the
    inputs". `wake` gives all-zero parameters small values, since a gate that starts closed hides the wiring.
    """
    copies: dict[int, Tensor] = {}

    def stand_in(value: Any) -> Any:
        if isinstance(value, Tensor):
            if id(value) not in copies:
                clone = value.detach().clone()
                if isinstance(value, nn.Parameter):
                    if wake and clone.is_floating_point() and not clone.any():
                        clone.normal_(std=0.02)
                    clone = nn.Parameter(clone, requires_grad=False)
                copies[id(value)] = clone
            return copies[id(value)]
        if isinstance(value, dict | list):
            value = copy.copy(value)
            for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
                if isinstance(item, Tensor):
                    value[key] = stand_in(item)
        return value

    saved = [(vars(module), dict(vars(module))) for module in model.modules()]
    with ExitStack() as stack:
        stack.enter_context(_seeded(model))
        # cuDNN cannot differentiate a recurrent layer in eval mode.
        stack.callback(setattr, torch.backends.cudnn, "enabled", torch.backends.cudnn.enabled)
        torch.backends.cudnn.enabled = False
        if "torch._dynamo" in sys.modules:  # slow to import, and nothing is compiled without it
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        try:
            for attributes, originals in saved:
                attributes.update({name: stand_in(value) for name, value in originals.items()})
            model.eval()
            yield
        finally:
            for attributes, originals in saved:
                attributes.clear()
                attributes.update(originals)


@contextmanager
def _seeded(model: nn.Module) -> Iterator[None]:
    gpus = sorted({parameter.get_device() for parameter in model.parameters() if parameter.is_cuda})
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(gpus, device_type="cuda"):
        try:
            random.seed(0)
            np.random.seed(0)
            # torch.manual_seed would also reseed devices whose state was not saved.
            for generator in (torch.default_generator, *(torch.cuda.default_generators[i] for i in gpus)):
                generator.manual_seed(0)
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
