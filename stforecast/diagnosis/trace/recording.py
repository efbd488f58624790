"""One run of a model, recording its module calls, its softmaxes and what their weights multiply."""

from collections import Counter
from collections.abc import Callable, Container, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks
from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten
from torch.utils.weak import WeakTensorKeyDictionary

from stforecast.diagnosis.trace.exponentials import PRODUCTS, Normalise
from stforecast.diagnosis.trace.gradients import Point, tracked_copy
from stforecast.diagnosis.trace.inputs import EMBEDDINGS, CallArguments, is_float, tensors_in
from stforecast.diagnosis.trace.intercept import AttentionMode, FusedCall
from stforecast.diagnosis.trace.isolation import isolated
from stforecast.errors import InputError
from stforecast.nn.soft_mask import SoftMask

CallKey = tuple[str, int]  # a module's name, and how often it had been called before
Address = tuple[CallKey, int]  # the innermost call around a softmax, and its place among that call's

# These read only the type or shape of their second tensor.
_READ_SHAPE_ONLY = {Tensor.to, Tensor.type_as, Tensor.view_as, Tensor.reshape_as, Tensor.expand_as}
_ADD = {torch.add, Tensor.add, Tensor.add_}
_MULTIPLY = {torch.mul, torch.multiply, Tensor.mul, Tensor.multiply, Tensor.mul_}
_DENSE = {nn.functional.linear, torch.addmm}
_DATA = Tensor.data.__get__  # type: ignore[attr-defined]
# These hide a dependence from training, but the output still moves with the input.
_DETACH = {torch.detach, Tensor.detach, Tensor.detach_, _DATA}


@contextmanager
def _differentiable() -> Iterator[None]:
    """Gradients on, even under the model's no_grad, and safe from what it later changes in place."""
    with torch.enable_grad(), saved_tensors_hooks(_kept, lambda kept: kept):
        yield


def _kept(saved: Tensor) -> Tensor:
    is_weight = isinstance(saved if saved._base is None else saved._base, nn.Parameter)
    return saved.detach() if is_weight else saved.detach().clone()


def _is_product(function: Callable) -> bool:
    return getattr(function, "__name__", "").strip("_") in PRODUCTS


def _is_mask(tensor: Tensor) -> bool:
    return bool(((tensor == 0) | (tensor == 1)).all() and tensor.any())


@dataclass(eq=False)
class Call:
    """One call of one module."""

    key: CallKey
    softmaxes: list[int] = field(default_factory=list)  # the index of each that ran during it
    inputs: dict[int, Point] = field(default_factory=dict)  # by position among its float arguments
    output: Point | None = None

    @property
    def module(self) -> str:
        return self.key[0]


@dataclass(eq=False)
class Softmax:
    """One softmax that ran. It is attention if its weights go on to multiply values."""

    index: int
    calls: list[Call]  # outermost first
    axis: int
    shape: torch.Size
    scores: Point | None = None
    weights: Point | None = None
    values: list[Point] = field(default_factory=list)
    mixed: list[Point] = field(default_factory=list)  # the products of weights and values
    summed: bool = False  # those are matrix products, which sum over the keys
    scope: Call | None = None  # the innermost call that holds both the softmax and those products

    @property
    def address(self) -> Address:
        return self.calls[-1].key, self.calls[-1].softmaxes.index(self.index)


class Finished(BaseException):
    """Ends a run once the part of interest is over. A model's `except Exception` must not catch it."""


@dataclass(eq=False)
class Trace(AttentionMode):
    """One run of the model. Subclasses choose what to follow, and may change what flows through."""

    model: nn.Module
    inputs: CallArguments
    differentiable: bool = False  # with respect to the input series
    fill_zeros: bool = False  # as in `isolated`, and the gaps in the series too
    watched: Container[CallKey] = ()

    def __post_init__(self) -> None:
        self.softmaxes: list[Softmax] = []
        self.output: Any = None
        self.work = 0  # multiply-adds of the dense layers that a gradient would pass
        self._stack: list[Call] = []
        self._counts: Counter[str] = Counter()
        self._weights_of = WeakTensorKeyDictionary()
        self._soft_masks = WeakTensorKeyDictionary()  # by the scores that they belong to
        self._unfreeze = ExitStack()
        args, kwargs, series = self.inputs.fresh(self.differentiable, self.fill_zeros)
        self.series = [Point(leaf) for leaf in series if self.differentiable]  # of tokens, their embeddings
        self.inputs.reuse.runs += 1
        with isolated(self.model, self.inputs.reuse, self.fill_zeros), self._unfreeze:
            for name, module in self.model.named_modules():
                if isinstance(module, SoftMask):
                    module.register_forward_pre_hook(self._note_soft_mask)
                elif not isinstance(module, nn.Softmax) or module is self.model:
                    module.register_forward_pre_hook(partial(self._before, name), with_kwargs=True)
                    module.register_forward_hook(self._after, always_call=True)
            try:
                with self:
                    self.output = self.model(*args, **kwargs)
            except Finished:
                pass
            except Exception as error:
                raise InputError(
                    f"{type(self.model).__name__} rejected the inputs ({self.inputs}) with "
                    f"{type(error).__name__}: {error}\n"
                    "Pass real windows, in the shape, type and device that it was trained on."
                    + (f" {EMBEDDINGS}" if self.inputs.tokens else "")
                ) from error
        if self.differentiable and not self.series:
            raise InputError(
                f"{type(self.model).__name__} did not look its inputs up in a table. {EMBEDDINGS}"
            )

    def instead(self, softmax: Softmax, scores: Tensor, weights: Tensor) -> Tensor:
        """The weights to use here, without following them."""
        return weights

    def on_weights(self, softmax: Softmax, scores: Tensor, weights: Tensor) -> Tensor | None:
        """The weights to use and follow here, or None to leave it alone."""
        return None

    def on_enter(self, call: Call, arguments: list[Tensor]) -> list[Tensor]:
        """The float arguments that a watched call is to receive."""
        return arguments

    def on_weights_changed(self, function: Callable, sources: list[Tensor], weights: Tensor) -> None:
        """`function` has made `weights` from these forms of a followed softmax's, on their way to values."""

    def on_weights_used(self, weights: Tensor) -> None:
        """This form of a followed softmax's weights is about to meet some values."""

    def on_result(self, result: Point | None, *, is_mix: bool) -> None:
        """A watched call has returned, or (`is_mix`) a followed softmax's weights have met their values."""

    def _note_soft_mask(self, module: nn.Module, args: tuple) -> None:
        scores, allowed = args
        self._soft_masks[scores] = allowed

    def _before(self, name: str, module: nn.Module, args: tuple, kwargs: dict) -> tuple[tuple, dict] | None:
        call = Call((name, self._counts[name]))
        self._counts[name] += 1
        self._stack.append(call)
        if call.key not in self.watched:
            return None
        leaves, structure = tree_flatten((args, kwargs))
        # One tensor passed as query, key and value stays one tensor.
        distinct = {id(leaf): leaf for leaf in leaves if is_float(leaf)}
        replaced = dict(zip(distinct, self.on_enter(call, list(distinct.values())), strict=True))
        return tree_unflatten([replaced.get(id(leaf), leaf) for leaf in leaves], structure)

    def _after(self, module: nn.Module, args: tuple, output: Any) -> None:
        call = self._stack.pop()
        if call.key in self.watched and output is not None:
            # A module may return its attention map, or a loss, ahead of its result.
            results = [
                t for t in tensors_in(output) if t.requires_grad and t.ndim and t not in self._weights_of
            ]
            call.output = Point(results[0]) if results else None
            self.on_result(call.output, is_mix=False)

    def softmax(self, scores: Tensor, axis: int, normalise: Normalise) -> Tensor:
        with _differentiable():
            return self._record(scores, normalise(scores), axis)

    def fused(self, call: FusedCall) -> Tensor:
        with _differentiable():
            weights, values = self.softmax(call.scores(), -1, call.normalise), call.for_each_head(call.value)
        return self.other(torch.matmul, (weights, values), {})

    def _record(self, scores: Tensor, weights: Tensor, axis: int) -> Tensor:
        if weights.ndim == 0:
            return weights
        softmax = Softmax(len(self.softmaxes), list(self._stack), axis % weights.ndim, weights.shape)
        self.softmaxes.append(softmax)
        for call in softmax.calls:
            call.softmaxes.append(softmax.index)
        allowed = self._soft_masks.get(scores)
        masked = scores if allowed is None else scores.masked_fill(~allowed, -torch.inf)
        followed = self.on_weights(softmax, masked, weights)
        if followed is None:
            return self.instead(softmax, masked, weights)
        followed = tracked_copy(followed)
        softmax.scores = Point(scores) if scores.requires_grad else None
        softmax.weights = Point(followed)
        self._weights_of[followed] = softmax
        return followed

    def other(self, function: Callable, args: tuple, kwargs: dict) -> Any:
        if function in (Tensor.numpy, Tensor.__array__):
            return function(args[0].detach(), *args[1:], **kwargs)
        tensors = tensors_in((args, kwargs))
        for tensor in tensors:
            # A layer built inside forward(), or kept in a plain list, was not frozen with the model.
            if isinstance(tensor, nn.Parameter) and tensor.requires_grad:
                self._unfreeze.callback(tensor.requires_grad_(False).requires_grad_)
        embeds = function is nn.functional.embedding and self.differentiable
        if embeds and (place := self.inputs.place_of_tokens(tensors[0])) is not None:
            return self._embedded(function(*args, **kwargs), place)
        if function in _READ_SHAPE_ONLY:
            tensors = tensors[:1]
        if not any(tensor.requires_grad for tensor in tensors):
            if function in _DENSE and not kwargs:
                return self.inputs.reuse.dense(function, args)
            # A write through `.data` would go uncounted, and `Reuse` goes by that count.
            return args[0].detach() if function == _DATA else function(*args, **kwargs)
        if function in _DETACH:
            return args[0]
        if function is nn.functional.linear:
            self.work += tensors[0].numel() * len(tensors[1])
        elif function is torch.addmm:
            self.work += tensors[1].numel() * tensors[2].shape[1]
        with _differentiable():
            if function is torch.tensor and args and isinstance(args[0], Tensor):  # it detaches too
                return args[0].to(kwargs.get("device"), kwargs.get("dtype"), copy=True)
            softmax = next((self._weights_of[t] for t in tensors if t in self._weights_of), None)
            if softmax is None:
                return function(*args, **kwargs)
            return self._follow(softmax, function, args, kwargs, tensors)

    def _embedded(self, embeddings: Tensor, place: int) -> Tensor:
        """Integers have no gradient, so the series starts at their embeddings."""
        with torch.enable_grad():
            leaf = embeddings.detach().reshape(*self.inputs.tokens[place].shape, -1).requires_grad_()
            self.series.insert(len(self.series) if place else 0, Point(leaf))
            return leaf.reshape(embeddings.shape).clone()

    def _follow(
        self, softmax: Softmax, function: Callable, args: tuple, kwargs: dict, tensors: list[Tensor]
    ) -> Any:
        """Weights stay weights through dropout, reshaping and the like, until they meet the inputs again."""
        values = [t for t in tensors if t.requires_grad and t not in self._weights_of]
        sources = [t for t in tensors if t in self._weights_of]
        adds_a_map = function in _ADD and all(t.shape == softmax.shape for t in tensors)
        # A mask for padding may be computed from the inputs.
        masks = function in _MULTIPLY and sources[0].shape == softmax.shape and all(map(_is_mask, values))
        if not values or adds_a_map or masks:
            result = function(*args, **kwargs)
            constants = [t for t in tensors if not t.requires_grad and t.layout == torch.strided]
            if _is_product(function) and constants and result.numel() != sources[0].numel():
                # The values are a learned memory, say, or embeddings of the calendar.
                return self._mix(softmax, function, args, kwargs, sources, constants)
            for tensor in tensors_in(result):
                if tensor.requires_grad:
                    self._weights_of[tensor] = softmax
                    self.on_weights_changed(function, sources, tensor)
            return result
        return self._mix(softmax, function, args, kwargs, sources, values)

    def _mix(
        self,
        softmax: Softmax,
        function: Callable,
        args: tuple,
        kwargs: dict,
        weights: list[Tensor],
        values: list[Tensor],
    ) -> Any:
        for each in weights:
            self.on_weights_used(each)
        # An alias separates this use of the values from others, such as a residual.
        aliases = {id(t): t.view_as(t) if t.requires_grad else tracked_copy(t) for t in values}
        points = [Point(alias) for alias in aliases.values()]
        args, kwargs = tree_map(lambda leaf: aliases.get(id(leaf), leaf), (args, kwargs))
        result = function(*args, **kwargs)
        if isinstance(result, Tensor) and result.requires_grad:
            self._weights_of.pop(result, None)
            softmax.scope = [call for call in softmax.calls if call in self._stack][-1]
            softmax.values += points
            softmax.summed = _is_product(function)
            softmax.mixed.append(Point(result))
            self.on_result(softmax.mixed[-1], is_mix=True)
        return result
