"""Paired differences, as a table and as a plot of their intervals."""

from collections.abc import Sequence

from stforecast.evaluation.statistics import FEWEST_BLOCKS, LEVEL, POWER, Difference
from stforecast.formatting import column_format
from stforecast.reporting.figures import COLOURS, INK, SOFT, Figure, new_axes, short_names
from stforecast.reporting.table import Cell, Number, ReportTable

Comparison = tuple[str, str, Difference]  # a forecaster, its reference, and their difference
VERDICT_COLOURS = {"better": COLOURS[0], "worse": COLOURS[1]}
LONGEST_NAME = 21  # in the plot


def verdict(found: Difference) -> str:
    decided = found.verdict in VERDICT_COLOURS
    return f"{found.verdict}, on one seed" if decided and found.on_one_seed else found.verdict


def difference_table(
    comparisons: Sequence[Comparison], measure: str, unit: str | None, corrected_for: int
) -> ReportTable:
    """`corrected_for` counts the comparisons whose intervals hold together."""
    rows: list[list[Cell]] = [
        [
            name,
            reference,
            verdict(found),
            _seeds(found),
            Number(found.mean, f"+{column_format(found.reference)}"),
            *(Number(found.percent(value), "+.2f") for value in (found.mean, found.low, found.high)),
            Number(found.percent(found.detectable), ".2f"),
        ]
        for name, reference, found in comparisons
    ]
    in_unit = [f"The {measure} is in {unit}."] if unit else []
    return ReportTable(
        ["forecaster", "reference", "verdict", "seeds", measure, "mean", "low", "high", "detectable"],
        rows,
        f"Paired differences in overall test {measure}",
        [*in_unit, *_method([found for *_, found in comparisons], corrected_for)],
        [*[""] * 5, *["% of the reference"] * 4],
    )


def _seeds(found: Difference) -> Cell:
    if found.reference_seeds is None:
        return Number(found.seeds, "d")
    return f"{found.seeds} and {found.reference_seeds}"


def _method(found: Sequence[Difference], corrected_for: int) -> list[str]:
    blocks = " or ".join(map(str, sorted({each.blocks for each in found})))
    sources = "seeds and " if not all(each.on_one_seed for each in found) else ""
    alone = ", each on its own." if found[1:] else "."
    notes = [
        "Below zero is better.",
        f"Low and high bound a {LEVEL:.0%} interval over {sources}{blocks} blocks of time"
        + (f", corrected for {corrected_for} comparisons." if corrected_for > 1 else alone),
        f"A true difference of the detectable size would be found about {POWER:.0%} of the time.",
    ]
    if any(each.reference_seeds and 1 in (each.seeds, each.reference_seeds) for each in found):
        notes.append("A single run beside several seeds is taken to vary as much as they do.")
    if any(each.on_one_seed for each in found):
        notes.append(
            "With one seed, the interval covers time only. It says nothing about the spread between seeds, "
            "so another training could give another verdict."
        )
    if any(each.low is None for each in found):
        notes.append(
            f"An interval needs a test period of a day or more, with at least {FEWEST_BLOCKS} blocks. "
            "It is left out where it would span a tenfold gain or loss."
        )
    return notes


def difference_plot(comparisons: Sequence[Comparison], measure: str) -> Figure:
    axes = new_axes(f"{measure}, % of the reference", "", height=38 * len(comparisons) + 56, grid=False)
    axes.axvline(0, color=SOFT, linewidth=1)
    names = [name for comparison in comparisons for name in comparison[:2]]
    short = dict(zip(names, short_names(names, LONGEST_NAME), strict=True))
    for row, (name, reference, found) in enumerate(comparisons):
        percents: list = [found.percent(value) for value in (found.low, found.mean, found.high)]
        colour = VERDICT_COLOURS.get(found.verdict, INK)
        axes.plot(percents, [row] * 3, "o-", color=colour, linewidth=2.5, markersize=8, markevery=[1])
        label = f"{short[name]} against {short[reference]}"
        axes.text(0, row - 0.3, label, transform=axes.get_yaxis_transform())
    axes.set(ylim=(len(comparisons) - 0.65, -0.65), yticks=[])
    axes.xaxis.grid(True)
    caption = "An interval that crosses zero leaves the sign open."
    return Figure(f"Differences in {measure}, with their intervals", axes, caption)
