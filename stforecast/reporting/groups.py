"""The scores of forecasters that share their targets: a report's runs, or a study's variants."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from stforecast.evaluation.metrics import Scores
from stforecast.reporting import scores
from stforecast.reporting.differences import Comparison, difference_plot, difference_table
from stforecast.reporting.document import Block, Figures
from stforecast.runs.folder import SCORES, RunFolder

APART = "These {} differ in their data or protocol. Each group stands alone: do not rank across groups."
SIMULATED = "Simulated data, not real traffic."


@dataclass(frozen=True)
class Group:
    """What they have in common. A study's `summary.json` holds these fields under `groups`."""

    variants: list[str]
    data: str
    hash: str
    simulated: bool
    freq_seconds: float
    protocol: dict[str, Any]
    zero_targets: int
    baselines: dict[str, Scores]

    @classmethod
    def of(cls, runs: Mapping[str, RunFolder]) -> Self:
        run = next(iter(runs.values()))
        record, metrics = run.record, run.metrics
        with run.reading(SCORES):
            source = record.data.name, record.data.hash, record.simulated, record.freq_seconds
            baselines = {name: metrics["test"][name] for name in scores.BASELINES}
            return cls(list(runs), *source, metrics["protocol"], int(metrics["zero_targets"]), baselines)

    @property
    def label(self) -> str:
        return scores.data_label(self.data, self.simulated)

    @property
    def sheet_labels(self) -> tuple[str, str]:
        """The columns `data` and `protocol` of a CSV."""
        return f"{self.label}, hash {self.hash[:8]}", scores.protocol_label(self.protocol)

    def blocks(
        self,
        models: Mapping[str, Scores],
        found: Sequence[Comparison],
        corrected_for: int,
        notes: Sequence[str],
        brief: bool = False,
    ) -> list[Block]:
        zeros = "Zeros count as missing, and no missing target is scored."
        if self.protocol["zeros"] != "missing":
            zeros = (
                f"Zeros count as readings. MAPE leaves out the {self.zero_targets:,} targets that are zero."
            )
        notes = [f"In the data's units, with {scores.protocol_label(self.protocol)}.", *notes, zeros]
        rows = scores.score_rows(models, self.baselines)
        table = scores.paper_table(rows, self.freq_seconds, f"Test errors on {self.label}", notes, brief)
        curve = scores.error_curve(rows, self.freq_seconds, "mae")
        if not found:
            return [table, Figures([curve])]
        return [
            table,
            Figures([curve, difference_plot(found)]),
            difference_table(found, self.label, corrected_for),
        ]


def group_titles(groups: Sequence[Group]) -> list[str]:
    """Headings that say what sets each group apart."""
    if len(groups) < 2:
        return ["Scores"] * len(groups)
    versions = Counter(name for name, _ in {(group.data, group.hash) for group in groups})
    facts = [
        {
            "data": group.data if versions[group.data] == 1 else f"{group.data}, hash {group.hash[:8]}",
            **{key: f"{key} {group.protocol[key]}" for key in ("window", "horizon", "zeros")},
        }
        for group in groups
    ]
    telling = [key for key in facts[0] if len({each[key] for each in facts}) > 1]
    return [
        f"Group {number}: {', '.join(each[key] for key in telling) or 'its own split'}"
        for number, each in enumerate(facts, 1)
    ]
