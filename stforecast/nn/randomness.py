"""Seeded random numbers that leave the calling program's own alone.

A built-in model draws from private generators. A user's model may draw from any global one, so those are
borrowed, by one thread at a time, and given back.
"""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_BORROWING = threading.RLock()
_TAKE_A_GENERATOR = {
    *(torch.rand, torch.randn, torch.randint, torch.randperm, torch.rand_like, torch.randn_like),
    *(torch.bernoulli, torch.normal, torch.multinomial, Tensor.uniform_, Tensor.normal_, Tensor.bernoulli_),
    *(Tensor.random_, nn.init.uniform_, nn.init.normal_, nn.init.kaiming_uniform_),
}

Toss = Callable[[Tensor, float], None]  # fills a tensor with zeros and ones, given a probability


def draws(*parts: int, foreign: bool) -> AbstractContextManager[Any]:
    """Inside, however often it is entered, random numbers follow from `parts`.

    For a `foreign` model, call it within `generators_borrowed`.
    """
    seed = int(np.random.SeedSequence(parts).generate_state(1)[0])
    if not foreign:
        return _PrivateDraws(seed)
    random.seed(seed)
    np.random.seed(seed)
    # `torch.manual_seed` would also seed, later on, a GPU that is not in use yet.
    for generator in torch.default_generator, *torch.cuda.default_generators:
        generator.manual_seed(seed)
    return nullcontext()


@contextmanager
def generators_borrowed(foreign: bool) -> Iterator[None]:
    if not foreign:
        yield
        return
    with _BORROWING, torch.random.fork_rng(range(len(torch.cuda.default_generators)), device_type="cuda"):
        python_state, numpy_state = random.getstate(), np.random.get_state()
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


@contextmanager
def seeded(seed: int, foreign: bool) -> Iterator[None]:
    with generators_borrowed(foreign), draws(seed, foreign=foreign):
        yield


class _Thread(threading.local):
    entered: tuple["_PrivateDraws", ...] = ()


_THREAD = _Thread()


def compilable(toss: Toss) -> Toss:
    """A random function with a generator would split a compiled graph. An operator of our own does not.

    It serves private draws alone. Elsewhere torch must see the function, to repeat it for a checkpoint.
    """

    @torch.library.custom_op(f"stforecast::{toss.__name__}", mutates_args=["out"])
    def operator(out: Tensor, probability: float) -> None:
        with _THREAD.entered[-1]:  # torch suspends its function modes inside an operator
            toss(out, probability)

    def either(out: Tensor, probability: float) -> None:
        if torch.compiler.is_compiling() and out.is_cpu and _THREAD.entered:
            operator(out, probability)
        else:
            toss(out, probability)

    return either


class _PrivateDraws(TorchFunctionMode):
    """Hands a generator to each random function that this thread calls, in layers of any library."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.seed = seed
        self.generators: dict[torch.device, torch.Generator] = {}

    def __enter__(self) -> None:
        _THREAD.entered += (self,)
        super().__enter__()

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)
        _THREAD.entered = _THREAD.entered[:-1]

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is Tensor.unflatten:  # from here, the method would split a compiled graph
            return torch.unflatten(*args, **kwargs)
        if func is nn.functional.dropout and kwargs["training"] and kwargs["p"]:
            x, keep = args[0], 1 - kwargs["p"]
            return x * torch.empty_like(x).bernoulli_(keep, generator=self._generator(x.device)).div_(keep)
        if func in _TAKE_A_GENERATOR and kwargs.get("generator") is None:
            tensors = (each for each in (*args, *kwargs.values()) if isinstance(each, Tensor))
            device = kwargs.get("device") or next((each.device for each in tensors), "cpu")
            kwargs = kwargs | {"generator": self._generator(torch.device(device))}
        return func(*args, **kwargs)

    def _generator(self, device: torch.device) -> torch.Generator:
        if device not in self.generators:
            self.generators[device] = torch.Generator(device).manual_seed(self.seed)
        return self.generators[device]
