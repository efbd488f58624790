"""The custom model that `research` times: one attention over each sensor's steps."""

from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention


class SmallAttention(nn.Module):
    def __init__(self, window: int, horizon: int, width: int = 8) -> None:
        super().__init__()
        self.embed = nn.Linear(3, width)
        self.project = nn.Linear(width, 3 * width)
        self.head = nn.Linear(window * width, horizon)

    def forward(self, x: Tensor) -> Tensor:
        steps = self.embed(x).transpose(1, 2)  # [batch, sensor, step, feature]
        steps = steps + scaled_dot_product_attention(*self.project(steps).chunk(3, -1))
        return self.head(steps.flatten(2)).mT[..., None]
