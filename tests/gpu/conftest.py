"""A pretend GPU, which computes on the CPU by CUDA's rules about devices. It shows nothing of kernels.

Its tensors may not meet the host's, nor become NumPy arrays. It notes where a real one would have to wait.
"""

import os
import traceback
from collections import Counter
from typing import NamedTuple

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

from stforecast.training.ranks import Ranks

aten = torch.ops.aten
DEVICE = torch.device("cpu", 1)  # torch keeps the index, and no real tensor has it
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}  # by the host's tensors, too
READ_BACK = {aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.equal, aten._unique2}


class OnDevice(torch.Tensor):
    is_cpu = False
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = held.shape, held.stride(), held.storage_offset()
        tensor = torch.Tensor._make_wrapper_subclass(cls, *layout, dtype=held.dtype, device=DEVICE)
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, *_):
        raise AssertionError("a tensor was left on the device")

    def tolist(self):
        return self.cpu().tolist()

    def __reduce_ex__(self, protocol):
        return self.cpu().__reduce_ex__(protocol)


class Device(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.waits = Counter()  # by the function of ours that caused them

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, operation = kwargs or {}, func.overloadpacket
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        on_device = any(isinstance(each, OnDevice) for each in tensors)
        wanted = kwargs["device"] == DEVICE if kwargs.get("device") else on_device
        if not (on_device or wanted):
            return func(*args, **kwargs)
        on_host = [each for each in tensors if not isinstance(each, OnDevice) and each.ndim]
        if operation in (aten._to_copy, aten.copy_):
            wanted = wanted if operation is aten._to_copy else isinstance(args[0], OnDevice)
            blocking = not (kwargs.get("non_blocking") or any(args[2:]))
            waits = not wanted or (blocking and (not on_device or bool(on_host)))
        elif operation in INDEXING and isinstance(args[0], OnDevice):
            assert not any(each is value for each in on_host for value in args[2:3]), "values from the host"
            waits = bool(on_host) or any(each is not None and each.dtype == torch.bool for each in args[1])
        else:
            assert not (on_host and on_device) or kwargs.get("device"), f"{func} got tensors on two devices"
            waits = operation in READ_BACK
        callers = [frame for frame, _ in traceback.walk_stack(None)] if waits else []
        # Lightning sends a batch without waiting, except to what it takes for a CPU.
        if callers and not any(frame.f_code.co_name == "batch_to" for frame in callers):
            ours = (
                frame.f_code.co_qualname for frame in callers if "stforecast." in frame.f_globals["__name__"]
            )
            self.waits[next((name for name in ours if "__torch_function__" not in name), None)] += 1
        plain_args, plain_kwargs = tree_map_only(OnDevice, lambda each: each.held, (args, kwargs))
        result = func(*plain_args, **plain_kwargs | ({"device": "cpu"} if kwargs.get("device") else {}))
        if not wanted:
            return result
        return return_and_correct_aliasing(func, args, kwargs, tree_map_only(torch.Tensor, OnDevice, result))


class FromData(TorchFunctionMode):
    """These functions pass by the dispatcher."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func is torch.Tensor.new_tensor:
            return torch.tensor(args[1], dtype=args[0].dtype).to(args[0].device)
        if func in (torch.tensor, torch.as_tensor) and kwargs.get("device") == DEVICE:
            return func(*args, **kwargs | {"device": None}).to(DEVICE)
        return func(*args, **kwargs)


class Gpu(NamedTuple):
    device: torch.device
    settings: dict
    waits: Counter  # only the pretend one counts them; `make gpu` lists those of a real one


@pytest.fixture
def gpu(monkeypatch):
    """The real one under `make gpu`. Whatever is trained goes to it."""
    if os.environ.get("STFORECAST_TEST_DEVICE") == "cuda":
        yield Gpu(torch.device("cuda", 0), {"train.device": "cuda"}, Counter())
        return
    monkeypatch.setattr(Ranks, "device", lambda *_: DEVICE)
    # As on a real one, a parameter that moves stays the same object.
    monkeypatch.setattr(torch.__future__, "_swap_module_params_on_conversion", True)
    with FromData(), Device() as device:
        yield Gpu(DEVICE, {}, device.waits)
