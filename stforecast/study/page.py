"""A study's summary as a report."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from stforecast.evaluation.metrics import METRICS
from stforecast.evaluation.statistics import Difference
from stforecast.formatting import column_format
from stforecast.reporting.attention import MEASURES, UNIFORM
from stforecast.reporting.differences import Comparison, verdict
from stforecast.reporting.document import Block, Document, Facts, Section
from stforecast.reporting.groups import APART, SIMULATED, Group, group_titles
from stforecast.reporting.table import Cell, Number, Table
from stforecast.study.design import describe_point

Summary = Mapping[str, Any]  # shaped as summary.json


def study_document(summary: Summary) -> Document:
    groups, variants = [Group(**group) for group in summary["groups"]], summary["variants"]
    titles = group_titles(groups)
    sections = [Section(title, _scores(summary, group)) for title, group in zip(titles, groups, strict=True)]
    if any(variant["attention"] for variant in variants.values()):
        sections.append(Section("Attention", [_attention(summary, key) for key in MEASURES]))
    if any(variant["grid"] for variant in variants.values()):
        sections.append(Section("Grids", [_grids(summary)]))
    if finished := {name: variant for name, variant in variants.items() if variant["seeds"]}:
        sections.append(Section("Settings and cost", _settings_and_cost(finished)))
    lead = f"A study of {', '.join(variants)}, with {_seeds(summary['seeds'])}."
    return Document(summary["name"], lead, _warnings(summary), sections, _sheet(summary, groups))


def _warnings(summary: Summary) -> list[str]:
    warnings = [APART.format("variants")] if len(summary["groups"]) > 1 else []
    if any(group["simulated"] for group in summary["groups"]):
        warnings.append(SIMULATED)
    by_cause: dict[str, list[str]] = {}
    for label, cause in summary["failed"].items():
        by_cause.setdefault(cause, []).append(label)
    warnings += [f"Failed, and left out: {'; '.join(labels)}. {cause}" for cause, labels in by_cause.items()]
    for name, variant in summary["variants"].items():
        if variant["diverged"]:
            warnings.append(
                f"The variant {name} diverged with {_seeds(variant['diverged'])}; its best weights count."
            )
        if variant["seeds"] and variant["reference"] is not None and not variant["difference"]:
            warnings.append(
                f"The variant {name} is not compared with {variant['reference']}: "
                "they have no finished seed in common on the same data and protocol."
            )
    return warnings


def _seeds(seeds: list[int]) -> str:
    return f"seed{'s' if len(seeds) > 1 else ''} {', '.join(map(str, seeds))}"


def _difference(variant: Summary) -> Difference | None:
    found = variant["difference"]
    return found and Difference(**{field.name: found[field.name] for field in fields(Difference)})


def _scores(summary: Summary, group: Group) -> list[Block]:
    variants = {name: summary["variants"][name] for name in group.variants}
    notes = [f"Mean ± standard deviation over {_seeds(summary['seeds'])}."]
    found: list[Comparison] = []
    for name, variant in variants.items():
        if variant["seeds"] != summary["seeds"]:
            notes.append(f"{name} has only {_seeds(variant['seeds'])}.")
        if difference := _difference(variant):
            found.append((name, variant["reference"], difference))
    models = {name: variant["test"] for name, variant in variants.items()}
    return group.blocks(models, found, summary["comparisons"], notes, brief=True)


def _statistic(spread: Summary | None, key: str, spec: str) -> Number:
    return Number(spread[key] if spread else None, spec)


def _attention(summary: Summary, key: str) -> Table:
    rows: list[list[Cell]] = [
        [
            name,
            *(_statistic(found[key], part, "#.3g") for part in ("mean", "low", "high")),
            _statistic(found[f"uniform_{key}"], "mean", "#.3g"),
            Number(variant["config"]["protocol.window"], "d"),
            layer,
            ", ".join(f"{count} {verdict}" for verdict, count in found["verdicts"].items()),
        ]
        for name, variant in summary["variants"].items()
        for layer, found in variant["attention"].items()
    ]
    notes = [f"Low and high bound a {summary['level']:.0%} t interval over seeds, each on its own.", UNIFORM]
    header = ["variant", "mean", "low", "high", "uniform", "window", "layer", "verdicts"]
    return Table(header, rows, f"{MEASURES[key].capitalize()} after training", notes)


def _grids(summary: Summary) -> Table:
    rows: list[list[Cell]] = [
        [
            name,
            describe_point(point["settings"]),
            Number(point["val_mae"], column_format(point["val_mae"])),
            "chosen" if point["chosen"] else "failed" if point["val_mae"] is None else "",
        ]
        for name, variant in summary["variants"].items()
        for point in variant["grid"]
    ]
    note = f"The mean over {_seeds(summary['grid_seeds'])}. Test errors play no part in the choice."
    header = ["variant", "settings", "validation MAE", "outcome"]
    return Table(header, rows, "Settings chosen on validation data", [note])


def _settings_and_cost(variants: Mapping[str, Summary]) -> list[Block]:
    """Of finished variants. Each model has options of its own, so their configs differ in their keys too."""
    (first, base), *_ = configs = [(name, variant["config"].items()) for name, variant in variants.items()]
    shared = [item for item in base if all(item in config for _, config in configs)]
    rows: list[list[Cell]] = [
        [
            name,
            describe_point(dict(item for item in config if item not in (shared if name == first else base))),
            Number(variants[name]["parameters"], ",d"),
            Number(variants[name]["seconds"]["mean"], ",.1f"),
        ]
        for name, config in configs
    ]
    note = (
        f"Later rows give what they change from {first}. Seconds are the mean of one run's training, on one "
        "thread. Each run's own report has its versions and hardware."
    )
    return [
        Table(["variant", "settings", "parameters", "seconds"], rows, "What differs, and the cost", [note]),
        Section("Settings that all share", [Facts("", shared)], folded=True),
    ]


def _sheet(summary: Summary, groups: list[Group]) -> Table:
    """A row for each variant."""
    bounds = ("mean", "low", "high", "detectable")
    rows: list[list[Cell]] = []
    for group in groups:
        for name in group.variants:
            variant = summary["variants"][name]
            found, test = _difference(variant), variant["test"]["overall"]
            values = [getattr(found, key, None) for key in bounds]
            rows.append(
                [
                    *group.sheet_labels,
                    name,
                    Number(len(variant["seeds"])),
                    *(_statistic(test[metric], part, "g") for metric in METRICS for part in ("mean", "sd")),
                    variant["reference"] or "",
                    *map(Number, values),
                    *(Number(found.percent(value) if found else None) for value in values),
                    verdict(found) if found else "",
                ]
            )
    difference = ["difference", *bounds[1:]]
    header = [
        *("data", "protocol", "variant", "seeds"),
        *(metric + part for metric in METRICS for part in ("", " sd")),
        *("reference", *difference, *(f"{name} %" for name in difference), "verdict"),
    ]
    return Table(header, rows)
