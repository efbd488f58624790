"""The steps of pretraining, with a checkpoint from which a killed run goes on."""

import math
import os
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from stforecast.config import TrainConfig
from stforecast.errors import InputError
from stforecast.io.writing import write_whole
from stforecast.models.pretrained.network import FeedForward, PretrainedNetwork
from stforecast.nn.attention import put_batch_last
from stforecast.nn.randomness import seeded
from stforecast.progress import tell
from stforecast.training.compiling import CompiledInTraining
from stforecast.training.cuda_graph import GraphedStep
from stforecast.training.optimizer import MuonWithAdamW, rate_factor
from stforecast.training.plan import choose_device, has_bf16
from stforecast.training.pretraining.batches import Groups, Sampler
from stforecast.training.pretraining.corpus import Corpus
from stforecast.training.pretraining.loss import GroupLoss
from stforecast.training.pretraining.recipe import PretrainingRecipe
from stforecast.training.pretraining.rounds import Round, Rounds, draw_batches

SAVE_EVERY = 30.0  # seconds
WARM_UP = 100  # steps
COMPILE_FROM = 3000  # steps
HELD_OUT_BATCHES = 6
MOST_WORKERS = 14  # enough to keep a large GPU busy. Each holds a round in shared memory
UNCHANGED = {"warp": 0, "merge": 0, "noise": 0, "lost_days": 0, "holidays": 1}


class Pretrainer:
    """On a CPU, a resumed run ends with the same weights as an unbroken one."""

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
        on_gpu = self.device == "cuda"
        spare_cores = min((os.cpu_count() or 1) - 1, MOST_WORKERS) if on_gpu else 0
        self.workers = spare_cores if recipe.workers is None else recipe.workers
        self.precision = partial(torch.autocast, self.device, torch.bfloat16, has_bf16(self.device))
        self.loss = GroupLoss(network, recipe.median_weight).to(self.device)
        if not on_gpu:
            put_batch_last(network)
        for layer in network.modules():
            if isinstance(layer, FeedForward):
                layer.dropout.p = recipe.dropout
        repays = not on_gpu and recipe.steps >= COMPILE_FROM
        if repays if recipe.compile == "auto" else recipe.compile:
            CompiledInTraining(self.loss)
        matrices = network.hidden_matrices()
        hidden = set(matrices)
        others = [each for each in network.parameters() if each not in hidden]
        self.optimizer = MuonWithAdamW(others, matrices, self.config)
        self.peak_rates = [group["lr"] for group in self.optimizer.param_groups]
        self.rate_factor = torch.zeros(
            (), device=self.device
        )  # a tensor, so that a CUDA graph sees it change
        self.update = GraphedStep(self._update) if on_gpu else self._update
        self.done = 0  # steps

    def restore(self, saved: dict) -> None:
        self.network.load_state_dict(saved["weights"])
        self.optimizer.load_state_dict(saved["optimizer"])
        self.done = saved["steps"]

    def train(self, corpus: Corpus, checkpoint: Path, begun_as: str) -> None:
        """`begun_as` goes into the checkpoint, so that no other run takes it up."""
        checks = self._checks(corpus.held_out)
        saved_at, losses = time.monotonic(), []
        for drawn in Rounds(corpus.trained, self.recipe).after(self.done, self.workers, self.device):
            losses += self.learn(drawn)
            if time.monotonic() - saved_at >= SAVE_EVERY or self.done == self.recipe.steps:
                self._report(float(torch.stack(losses).mean()), checks)
                state = {"weights": self.network.state_dict(), "optimizer": self.optimizer.state_dict()}
                write_whole(
                    checkpoint, partial(torch.save, state | {"steps": self.done, "begun_as": begun_as})
                )
                saved_at, losses = time.monotonic(), []

    def learn(self, drawn: Round) -> list[Tensor]:
        """The loss of each step."""
        with seeded(drawn.seed, foreign=True):
            return [self._step(batch) for batch in drawn.batches.to(self.device).unbind()]

    def _step(self, batch: Groups) -> Tensor:
        self.rate_factor.fill_(rate_factor(self.done, self.recipe.steps, self.config))
        loss = self.update(*(field.contiguous() for field in batch))
        self.done += 1
        return loss

    def _update(self, *fields: Tensor) -> Tensor:
        for group, peak in zip(self.optimizer.param_groups, self.peak_rates, strict=True):
            group["lr"] = peak * self.rate_factor
        self.optimizer.zero_grad()
        with self.precision():
            loss = self.loss.train()(Groups._make(fields))
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), self.config.clip or math.inf, foreach=True)
        with self.precision():  # for Muon's products
            self.optimizer.step()
        return loss.detach()

    def _checks(self, held_out: Sequence[Sampler]) -> list[Groups]:
        if not held_out:
            return []
        sampling = self.recipe.sampling.model_copy(update=UNCHANGED)
        return (
            draw_batches(np.random.default_rng(0), held_out, HELD_OUT_BATCHES, sampling)
            .to(self.device)
            .unbind()
        )

    def _report(self, loss: float, checks: Sequence[Groups]) -> None:
        if not np.isfinite(loss):
            raise InputError(
                f"The loss became NaN or infinite by step {self.done:,}. Lower learning_rate and muon_rate."
            )
        line = f"Step {self.done:,} of {self.recipe.steps:,}: loss {loss:.4f}"
        if checks:
            with torch.no_grad(), self.precision():
                held_out = np.mean([float(self.loss.eval()(batch)) for batch in checks])
            line += f", held out {held_out:.4f}"
        tell(line)
