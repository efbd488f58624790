"""`torch.compile` for training alone, so that no score or forecast depends on a compiler."""

import warnings
from typing import Any

import torch
from torch import nn

from stforecast.errors import InputWarning


class CompiledInTraining:
    """Takes the place of `module.forward`. Where compiling fails, it says so and goes on without."""

    def __init__(self, module: nn.Module) -> None:
        self.module, self.plain, self.working = module, module.forward, True
        # Reordered, the steps would draw their dropout in another order than uncompiled.
        self.compiled = torch.compile(
            module.forward, dynamic=False, options={"reorder_for_peak_memory": False}
        )
        module.forward = self

    def __call__(self, *inputs: Any) -> Any:
        if self.working and self.module.training:
            try:
                return self.compiled(*inputs)
            except (
                torch._dynamo.exc.ShortenTraceback
            ) as error:  # a missing C++ compiler or Triton, an old GPU
                cause = str(error).strip().splitlines()[0]
                warnings.warn(f"Training uncompiled, which is slower: {cause}", InputWarning, stacklevel=1)
                self.working = False
        return self.plain(*inputs)
