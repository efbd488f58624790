"""Running someone else's model without leaving a mark on it, or on the program around it."""

import copy
import random
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from types import FunctionType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from stforecast.diagnosis.trace.gradients import private_generator
from stforecast.diagnosis.trace.reuse import Reuse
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
def isolated(model: nn.Module, reuse: Reuse, fill_zeros: bool) -> Iterator[None]:
    """Put the model in eval mode on frozen copies of its state, so that every run starts alike.

    Whatever is shared by the whole process is touched only for a model that needs it, since other threads
    would notice. Draws from Python's and NumPy's generators cannot be told by thread, so a model counts as
    random in eval mode unless its attribute `_draws_no_random_numbers` is true.
    """
    with ExitStack() as stack:
        if not getattr(model, "_draws_no_random_numbers", False):
            stack.enter_context(_seeded(model))
        if any(isinstance(each, nn.RNNBase) and next(each.parameters()).is_cuda for each in model.modules()):
            stack.enter_context(torch.backends.cudnn.flags(enabled=False))  # it has no backward in eval mode
        if _is_compiled(model):
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        stack.enter_context(_frozen_copies(model, reuse, fill_zeros))
        model.eval()
        yield


def _is_compiled(model: nn.Module) -> bool:
    """Whether a result of `torch.compile` is among a module's attributes, methods or forward's globals."""
    scopes: list[Mapping[str, Any]] = [vars(module) for module in model.modules()]
    for kind, module in {type(module): module for module in model.modules()}.items():
        scopes += [*map(vars, kind.__mro__), getattr(module.forward, "__globals__", {})]
    functions = [each for scope in scopes for each in list(scope.values()) if isinstance(each, FunctionType)]
    # torch.compiler.disable leaves the first mark too, and torch's own classes use it.
    return any(
        hasattr(each, "_torchdynamo_orig_callable") and not getattr(each, "_torchdynamo_disable", False)
        for each in functions
    )


@contextmanager
def _frozen_copies(model: nn.Module, reuse: Reuse, fill_zeros: bool) -> Iterator[None]:
    """Every module gets its own attributes back afterwards, so hooks, caches and changed buffers all vanish.

    With the parameters frozen, `requires_grad` means "depends on the inputs". `fill_zeros` gives all-zero
    parameters small values, since a gate that starts closed hides the wiring.
    """
    copies: dict[int, Tensor] = {}
    generator = private_generator()

    def frozen(parameter: nn.Parameter) -> nn.Parameter:
        values = reuse.copy_of(parameter)
        if fill_zeros and values.is_floating_point() and not values.count_nonzero():
            values = 0.02 * torch.randn(values.shape, generator=generator).to(values)
        return nn.Parameter(values, requires_grad=False)

    def stand_in(value: Any) -> Any:
        if isinstance(value, Tensor):
            if id(value) not in copies:
                copies[id(value)] = (
                    frozen(value) if isinstance(value, nn.Parameter) else value.detach().clone()
                )
            return copies[id(value)]
        if isinstance(value, dict | list):
            value = value.copy() if type(value) in (dict, OrderedDict) else copy.copy(value)  # which is slow
            for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
                if isinstance(item, Tensor):
                    value[key] = stand_in(item)
        return value

    saved = [(vars(module), dict(vars(module))) for module in model.modules()]
    try:
        for attributes, originals in saved:
            attributes.update({name: stand_in(value) for name, value in originals.items()})
        yield
    finally:
        for attributes, originals in saved:
            attributes.clear()
            attributes.update(originals)


@contextmanager
def _seeded(model: nn.Module) -> Iterator[None]:
    gpus = sorted({parameter.get_device() for parameter in model.parameters() if parameter.is_cuda})
    with torch.random.fork_rng(gpus, device_type="cuda"), ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        random.seed(0)
        np.random.seed(0)
        # torch.manual_seed would also reseed devices whose state was not saved.
        for generator in (torch.default_generator, *(torch.cuda.default_generators[i] for i in gpus)):
            generator.manual_seed(0)
        yield
