"""Paired differences, as a table and as a plot of their intervals."""

from collections.abc import Sequence

import numpy as np

from stforecast.evaluation.statistics import FEWEST_BLOCKS, LEVEL, POWER, Difference
from stforecast.reporting.document import Figure
from stforecast.reporting.svg import COLOURS, INK, SOFT, WIDTH, picture, round_ticks, rule, tag, text
from stforecast.reporting.table import Cell, Number, Table, form_for

Comparison = tuple[str, str, Difference]  # a forecaster, its reference, and their difference
VERDICT_COLOURS = {"better": COLOURS[0], "worse": COLOURS[1]}
ROW, LONGEST_LABEL = 38, 54


def verdict(found: Difference) -> str:
    decided = found.verdict in VERDICT_COLOURS
    return f"{found.verdict}, on one seed" if decided and found.seeds == 1 else found.verdict


def difference_table(comparisons: Sequence[Comparison], data: str, family: int) -> Table:
    """`family` counts the comparisons that the intervals were corrected for."""
    rows: list[list[Cell]] = [
        [
            name,
            reference,
            verdict(found),
            Number(found.seeds, "d"),
            Number(found.mean, f"+{form_for(found.reference)}"),
            *(Number(found.percent(value), "+.2f") for value in (found.mean, found.low, found.high)),
            Number(found.percent(found.detectable), ".2f"),
        ]
        for name, reference, found in comparisons
    ]
    return Table(
        ["forecaster", "reference", "verdict", "seeds", "MAE", "mean", "low", "high", "detectable"],
        rows,
        f"Paired differences in overall test MAE on {data}",
        _method([found for *_, found in comparisons], family),
        [*[""] * 5, *["% of the reference"] * 4],
    )


def _method(found: Sequence[Difference], family: int) -> list[str]:
    blocks = " or ".join(map(str, sorted({each.blocks for each in found})))
    sources = "seeds and " if any(each.seeds > 1 for each in found) else ""
    notes = [
        "Below zero is better.",
        f"Low and high bound a {LEVEL:.0%} interval over {sources}{blocks} blocks of time"
        + (f", corrected for {family} comparisons." if family > 1 else "."),
        f"A true difference of the detectable size would be found {POWER:.0%} of the time.",
    ]
    if any(each.seeds == 1 for each in found):
        notes.append(
            "With one seed, the interval covers time only. It says nothing about the spread between seeds, "
            "so another training could give another verdict."
        )
    if any(each.low is None for each in found):
        notes.append(f"An interval needs a test period of at least {FEWEST_BLOCKS} blocks.")
    return notes


def difference_plot(comparisons: Sequence[Comparison]) -> Figure:
    percents = np.array(
        [[found.percent(v) for v in (found.low, found.mean, found.high)] for *_, found in comparisons], float
    )
    known = np.append(percents[np.isfinite(percents)], 0)
    ticks, bottom = round_ticks(float(known.min()), float(known.max()), 6), ROW * len(comparisons) + 8

    def place(value: float) -> float:
        return float(np.interp(value, (ticks[0][0], ticks[-1][0]), (20, WIDTH - 20)))

    parts = [text("difference in MAE, % of the reference", WIDTH / 2, bottom + 38)]
    for value, label in ticks:
        x = place(value)
        parts += [
            rule(x, 0, x, bottom, SOFT) if value == 0 else rule(x, 0, x, bottom),
            text(label, x, bottom + 18),
        ]
    for row, ((name, reference, found), (low, mean, high)) in enumerate(
        zip(comparisons, percents, strict=True)
    ):
        y, colour = ROW * row + 29, VERDICT_COLOURS.get(found.verdict, INK)
        label = f"{_shortened(name)} against {_shortened(reference)}"
        halo = {"stroke": "#fff", "stroke_width": 4, "paint_order": "stroke"}
        parts.append(tag("text", label, x=20, y=y - 12, **halo))
        if np.isfinite(low):
            parts.append(rule(place(low), y, place(high), y, colour, 2.5))
        if np.isfinite(mean):
            parts.append(tag("circle", cx=place(mean), cy=y, r=4.5, fill=colour))
    graphic = picture("Differences with their intervals", bottom + 44, parts)
    return Figure(
        "Differences, with their intervals", graphic, "An interval that crosses zero leaves the sign open."
    )


def _shortened(name: str) -> str:
    most = LONGEST_LABEL // 2 - 4
    return name if len(name) <= most else f"{name[: most // 2]}…{name[-(most // 2) :]}"
