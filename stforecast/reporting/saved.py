"""The report of saved predictions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from stforecast.evaluation.metrics import METRICS
from stforecast.evaluation.saved.parts import Subject
from stforecast.evaluation.saved.scorer import Scored
from stforecast.evaluation.score_json import Json, write_forecaster, write_targets
from stforecast.evaluation.scores import ByTarget, ForecasterScores
from stforecast.formatting import joined
from stforecast.reporting import opening
from stforecast.reporting.document import Block, Document, Figures, Section
from stforecast.reporting.frames import as_frame, score_rows
from stforecast.reporting.groups import Heading
from stforecast.reporting.labels import ODDS, in_unit
from stforecast.reporting.odds import own_odds
from stforecast.reporting.paths import shown_paths
from stforecast.reporting.rows import ScoreRow, model_rows
from stforecast.reporting.score_tables import (
    error_curve,
    paper_table,
    score_sheet,
    sheet_rows,
    terminal_table,
)
from stforecast.reporting.table import Cell
from stforecast.reporting.table_formats import as_text
from stforecast.reporting.terminal import odds_lines


@dataclass(frozen=True)
class SavedReport:
    source: str
    scored: Mapping[Subject, Scored]
    freq_seconds: float | None
    below: float | None
    readings: str | None = None  # the place of those that gave the targets

    @property
    def _name(self) -> str:
        return Path(self.source).stem

    def _by_channel(self) -> dict[str, dict[str, Scored]]:
        """And then by model. One that the file does not name is called as the file is."""
        found: dict[str, dict[str, Scored]] = {}
        for subject, own in self.scored.items():
            found.setdefault(subject.channel, {})[subject.model or self._name] = own
        return found

    def notes(self) -> list[str]:
        return [note for models in self._by_channel().values() for note in _notes(models)]

    def json(self) -> Json:
        """The first model stands at the top, and several stand under `models` too."""
        by_model: dict[str, dict[str, ForecasterScores]] = {}
        for subject, own in self.scored.items():
            by_model.setdefault(subject.model, {})[subject.channel] = own.scores
        models = {
            model: write_targets(ByTarget.of(list(own), list(own.values())), write_forecaster)
            for model, own in by_model.items()
        }
        first = next(iter(models.values()))
        return first | {"models": models} if len(models) > 1 else first

    def frame(self, overall: bool) -> pd.DataFrame:
        channels, rows = self._by_channel(), []
        for channel, models in channels.items():
            for model, own in models.items():
                labels = {"variant": model} | ({"target": channel} if len(channels) > 1 else {})
                rows += score_rows(labels, own.scores, (*METRICS, *ODDS), overall)
        return as_frame(rows, ["variant"], overall)

    def text(self) -> str:
        tables = []
        for channel, models in self._by_channel().items():
            of = f"of {channel} " if channel else ""
            title = in_unit(f"Errors {of}in {self.source}", _unit(models))
            table = terminal_table(
                {name: own.scores.errors for name, own in models.items()}, self.freq_seconds
            )
            notes = []
            for row in _rows(models):
                notes += [f"{row.name}: {line}" if len(models) > 1 else line for line in odds_lines(row)]
            extent = ", ".join(next(iter(models.values())).extent)
            tables.append(as_text(replace(table, title=f"{title}: {extent}", notes=notes + _notes(models))))
        return "\n\n".join(tables)

    def document(self) -> Document:
        sections, findings = [], []
        sheet: list[list[Cell]] = []
        for channel, models in self._by_channel().items():
            unit = _unit(models)
            heading = Heading(f"Scores of {channel}" if channel else "Scores", channel)
            sections.append(Section(heading.title, heading.over(self._blocks(models, unit))))
            for row, own in zip(_rows(models), models.values(), strict=True):
                about = ", ".join(filter(None, [row.name if len(models) > 1 else "", channel]))
                sentences = opening.on_its_own(row, unit, self.freq_seconds)
                findings += opening.paragraphs(about and f"For {about}:", sentences)
                source = self.source, f"horizon {row.horizon}, zeros {own.zeros}; {own.extent[0]}"
                sheet += sheet_rows(row, self.freq_seconds, source, [channel, unit or "", "", "", row.name])
        lead = (
            f"The forecasts saved in {self.source}: {', '.join(next(iter(self.scored.values())).extent)}. "
            "The file does not say how its data was split, so check that before comparing."
        )
        paths = shown_paths([self.source, self.readings], str(Path.cwd()))
        return Document(self._name, lead, [], sections, score_sheet(sheet), findings, paths=paths)

    def _blocks(self, models: Mapping[str, Scored], unit: str | None) -> list[Block]:
        rows = _rows(models)
        notes = _notes(models) if unit else ["In the file's units.", *_notes(models)]
        blocks: list[Block] = [
            paper_table(rows, [*METRICS], self.freq_seconds, in_unit("Errors", unit), notes),
            Figures([error_curve(rows, self.freq_seconds, metric, unit) for metric in METRICS]),
        ]
        low = "under its sensor's jam_below in the file"
        if self.below is not None:
            low = f"under {self.below or 0:g} {unit or ''}".strip()
        for row in rows:
            if row.has("coverage"):  # each on its own, since their levels may differ
                own = own_odds(row, self.freq_seconds, unit, low)
                blocks += [Section(row.name, Heading("", row.name).over(own))] if rows[1:] else own
        return blocks


def _unit(models: Mapping[str, Scored]) -> str | None:
    """They forecast one channel."""
    return next(iter(models.values())).unit


def _rows(models: Mapping[str, Scored]) -> list[ScoreRow]:
    return model_rows({name: [own.scores] for name, own in models.items()})


def _notes(models: Mapping[str, Scored]) -> list[str]:
    """One that holds for only some of the models names them."""
    holders: dict[str, list[str]] = {}
    for name, own in models.items():
        for note in dict.fromkeys(own.notes):
            holders.setdefault(note, []).append(name)
    return [
        note if len(names) == len(models) else f"{joined(names)}: {note}" for note, names in holders.items()
    ]
