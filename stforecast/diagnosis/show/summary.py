"""A diagnosis, in its JSON form, as plain text and as HTML."""

import base64
import io
import textwrap
from html import escape
from typing import Any

import numpy as np
from tabulate import tabulate

from stforecast.diagnosis.show.heatmaps import draw
from stforecast.heat_maps import ALL_LAYERS, RELIES

_WIDTH = 100
_NAME_WIDTH = 24

Table = tuple[str, list[list[str]]]  # a title, then a row of headings and the rows


def as_text(diagnosis: dict[str, Any]) -> str:
    parts = []
    for title, rows in _tables(diagnosis):
        # The end of a long name is what tells layers apart. The findings give it in full.
        rows = [[n if len(n) <= _NAME_WIDTH else "..." + n[3 - _NAME_WIDTH :], *rest] for n, *rest in rows]
        parts.append(f"{title}\n{_table(rows, 'plain')}")
    for heading, sentences in _findings(diagnosis):
        lines = [
            textwrap.fill(s, _WIDTH, break_on_hyphens=False, initial_indent="  ", subsequent_indent="    ")
            for s in sentences
        ]
        parts.append("\n".join([textwrap.fill(heading, _WIDTH), *lines]))
    return "\n\n".join(parts)


def as_html(diagnosis: dict[str, Any]) -> str:
    parts = [f"<p><b>{escape(title)}</b></p>{_table(rows, 'html')}" for title, rows in _tables(diagnosis)]
    for heading, sentences in _findings(diagnosis):
        items = "".join(f"<li>{escape(sentence)}</li>" for sentence in sentences)
        parts.append(f"<p><b>{escape(heading)}</b></p><ul>{items}</ul>")
    image = io.BytesIO()
    draw(diagnosis).savefig(image, format="png", dpi=80)
    encoded = base64.b64encode(image.getvalue()).decode()
    return f'<div>{"".join(parts)}<img alt="Heat maps" src="data:image/png;base64,{encoded}"></div>'


def _table(rows: list[list[str]], form: str) -> str:
    # A module may be named 007 or 1e3. The form "html" escapes every cell.
    return tabulate(rows, headers="firstrow", tablefmt=form, disable_numparse=True)


def _with_uniform(layer: dict[str, Any], key: str, form: str) -> str:
    value, uniform = layer[key], layer[f"uniform_{key}"]
    return "-" if value is None or uniform is None else f"{value:{form}} ({uniform:{form}})"


def _effect(layer: dict[str, Any], kind: str) -> str:
    if (effect := (layer.get("effect") or {}).get(kind)) is None:
        return "-"
    low, high = layer["effect_interval"][kind]
    return f"{effect:+.1%}" + ("" if low is None else f" ({100 * low:+.1f} to {100 * high:+.1f})")


def _path_shares(layer: dict[str, Any]) -> str:
    """Each path's share of the squared Jacobian. One that opposes the rest is negative."""
    total = np.array(layer["sensitivity"], dtype=float)
    if not (energy := np.sum(total**2)) > 0:
        return "-"
    shares = [
        np.sum(np.array(part, dtype=float) * total) / energy for part in layer["contributions"].values()
    ]
    return "/".join(str(round(100 * share)) for share in shares)


def _error(layer: dict[str, Any]) -> str:
    """The median relative standard error."""
    total, error = (np.array(layer[key], dtype=float) for key in ("sensitivity", "standard_error"))
    return f"{np.median(error[total > 0] / total[total > 0]):.0%}" if (total > 0).any() else "-"


def _map_table(layers: list[dict[str, Any]]) -> list[list[str]]:
    units = {layer["unit"] for layer in layers}
    rows = [
        [
            "layer",
            "verdict",
            "diagonal",
            "entropy",
            f"top {units.pop() if len(units) == 1 else 'key'}",
            "sink rate",
        ]
    ]
    for layer in layers:
        top = f"{layer['top_step']}: {_with_uniform(layer, 'top_step_mass', '.3f')}"
        figures = _with_uniform(layer, "diagonal_mass", ".3f"), _with_uniform(layer, "entropy", ".2f")
        rows.append([layer["name"], layer["verdict"], *figures, top, f"{np.mean(layer['sink_rate']):.0%}"])
    return rows


def _tables(diagnosis: dict[str, Any]) -> list[Table]:
    effects = [["layer", "made uniform", "made to attend to itself", "worst head"]]
    sensitivity = [["layer", "diagonal", "off-diagonal", "residual/value/weight %", "error"]]
    for layer in diagnosis["layers"] + diagnosis["spatial"]:
        if layer["effect"]:
            by_head = np.nan_to_num(np.array(layer["head_effect"], dtype=float), nan=np.inf)
            worst = f"{by_head.argmax()}: {by_head.max():+.1%}"
            effects.append([layer["name"], _effect(layer, "uniform"), _effect(layer, "self"), worst])
        if layer["sensitivity"] is not None:
            means = "diagonal_sensitivity", "off_diagonal_sensitivity"
            figures = [_with_uniform(layer, key, ".3g") for key in means]
            sensitivity.append([layer["name"], *figures, _path_shares(layer), _error(layer)])
    if len(effects) > 2:
        effects.append([ALL_LAYERS, _effect(diagnosis, "uniform"), "-", "-"])
    how = "exact" if diagnosis["exact"] else "estimated"
    tables = [
        (
            "Temporal attention (in brackets: uniform attention under the same mask)",
            _map_table(diagnosis["layers"]),
        ),
        ("Attention over sensors", _map_table(diagnosis["spatial"])),
        ("Effect on the error (in brackets: a 95% interval over the windows)", effects),
        (f"Sensitivity, mean entry, {how} (in brackets: the same block with uniform attention)", sensitivity),
    ]
    return [(title, rows) for title, rows in tables if len(rows) > 1]


def _findings(diagnosis: dict[str, Any]) -> list[tuple[str, list[str]]]:
    findings: list[tuple[str, list[str]]] = [(diagnosis["note"], [])] if diagnosis["note"] else []
    layers = diagnosis["layers"] + diagnosis["spatial"]
    if any(layer["effect"] for layer in layers):
        findings.append((RELIES, []))
    for layer in layers:
        sentences = [layer["reason"], *layer["notes"], layer["advice"]]
        if (sweep := layer["sweep"]) and sweep["exponent"] is not None:
            sentences.append(
                f"Off-diagonal sensitivity goes as length^{sweep['exponent']:.2f} from {sweep['lengths'][0]} "
                f"to {sweep['lengths'][-1]} steps; averaging alone gives -1."
            )
        if sweep and sweep["note"]:
            sentences.append(f"Length sweep: {sweep['note']}")
        findings.append((f"{layer['name']}: {layer['verdict']}", sentences))
    by_reason: dict[str, list[str]] = {}
    for skipped in diagnosis["skipped"]:
        if skipped["name"] not in (layer["name"] for layer in layers):
            by_reason.setdefault(skipped["reason"], []).append(skipped["name"])
    if reasons := [f"{_first_few(names)}: {reason}." for reason, names in by_reason.items()]:
        findings.append(("Skipped", reasons))
    return [*findings, (f"Whole model ({diagnosis['model']})", _about_forecast(diagnosis["forecast"]))]


def _first_few(names: list[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _about_forecast(forecast: dict[str, Any]) -> list[str]:
    sentences = [forecast["note"]] if forecast["note"] else []
    if forecast["influence"] is not None:
        by_step = np.array(forecast["influence"], dtype=float).sum(0)
        if by_step.sum() > 0:
            shares = by_step / by_step.sum()
            top = int(shares.argmax())
            other = "" if top == len(shares) - 1 else f" Step {top} has the most, {shares[top]:.0%}."
            sentences.append(
                f"The last input step has {shares[-1]:.0%} of the influence on the forecast; "
                f"an even share is {1 / len(shares):.0%}.{other}"
            )
        else:
            sentences.append("No reading has a measurable influence on the forecast; other channels may.")
    if (hops := forecast["hops"]) and (own := hops["upstream"][0]):
        for way in "upstream", "downstream":
            shares = [
                f"{each / own:.2g} at {n}" for n, each in enumerate(hops[way]) if n and each is not None
            ]
            if shares:
                sentences.append(
                    f"Sensitivity to a sensor {way}, by hops, where its own is 1: {', '.join(shares)}."
                )
    if forecast["copy_distance"] is not None:
        distance = np.array(forecast["copy_distance"], dtype=float)
        correlation = np.array(forecast["copy_correlation"], dtype=float)
        for step in sorted({0, len(distance) - 1}):
            alike = f" (correlation {correlation[step]:.3f})" if np.isfinite(correlation[step]) else ""
            sentences.append(
                f"Forecast step {step + 1} is on average {distance[step]:.3g} from a copy of the last "
                f"reading{alike}."
            )
    return sentences
