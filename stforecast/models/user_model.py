"""The adapter around a custom model. `custom/` has its parts."""

import inspect
from collections.abc import Iterable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from stforecast.data.batch import Batch, QuantileForecast
from stforecast.diagnosis.trace.inputs import tensors_in
from stforecast.errors import InputError
from stforecast.formatting import joined
from stforecast.models.base import PLAIN_TRAINING, Model, Task, linear_weights
from stforecast.models.custom.arguments import FactoryArguments
from stforecast.models.custom.calls import FORMS, CallForm, Inputs, call, likely_forms
from stforecast.models.custom.options import CustomModelOptions
from stforecast.models.factories import Factory, blaming
from stforecast.nn.scale import SensorScale, relative_batch

THINNEST_HIDDEN = 16  # rows and columns; a thinner matrix is taken for a further input or output


class UserModel(Model):
    """It can forecast once `try_out` has found how to call the model."""

    Options = CustomModelOptions
    recipe: ClassVar = {"train": PLAIN_TRAINING | {"epochs": 10, "learning_rate": 1e-3}}
    form: CallForm

    def __init__(self, task: Task, options: Any, factory: Factory) -> None:
        super().__init__(task)
        self.options, self.arguments = options, FactoryArguments(task, options, factory)
        self.inner = self.arguments.build()
        self.scale = None
        if options.scaling == "sensor":
            self.scale = SensorScale(task.sensors, task.zero, task.untrained)

    def try_out(self, sample: Batch[Tensor]) -> None:
        """Call it once, to name any mistake and to see which layers come first and last.

        Some models make their weights in that call, so it must come before an optimiser or stored weights.
        """
        called = self._find_form(sample)
        weights = linear_weights(self, but=called[:1] + called[-1:])
        self.hidden = [weight for weight in weights if min(weight.shape) >= THINNEST_HIDDEN]

    def _find_form(self, sample: Batch[Tensor]) -> list[nn.Module]:
        """Take the first that works. Returns the linear layers, in the order in which they were called."""
        names = [self.options.call]
        if self.options.call == "auto":
            names = likely_forms(
                inspect.signature(self.inner.forward), self.arguments.config_name is not None
            )
        failures: list[InputError] = []
        for name in names:
            if failures:  # a call that failed may have made weights of the wrong shape
                self.inner = self.arguments.build()
            try:
                return self._call_once(name, sample)
            except InputError as error:
                failures.append(error)
        if len(failures) == 1:
            raise failures[0]
        raise InputError(
            " ".join(f"With model.call={name}: {error}" for name, error in zip(names, failures, strict=True))
        ) from failures[-1]

    def _call_once(self, form: str, sample: Batch[Tensor]) -> list[nn.Module]:
        settings = self.arguments.call_settings(self.inner)
        self.form = FORMS[form](self.task, settings, inspect.signature(self.inner.forward))
        readings, *others = (str(list(each.shape)) for each in tensors_in(self.module_inputs(sample)))
        beside = f", with further inputs of {joined(others)}" if others else ""
        remedy = (
            f"It was given {self.form.layout}, here {readings}{beside}. If it is built for fewer channels, "
            "set model.channels. Otherwise check model.args and model.call."
        )
        called: list[nn.Module] = []
        layers = (layer for layer in self.modules() if isinstance(layer, nn.Linear))
        hooks = [layer.register_forward_hook(lambda layer, *_: called.append(layer)) for layer in layers]
        with blaming(self.options.name, "the model", remedy), torch.no_grad():
            self.eval().forecast(sample._replace(targets=None))
        for hook in hooks:
            hook.remove()
        return called

    def doubts(self) -> list[str]:
        found = self.arguments.doubts()
        if self.task.adjacency is None and (self.arguments.reads_graph or self.form.reads_graph):
            found.append(
                f"{self.options.name} takes a graph and the data has none, so each sensor is linked to "
                "itself alone. Give --graph."
            )
        return found

    def forecast(self, batch: Batch[Tensor]) -> QuantileForecast[Tensor]:
        stage = self.stage if self.training else None
        if stage is None or not self.options.teacher_forcing:
            batch = batch._replace(targets=None)
        output = call(self.inner, self.form.inputs(self._in_own_units(batch), stage))
        medians = self.form.medians(output, batch.readings.shape[0])
        if self.scale is not None:
            medians = self.scale(batch.readings).first(self.task.targets).absolute(medians)
        return QuantileForecast(medians[..., None])

    def _in_own_units(self, batch: Batch[Tensor]) -> Batch[Tensor]:
        if self.scale is None:
            return batch
        return relative_batch(batch, self.scale(batch.readings), self.task.targets)

    def module_inputs(self, batch: Batch[Tensor]) -> Inputs:
        return self.form.inputs(self._in_own_units(batch._replace(targets=None)), None)

    def module_targets(self, batch: Batch[Tensor]) -> Tensor | None:
        targets = self._in_own_units(batch).targets
        return None if targets is None else self.form.as_output(targets)

    def forecast_channels(self) -> list[int] | None:
        return self.form.forecast_channels()

    def observe(self, rows: Iterable[Batch[Tensor]]) -> None:
        if self.scale is not None:
            self.scale.fit(stretch.readings[0] for stretch in rows)

    def error_units(self) -> Tensor | float:
        return 1.0 if self.scale is None else self.scale.level.first(self.task.targets).spread

    def hidden_matrices(self) -> list[Tensor]:
        return self.hidden

    @property
    def reads_dates(self) -> bool:
        return self.form.reads_dates

    @property
    def outer_scale(self) -> SensorScale | None:
        return self.scale

    @property
    def module(self) -> nn.Module:
        return self.inner

    def with_module(self, module: nn.Module) -> Model:
        self.inner = module
        return self
