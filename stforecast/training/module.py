"""The one LightningModule, which trains any forecaster."""

import math
from collections.abc import Iterable
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from stforecast.config import Config
from stforecast.data.batch import Batch, QuantileForecast
from stforecast.models.base import Stage
from stforecast.models.forecaster import Forecaster
from stforecast.nn.randomness import draws
from stforecast.training.checkpoint import Checkpoint, trainable
from stforecast.training.compiling import CompiledInTraining
from stforecast.training.loss import summed_loss, within_curriculum
from stforecast.training.optimizer import MuonWithAdamW, rate_factor
from stforecast.training.plan import Plan
from stforecast.training.strategy import JoinedDDP

CHECK_EVERY = 16  # steps between looks at whether the gradients were finite, each of which makes a GPU wait


class Learner(pl.LightningModule):
    """Goes on from `state`. It logs `mae/train`, `mae/val` and `learning_rate` after each epoch.

    Everything random in an epoch follows from the seed and the epoch's number, so a resumed run takes
    the same steps as an undisturbed one.
    """

    def __init__(
        self, forecaster: Forecaster, config: Config, plan: Plan, state: Checkpoint, steps_before: int = 0
    ) -> None:
        """`steps_before` are those of the runs that this one is an update of."""
        super().__init__()
        self.steps_before = steps_before
        self.model, self.forecaster = forecaster.model.module, forecaster
        self.config, self.foreign, self.plan, self.state = config.train, config.model.foreign, plan, state
        self.steps = config.train.epochs * plan.steps_per_epoch
        self.diverged = False
        self.mae: dict[str, float] = {}  # of the latest epoch, by part
        forecaster.model.speed_up_training()
        self.compiled = [
            CompiledInTraining(part) for part in forecaster.model.worth_compiling() if plan.compile
        ]

    def forward(self, *inputs: Any, **named: Any) -> Any:
        return self.model(*inputs, **named)

    def configure_optimizers(self) -> Any:
        parameters, saved = trainable(self.model), self.state.optimizer
        done = (
            len(self.state.epochs) * self.plan.steps_per_epoch
        )  # an older version may have had other batches
        hidden = set(self.forecaster.model.hidden_matrices() if self.config.optimizer == "muon" else ())
        # A resumed parameter stays with the optimiser that it began with.
        muon = {
            name: "momentum" in saved[name] if name in saved else each in hidden
            for name, each in parameters.items()
        }
        others, matrices = (
            [parameters[name] for name in muon if muon[name] == kind] for kind in (False, True)
        )
        optimizer = MuonWithAdamW(others, matrices, self.config)
        for name, state in saved.items():
            optimizer.state[parameters[name]] = {key: value.to(self.device) for key, value in state.items()}
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: rate_factor(done + step, self.steps, self.config)
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_train_epoch_start(self) -> None:
        self.train()
        self.norms = torch.zeros((), device=self.device)  # of the gradients, summed
        self.draws = draws(self.config.seed, self.current_epoch, self.global_rank, foreign=self.foreign)
        self.totals = {
            part: torch.zeros(2, dtype=torch.float64, device=self.device) for part in ("train", "val")
        }

    def training_step(self, batch: Batch[Tensor]) -> Tensor:
        self.forecaster.model.stage = Stage(self.steps_before + self.global_step, self.current_epoch + 1)
        with self.draws, torch.autocast(self.device.type, torch.bfloat16, enabled=self.plan.bf16):
            forecast = self.forecaster(batch)
        batch = within_curriculum(batch, self.current_epoch, self.config.curriculum)
        error, count = self._tally("train", forecast, batch)
        # The mean is over all processes' targets. The last factor passes on a NaN that a gradient may hide.
        if isinstance(self.trainer.strategy, JoinedDDP):
            count = self.trainer.strategy.mean(count)
        count = count.clamp(min=1 / self.plan.devices)
        units = self.forecaster.target_std * self.forecaster.model.error_units()
        if self.config.loss_units == "data":
            units = torch.ones_like(units)
        return summed_loss(forecast, batch, units, self.config.loss) / count * (1 + 0 * error)

    def configure_gradient_clipping(self, *_: Any, **__: Any) -> None:
        self.norms += nn.utils.clip_grad_norm_(self.parameters(), self.config.clip or math.inf, foreach=True)
        if self.global_step % CHECK_EVERY == 0 and not self.norms.isfinite():
            self.trainer.should_stop = True

    def on_validation_epoch_start(self) -> None:
        self.diverged |= not self.norms.isfinite()
        if isinstance(self.trainer.strategy, JoinedDDP):
            self.trainer.strategy.take_first_buffers()

    def validation_step(self, batch: Batch[Tensor]) -> None:
        self._tally("val", self.forecaster(batch), batch)

    def on_validation_epoch_end(self) -> None:
        for part, totals in self.totals.items():
            error, count = self.trainer.strategy.reduce(totals, reduce_op="sum")
            self.mae[part] = float(error / count.clamp(min=1))
            self.diverged |= not error.isfinite()
        logged = {f"mae/{part}": mae for part, mae in self.mae.items()}
        rate = self.trainer.optimizers[0].param_groups[0]["lr"]
        self.log_dict(logged | {"learning_rate": rate})

    @torch.no_grad()
    def mae_on(self, batches: Iterable[Batch[Tensor]]) -> float:
        """As validation measures it, outside an epoch."""
        self.totals = {"val": torch.zeros(2, dtype=torch.float64, device=self.device)}
        self.eval()
        for batch in batches:
            self.validation_step(batch.map(lambda each: each.to(self.device)))
        self.train()
        error, count = self.trainer.strategy.reduce(self.totals["val"], reduce_op="sum")
        return float(error / count.clamp(min=1))

    def _tally(
        self, part: str, forecast: QuantileForecast[Tensor], batch: Batch[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """The absolute error over the observed targets, and their count. A NaN forecast spoils the sum."""
        assert batch.targets is not None
        observed = (~batch.targets.isnan()).expand_as(median := forecast.median.detach())
        # Further targets count as the first would, were it as far off for its spread.
        std = self.forecaster.target_std
        error = ((median - batch.targets.nan_to_num()).abs() * observed * (std[0] / std)).sum()
        count = observed.sum().float()
        self.totals[part] += torch.stack([error, count])
        return error, count
