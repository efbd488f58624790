"""A run's cure for an attention sink. Every build of the model applies it anew, since it is not a weight."""

from torch import Tensor

from stforecast.data.batch import Batch
from stforecast.diagnosis import regularize
from stforecast.diagnosis.cure.choice import HeadChoice
from stforecast.errors import InputError, warn
from stforecast.models.cure_options import CureOptions
from stforecast.models.forecaster import Forecaster, time_axes
from stforecast.nn.attention import TemporalAttention
from stforecast.nn.options import LayerChoice


def cure(forecaster: Forecaster, options: CureOptions, sample: Batch[Tensor], *, warns: bool) -> None:
    """The module and its inputs are those of the run's probe, so the layers have the names in its advice."""
    if not options.needs_regularize:
        if options.cure_layers and warns:
            warn("--cure-layers has no effect, as no cure is chosen. Add --spare-key or --diagonal.")
        return
    model = forecaster.model
    for layer in model.modules():
        if isinstance(layer, TemporalAttention) and layer.dropout.p > 0:
            layer.may_fuse = False  # training cannot, and the cure needs its maps laid out alike
    inputs = forecaster.tensor_form(sample.map(lambda each: each[[0, -1]]))  # two tell windows from heads
    choices = [LayerChoice.parse(text) for text in options.cure_layers]
    try:
        twin = regularize(
            model.module,
            inputs,
            options.outer_diagonal,
            options.strength,
            time_axes(inputs),
            [choice.layer for choice in choices] or None,
            heads=_heads(choices),
            spare_key=options.spare_key and options.spare_share,
        )
    except InputError as error:
        raise InputError(
            f"The model cannot be cured. {error} In `train`, --cure-layers gives layers and heads, "
            "and --spare-key the spare key."
        ) from error
    forecaster.model = model.with_module(twin)


def _heads(choices: list[LayerChoice]) -> HeadChoice:
    """A layer that is chosen twice gets the heads of both choices."""
    whole = {choice.layer for choice in choices if not choice.heads}
    by_layer: dict[str, list[int]] = {}
    for choice in choices:
        if choice.layer not in whole:
            by_layer.setdefault(choice.layer, []).extend(choice.heads)
    return {"*": None, **by_layer}
