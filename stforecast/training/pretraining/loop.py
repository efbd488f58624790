"""The steps of pretraining, with a checkpoint from which a killed run goes on."""

import math
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from stforecast.config import TrainConfig
from stforecast.data.batch import LEVELS, MEDIAN
from stforecast.errors import InputError
from stforecast.io.writing import write_whole
from stforecast.models.pretrained.network import FeedForward, NeighbourLinks, PretrainedNetwork, link_strength
from stforecast.models.randomness import seeded
from stforecast.nn.attention import put_batch_last
from stforecast.nn.quantiles import pinball
from stforecast.progress import tell
from stforecast.training.compiling import CompiledInTraining
from stforecast.training.optimizer import MuonWithAdamW, rate_factor
from stforecast.training.plan import choose_device, has_bf16
from stforecast.training.pretraining.batches import Groups, Sampler, draw_batches
from stforecast.training.pretraining.recipe import PretrainingRecipe

ROUND = 25  # steps whose batches are drawn together
SAVE_EVERY = 30.0  # seconds
WARM_UP = 100  # steps
COMPILE_FROM = 3000  # steps
LARGEST_ERROR = 40  # typical ones. A row whose readings span more counts no more, as a detector may be faulty
HELD_OUT_BATCHES = 6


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


class Pretrainer:
    """Each round has a seed of its own, so a resumed run ends with the same weights as an unbroken one."""

    def __init__(self, network: PretrainedNetwork, recipe: PretrainingRecipe) -> None:
        self.recipe, self.network = recipe, network
        self.config = TrainConfig(
            learning_rate=recipe.learning_rate,
            muon_rate=recipe.muon_rate,
            weight_decay=recipe.weight_decay,
            warm_up=min(WARM_UP / recipe.steps, 0.1),
            device=recipe.device,
        )
        self.device = choose_device(self.config)
        self.precision = partial(torch.autocast, self.device, torch.bfloat16, has_bf16(self.device))
        self.loss = GroupLoss(network, recipe.median_weight).to(self.device)
        put_batch_last(network)
        for layer in network.modules():
            if isinstance(layer, FeedForward):
                layer.dropout.p = recipe.dropout
        if recipe.compile is True or (recipe.compile == "auto" and recipe.steps >= COMPILE_FROM):
            CompiledInTraining(self.loss)
        matrices = network.hidden_matrices()
        hidden = set(matrices)
        others = [each for each in network.parameters() if each not in hidden]
        self.optimizer = MuonWithAdamW(others, matrices, self.config)
        self.peak_rates = [group["lr"] for group in self.optimizer.param_groups]
        self.done = 0  # steps

    def restore(self, saved: dict) -> None:
        self.network.load_state_dict(saved["weights"])
        self.optimizer.load_state_dict(saved["optimizer"])
        self.done = saved["steps"]

    def train(
        self, corpus: Sequence[Sampler], held_out: Sequence[Sampler], checkpoint: Path, begun_as: str
    ) -> None:
        """`begun_as` goes into the checkpoint, so that no other run takes it up."""
        recipe = self.recipe
        plain = recipe.sampling.model_copy(
            update={"warp": 0, "merge": 0, "noise": 0, "lost_days": 0, "holidays": 1}
        )
        checks = draw_batches(np.random.default_rng(0), held_out, HELD_OUT_BATCHES, plain) if held_out else []
        saved_at, losses = time.monotonic(), []
        while self.done < recipe.steps:
            random = np.random.default_rng([recipe.seed, self.done])
            batches = draw_batches(random, corpus, min(ROUND, recipe.steps - self.done), recipe.sampling)
            with seeded(int(random.integers(2**32)), foreign=True):
                losses += [self._step(batch) for batch in batches]
            if time.monotonic() - saved_at >= SAVE_EVERY or self.done == recipe.steps:
                self._report(float(torch.stack(losses).mean()), checks)
                state = {"weights": self.network.state_dict(), "optimizer": self.optimizer.state_dict()}
                write_whole(
                    checkpoint, partial(torch.save, state | {"steps": self.done, "begun_as": begun_as})
                )
                saved_at, losses = time.monotonic(), []

    def _step(self, batch: Groups) -> Tensor:
        for group, peak in zip(self.optimizer.param_groups, self.peak_rates, strict=True):
            group["lr"] = peak * rate_factor(self.done, self.recipe.steps, self.config)
        with self.precision():
            loss = self.loss.train()(self._on_device(batch))
        self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), self.config.clip or math.inf, foreach=True)
        with self.precision():  # for Muon's products
            self.optimizer.step()
        self.done += 1
        return loss.detach()

    def _report(self, loss: float, checks: Sequence[Groups]) -> None:
        if not np.isfinite(loss):
            raise InputError(
                f"The loss became NaN or infinite by step {self.done:,}. Lower learning_rate and muon_rate."
            )
        line = f"Step {self.done:,} of {self.recipe.steps:,}: loss {loss:.4f}"
        if checks:
            with torch.no_grad(), self.precision():
                held_out = np.mean([float(self.loss.eval()(self._on_device(batch))) for batch in checks])
            line += f", held out {held_out:.4f}"
        tell(line)

    def _on_device(self, batch: Groups) -> Groups:
        return Groups._make(field.to(self.device, non_blocking=True) for field in batch)
