"""A training step as one CUDA graph. A small model's step is mostly the wait for its kernels' launches."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

EAGER_STEPS = 3  # before the recording, in which the optimiser and the libraries make their state


class GraphedStep:
    """Does what `step` does. That must take the same shapes each time, and never wait for the GPU."""

    def __init__(self, step: Callable[..., Tensor]) -> None:
        self.step = step
        self.stream = torch.cuda.Stream()
        self.graph = torch.cuda.CUDAGraph()
        self.calls = 0

    def __call__(self, *inputs: Tensor) -> Tensor:
        self.calls += 1
        if self.calls <= EAGER_STEPS:
            return self._eagerly(inputs)
        if self.calls == EAGER_STEPS + 1:
            self._record(inputs)
        for recorded, given in zip(self.inputs, inputs, strict=True):
            recorded.copy_(given)
        self.graph.replay()
        return self.output.clone()

    def _eagerly(self, inputs: Sequence[Tensor]) -> Tensor:
        """On the stream that will record, as torch asks."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            output = self.step(*inputs)
        torch.cuda.current_stream().wait_stream(self.stream)
        return output

    def _record(self, inputs: Sequence[Tensor]) -> None:
        self.inputs = [each.clone() for each in inputs]
        # Meanwhile, a loader's thread may pin memory.
        with torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
            self.output = self.step(*self.inputs)
