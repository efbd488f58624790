"""What pretraining minimises."""

from functools import partial

import torch
from torch import Tensor, nn

from stforecast.data.batch import LEVELS, MEDIAN
from stforecast.models.pretrained.network import NeighbourLinks, PretrainedNetwork, link_strength
from stforecast.nn.quantiles import pinball
from stforecast.training.pretraining.batches import Groups

LARGEST_ERROR = 40  # typical ones. A row whose readings span more counts no more, as a detector may be faulty


class GroupLoss(nn.Module):
    """The pinball loss of a batch, in each sensor's typical errors."""

    levels: Tensor
    level_weights: Tensor

    def __init__(self, network: PretrainedNetwork, median_weight: float) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("levels", torch.tensor(LEVELS))
        self.register_buffer(
            "level_weights", (1 - median_weight) / len(LEVELS) + median_weight * (self.levels == MEDIAN)
        )

    def forward(self, batch: Groups) -> Tensor:
        shares = batch.links / batch.links.sum(-1, keepdim=True).clamp(min=1e-12)
        means = [partial(_mean_in_group, relation) for relation in shares.unbind(2)]
        quantiles = self.network(
            batch.history, batch.outlook, NeighbourLinks(means, link_strength(batch.links))
        )
        losses = (pinball(quantiles, self.levels, batch.targets.nan_to_num()) * self.level_weights).sum(-1)
        largest = batch.history.nan_to_num().abs().amax((2, 3))
        counted = ~batch.targets.isnan() & (largest > 0)[..., None]
        width = (quantiles[..., -1] - quantiles[..., 0]).detach().amax(-1)
        unit = torch.maximum(batch.unit, width / LARGEST_ERROR)
        return (losses * counted / unit[..., None]).sum() / counted.sum().clamp(min=1)


def _mean_in_group(shares: Tensor, values: Tensor) -> Tensor:
    with torch.autocast(values.device.type, enabled=False):
        return (shares @ values.float()).to(values.dtype)
