"""Lightning's DDP, over processes that have already joined."""

from typing import Any

import torch
import torch.distributed as dist
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from stforecast.training.ranks import Ranks

ONE_BUCKET = 2**14  # MiB


class OneDeviceEach(LightningEnvironment):
    """To Lightning each process is a node with one device, so that machines may have unequal numbers."""

    def __init__(self, rank: int) -> None:
        super().__init__()
        self.rank = rank

    def node_rank(self) -> int:
        return self.rank

    def local_rank(self) -> int:
        return 0

    def teardown(self) -> None:
        """The launcher's variables stay, for the next training."""


class JoinedDDP(DDPStrategy):
    """What each step exchanges between GPUs goes through NCCL, and all else through gloo."""

    def __init__(self, ranks: Ranks, device: torch.device, foreign: bool) -> None:
        self.group = dist.new_group(backend="nccl") if device.type == "cuda" else None
        super().__init__(
            parallel_devices=[device],
            cluster_environment=OneDeviceEach(ranks.rank),
            broadcast_buffers=False,
            find_unused_parameters=foreign,
            bucket_cap_mb=ONE_BUCKET,
            process_group=self.group,
        )
        self.foreign = foreign

    @property
    def launcher(self) -> None:
        """There is nothing to start. Lightning's launcher would also give each process all the cores."""

    def setup_distributed(self) -> None:
        """They have joined already."""

    def configure_ddp(self) -> None:
        super().configure_ddp()
        if not self.foreign:  # while DDP looks for unused parameters, it keeps their order itself
            self.model.register_comm_hook(None, self._mean_in_one_order)  # type: ignore[union-attr,operator]

    def _mean_in_one_order(self, _: None, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
        """DDP reorders the gradients after its first step, and a sum over three processes rounds by its
        place. A resumed run would then end with other weights."""
        by_parameter = dict(zip(bucket.parameters(), bucket.gradients(), strict=True))
        parameters = self.lightning_module.parameters()  # type: ignore[union-attr]
        gradients = [by_parameter[each] for each in parameters if each in by_parameter]
        means = self.mean(parameters_to_vector(gradients)).split([each.numel() for each in gradients])
        torch._foreach_copy_(gradients, [*map(Tensor.view_as, means, gradients)])
        (done := torch.futures.Future[Tensor]()).set_result(bucket.buffer())
        return done

    def mean(self, value: Tensor) -> Tensor:
        dist.all_reduce(total := value.clone(), group=self.group)
        return total / self.world_size

    def take_first_buffers(self) -> None:
        """Those of the first process are saved, so they must be the ones that are validated."""
        buffer: Any
        for buffer in self.lightning_module.buffers():  # type: ignore[union-attr]
            if buffer.layout == torch.strided:
                dist.broadcast(held := buffer.contiguous(), 0)
                buffer.copy_(held)
