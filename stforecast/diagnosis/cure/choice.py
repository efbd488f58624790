"""Which cure each attention gets, from `regularize`'s arguments."""

import warnings
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from numbers import Integral
from typing import Any

import numpy as np
from torch import Tensor

from stforecast.diagnosis.cure.control import Cure
from stforecast.diagnosis.find.discovery import Attention, Discovery, why_none
from stforecast.diagnosis.trace.inputs import CallArguments
from stforecast.errors import InputError, InputWarning

HeadChoice = Sequence[int] | Mapping[str, Sequence[int] | None] | None


def choose_cures(
    discovery: Discovery,
    inputs: CallArguments,
    diagonal: str,
    strength: float,
    heads: HeadChoice,
    spare_key: bool,
) -> dict[Attention, Cure]:
    attentions = discovery.attentions
    if not attentions:
        raise InputError(f"There is nothing to regularize. {why_none(discovery.skipped, inputs)}")
    heads_of = _heads_by_layer(heads, [each.name for each in attentions])
    attentions = [each for each in attentions if each.name in heads_of]
    cures = {}
    for attention in attentions if spare_key else _with_diagonal(attentions):
        listed = heads_of[attention.name]
        chosen = None if listed is None else _checked_heads(listed, attention)
        by_head = spare_key or chosen is not None
        if by_head and inputs.windows == 1 and attention.heads.count > 1 and 1 not in attention.heads.grid:
            raise InputError(
                f"{attention.name} keeps its heads and windows on one axis, and a single window does not "
                "show in which order. Pass two windows or more."
            )
        kind = diagonal if attention.has_diagonal else "none"
        cures[attention] = Cure(attention.axes, kind, strength, attention.heads if by_head else None, chosen)
    return cures


def _heads_by_layer(heads: HeadChoice, names: list[str]) -> dict[str, Sequence[int] | None]:
    if not isinstance(heads, Mapping):
        return dict.fromkeys(names, heads)
    matched = {key: [name for name in names if name == key or fnmatchcase(name, str(key))] for key in heads}
    if not heads or not all(matched.values()):
        unknown = [key for key, found in matched.items() if not found]
        raise InputError(f"heads names the layers {unknown}. Choose from: {', '.join(names)}.")
    return {name: heads[key] for key, found in matched.items() for name in found}


def _with_diagonal(attentions: list[Attention]) -> list[Attention]:
    targets = [each for each in attentions if each.has_diagonal]
    # Nobody expects a diagonal of a single query.
    if others := [
        each.name for each in attentions if not each.has_diagonal and (each.axes.query or not targets)
    ]:
        cause = f"no diagonal in {', '.join(others)}, whose queries are not the same steps as the keys"
        if not targets:
            raise InputError(
                f"There is {cause}. Diagonal control needs self-attention; spare_key=True does not."
            )
        warnings.warn(f"There is {cause}. Only the other layers are regularized.", InputWarning, stacklevel=4)
    return targets


def _checked_heads(heads: Sequence[int], attention: Attention) -> tuple[int, ...]:
    listed: Any = heads.tolist() if isinstance(heads, Tensor | np.ndarray) else heads
    listed, count = [listed] if isinstance(listed, Integral) else listed, attention.heads.count
    valid = isinstance(listed, Sequence | set) and all(
        isinstance(head, Integral) and not isinstance(head, bool) and 0 <= int(head) < count
        for head in listed
    )
    if not valid or not listed:
        raise InputError(
            f"heads={heads!r} does not fit {attention.name}. List some of its heads, from 0 to {count - 1}."
        )
    return tuple(sorted(set(map(int, listed))))
