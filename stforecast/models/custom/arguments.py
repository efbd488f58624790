"""What a custom model's factory is called with: `model.args`, and the data's sizes by any name."""

import builtins
import inspect
from collections.abc import Collection, Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

from torch import Tensor, nn

from stforecast.errors import InputError
from stforecast.io.spelling import listed
from stforecast.models.base import OBSERVED, Task
from stforecast.models.custom.calls import CallSettings, TslCall
from stforecast.models.custom.initial_weights import draw_weights, empty_memory_marked
from stforecast.models.custom.options import CustomModelOptions
from stforecast.models.custom.supports import SUPPORTS
from stforecast.models.factories import OFFERED, Factory, blaming, checked_model, dense_adjacency

CONFIG_NAMES = ("configs", "config", "args")  # of a parameter that takes the arguments as its attributes
OTHER_NAMES = {  # of the parameters that get each size
    "sensors": ("num_nodes", "n_nodes", "enc_in"),
    "window": ("in_steps", "seq_len", "input_len"),
    "horizon": ("out_steps", "pred_len", "output_len"),
    "targets": ("targets",),
    "steps_per_day": ("steps_per_day",),
}
# The defaults of the Time-Series-Library's command line, for a `configs`. Its scripts give only the changes.
LIBRARY_DEFAULTS = {
    "task_name": "long_term_forecast",
    "features": "M",
    "embed": "timeF",
    "d_model": 512,
    "n_heads": 8,
    "e_layers": 2,
    "d_layers": 1,
    "d_ff": 2048,
    "factor": 1,
    "distil": True,
    "dropout": 0.1,
    "activation": "gelu",
    "moving_avg": 25,
    "top_k": 5,
    "num_kernels": 6,
    "expand": 2,
    "d_conv": 4,
    "channel_independence": 1,
    "decomp_method": "moving_avg",
    "use_norm": 1,
    "down_sampling_layers": 0,
    "down_sampling_window": 1,
    "down_sampling_method": None,
    "seg_len": 96,
    "patch_len": 16,
    "p_hidden_dims": (128, 128),
    "p_hidden_layers": 2,
    "output_attention": False,
}


class Attributes(SimpleNamespace):
    """A factory's `configs`. It notes which are read, since a misspelt one would otherwise go unnoticed."""

    __slots__ = ("_read",)

    def __init__(self, **values: Any) -> None:
        super().__init__(**values)
        self._read: set[str] = set()

    def __getattribute__(self, name: str) -> Any:
        super().__getattribute__("_read").add(name)
        return super().__getattribute__(name)


class FactoryArguments:
    def __init__(
        self, task: Task, options: CustomModelOptions, factory: Factory, guessed: Collection[str] = ()
    ) -> None:
        """A size that is only `guessed` does not replace the default of a parameter with a library's name."""
        self.task, self.options, self.factory = task, options, factory
        self.guessed = guessed
        self.parameters = inspect.signature(factory).parameters
        self.bound = factory.keywords if isinstance(factory, partial) else {}
        self.reads_graph = False  # once `keywords` has made a support
        self._attributes: Attributes | None = None
        # A factory that does not ask gets the reading, the time of day and the weekday.
        unless_set = task.tensor_channels if "channels" in self.parameters else OBSERVED
        self.sizes = {
            "sensors": task.sensors,
            "window": task.window,
            "horizon": task.horizon,
            "channels": options.channels or unless_set,
            "targets": task.targets,
            "steps_per_day": task.slots,
        }

    @property
    def config_name(self) -> str | None:
        """The parameter that takes the arguments as its attributes, if any."""
        for name in CONFIG_NAMES:
            parameter = self.parameters.get(name)
            if parameter is None or parameter.kind is parameter.VAR_POSITIONAL:
                continue
            is_wanted = parameter.default is parameter.empty or self._args_without_a_parameter()
            if is_wanted and name not in self.bound and name not in self.options.args:
                return name
        return None

    def build(self) -> nn.Module:
        """The model, with its first weights."""
        remedy = f"A factory is given whichever it names of: {', '.join(OFFERED)}. Give others in model.args."
        with blaming(self.options.name, "building the model", remedy):
            keywords = self.keywords()
            with empty_memory_marked():
                model = checked_model(self.factory(**keywords), self.options.name)
        draw_weights(model, all_anew=self.options.init == "xavier")
        return model

    def keywords(self) -> dict[str, Any]:
        """Made anew each time, since a factory may change them."""
        keywords = {name: self._of_the_data(name) for name in OFFERED if name in self.parameters}
        if self.options.call != "plain":
            keywords |= self._sizes_by_other_names()
        for name in (name for size in self.guessed for name in OTHER_NAMES[size]):
            if name in keywords and self.parameters[name].default is not inspect.Parameter.empty:
                del keywords[name]
        args = {name: self._filled_in(name, value) for name, value in self.options.args.items()}
        if self.config_name is None:
            return keywords | args
        own = {name: value for name, value in args.items() if name in self.parameters}
        return keywords | own | {self.config_name: self._config(self.config_name, args)}

    def call_settings(self, model: Any) -> CallSettings:
        """A model whose factory was given no `label_len` may have its own."""
        given: dict[str, Any] = self._open_sizes() | {"exog_size": TslCall.EXOGENOUS}
        given["label_len"] = getattr(model, "label_len", given["label_len"])
        for name in "label_len", "freq", "exog_size":
            given[name] = self._filled_in(
                name, self.options.args.get(name, self.bound.get(name, given[name]))
            )
        return CallSettings(
            self.sizes["channels"], given["label_len"], given["freq"], given["exog_size"] or 0
        )

    def doubts(self) -> list[str]:
        """Of those `model.args` that the model has not looked at so far."""
        if self._attributes is None or "__dict__" in self._attributes._read:
            return []
        read = {*self._attributes._read, "label_len", "freq"}  # those two shape its inputs
        unread = [name for name in self._args_without_a_parameter() if name not in read]
        if not unread:
            return []
        return [f"{self.options.name} does not read {listed(unread)} of model.args. Check the spelling."]

    def _args_without_a_parameter(self) -> list[str]:
        return [name for name in self.options.args if name not in self.parameters]

    def _fixed_sizes(self) -> dict[str, Any]:
        """Names whose value only the data can decide. Their defaults suit the authors' data alone."""
        sizes = {name: self.sizes[size] for size, names in OTHER_NAMES.items() for name in names}
        return sizes | {"exog_size": TslCall.EXOGENOUS}

    def _open_sizes(self) -> dict[str, Any]:
        """Names that a model may mean otherwise, so that a default of its own stands."""
        task = self.task
        return {
            **dict.fromkeys(("num_features", "dec_in", "c_out"), task.sensors),
            **dict.fromkeys(("output_dim", "output_size"), task.targets),
            "input_dim": self.sizes["channels"],
            "input_size": task.channels,
            "label_len": task.window // 2,
            "freq": _frequency_letter(task.steps_per_day),
        }

    def _sizes_by_other_names(self) -> dict[str, Any]:
        required = {name for name, each in self.parameters.items() if each.default is each.empty}
        sizes = self._fixed_sizes() | {
            name: size for name, size in self._open_sizes().items() if name in required
        }
        return {
            name: size for name, size in sizes.items() if name in self.parameters and name not in self.bound
        }

    def _config(self, name: str, args: Mapping[str, Any]) -> Any:
        sizes = self.sizes | self._fixed_sizes() | self._open_sizes()
        kind = self._declared_dataclass(name)
        if kind is not None:  # as in BasicTS 1, where it holds the model's defaults
            declared = {field.name for field in fields(kind)}
            values = {key: size for key, size in sizes.items() if key in declared}
            values |= {
                key: value for key, value in args.items() if key in declared or key not in self.parameters
            }
            return kind(**values)
        if name == "configs" and args.get("embed", "timeF") != "timeF":
            raise InputError("model.args.embed must be timeF, as the marks are within ±0.5. Leave it out.")
        defaults = LIBRARY_DEFAULTS if name == "configs" else {}
        self._attributes = Attributes(**{**defaults, **sizes, **args})
        return self._attributes

    def _declared_dataclass(self, name: str) -> Any:
        annotation = self.parameters[name].annotation
        if isinstance(annotation, str):
            function = self.factory.func if isinstance(self.factory, partial) else self.factory
            annotation = vars(inspect.getmodule(function) or builtins).get(annotation)
        return annotation if isinstance(annotation, type) and is_dataclass(annotation) else None

    def _filled_in(self, name: str, value: Any) -> Any:
        """With the data's own in place of each `$sensors` and the like."""
        if isinstance(value, list):
            return [self._filled_in(name, item) for item in value]
        if isinstance(value, dict):
            return {key: self._filled_in(name, item) for key, item in value.items()}
        if not isinstance(value, str) or not value.startswith("$"):
            return value
        known = [*self.sizes, "adjacency", *SUPPORTS]
        if value[1:] not in known:
            raise InputError(f"model.args.{name} is {value}. Choose from ${', $'.join(known)}.")
        self.reads_graph |= value[1:] not in self.sizes
        return self._of_the_data(value[1:])

    def _of_the_data(self, name: str) -> int | Tensor | list[Tensor]:
        if name in self.sizes:
            return self.sizes[name]
        adjacency = dense_adjacency(self.task.adjacency, self.task.sensors)
        return SUPPORTS[name](adjacency) if name in SUPPORTS else adjacency


def _frequency_letter(steps_per_day: float) -> str:
    """For an interval of seconds, minutes, hours or days."""
    if steps_per_day > 24 * 60:
        return "s"
    if steps_per_day > 24:
        return "t"
    return "h" if steps_per_day > 1 else "d"
