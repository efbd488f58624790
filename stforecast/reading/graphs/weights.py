"""Links to the weights of an adjacency."""

import numpy as np
import pandas as pd
from scipy import sparse

from stforecast.data.options import GraphOptions
from stforecast.errors import InputError
from stforecast.io.spelling import counted
from stforecast.notes import NoteKind, Notes
from stforecast.reading.graphs.links import Links

TINY = float(np.finfo(np.float32).tiny)
FEW_ZEROS = 0.1  # of a distance matrix: so few are sensors at one place, and more mean "no road"
FEWEST_COMPARED, MOST_COMPARED = 5, 40  # sensors, to tell distances from weights
ROUNDING = 0.03  # of the longest distance


def weigh(links: Links, places: np.ndarray, count: int, options: GraphOptions) -> sparse.csr_array:
    """`places` holds, for each of the file's sensors, its place among the data's `count`, or -1."""
    if options.kind == "auto":
        kind, why = _kind(links)
        why += "; --graph-kind overrides"
    else:
        kind, why = options.kind, "by --graph-kind"
    links.notes.add(NoteKind.GRAPH, f"Read the {links.form} as {kind}, {why}.")
    entries = _with_zeros(links) if kind == "distances" and links.form == "matrix" else links.entries
    if kind == "weights" and (entries.data > np.finfo(np.float32).max).any():
        raise InputError(
            f"{links.source}: a weight is infinite. If these are distances, give --graph-kind distances."
        )

    origins, destinations = places[entries.row], places[entries.col]
    kept = (origins >= 0) & (destinations >= 0) & np.isfinite(entries.data)
    pairs = pd.Series(entries.data[kept]).groupby(origins[kept] * count + destinations[kept])
    best, word = (pairs.min(), "shortest") if kind == "distances" else (pairs.max(), "heaviest")
    if repeats := kept.sum() - len(best):
        links.notes.add(
            NoteKind.GRAPH, f"Dropped {counted(repeats, 'repeated link')}, keeping the {word} of each."
        )
    values, (origins, destinations) = best.to_numpy(), np.divmod(best.index.to_numpy(), count)
    if kind == "distances":
        values = _kernel(values, origins != destinations, options.least_weight, links.notes)
    return adjacency(origins, destinations, values, count)


def adjacency(
    origins: np.ndarray, destinations: np.ndarray, weights: np.ndarray, count: int
) -> sparse.csr_array:
    ends = origins.astype(np.int32), destinations.astype(np.int32)
    matrix = sparse.csr_array((weights.astype(np.float32), ends), shape=(count, count))
    matrix.eliminate_zeros()
    return matrix


def _kind(links: Links) -> tuple[str, str]:
    if links.kind:
        return links.kind, "by its columns"
    if np.isinf(links.entries.data).any():
        return "distances", "since some are infinite"
    if links.entries.data.max(initial=0) <= 1 + 1e-6:
        if _like_distances(links.entries):
            raise InputError(
                f"{links.source}: none of its numbers exceeds 1, as with weights, but they add up as "
                "distances do. Give --graph-kind distances or --graph-kind weights."
            )
        return "weights", "since none exceeds 1"
    if np.count_nonzero(links.entries.diagonal()) > links.entries.shape[0] / 2:
        return "weights", "since a sensor's distance to itself would be 0"
    return "distances", "since some exceed 1"


def _like_distances(entries: sparse.coo_array) -> bool:
    """Whether each sensor is 0 from itself and apart from every other, and no detour is a shortcut."""
    count = entries.shape[0]
    if count < FEWEST_COMPARED or np.count_nonzero(entries.data) != count * (count - 1):
        return False
    some = np.unique(np.linspace(0, count - 1, MOST_COMPARED).astype(int))
    direct = entries.tocsr()[some][:, some].toarray()
    apart = direct[~np.eye(len(some), dtype=bool)]
    if direct.diagonal().any() or apart.max() <= 2 * apart.min():  # so alike that any numbers would pass
        return False
    shortest = (direct[:, :, None] + direct[None]).min(axis=1)
    return bool((direct <= shortest + ROUNDING * apart.max()).all())


def _with_zeros(links: Links) -> sparse.coo_array:
    """A distance matrix's entries, with those of its zeros that are distances."""
    zero = (matrix := links.entries.toarray()) == 0
    if off := np.count_nonzero(zero) - np.count_nonzero(zero.diagonal()):
        if np.isinf(links.entries.data).any() or off < FEW_ZEROS * zero.size:
            links.notes.add(
                NoteKind.GRAPH, f"Took {counted(off, 'zero')} off the diagonal for sensors at one place."
            )
        else:
            links.notes.add(NoteKind.GRAPH, "Took the zeros off the diagonal to mean that there is no road.")
            zero &= np.eye(len(zero), dtype=bool)
    listed = np.nonzero(zero | (matrix != 0))
    return sparse.coo_array((matrix[listed], listed), matrix.shape)


def gaussian(distances: np.ndarray, scale: float, threshold: float) -> np.ndarray:
    with np.errstate(over="ignore"):
        weights = np.maximum(np.exp(-np.square(distances / (scale or 1))), TINY)
    return np.where(weights < threshold, 0, weights)


def _kernel(distances: np.ndarray, roads: np.ndarray, threshold: float, notes: Notes) -> np.ndarray:
    """DCRNN's: exp(-(d / s)^2), where s is the standard deviation of the listed distances."""
    if not roads.any():
        return np.ones_like(distances)
    unit = distances.max() or 1  # so that no square overflows
    scale, name = float(np.std(distances / unit) * unit), "standard deviation"
    if not scale or not gaussian(distances[roads], scale, threshold or TINY * 2).any():
        # Distances that are all alike have so small a spread that no road would be left.
        scale, name = float(np.mean(distances[roads] / unit) * unit), "mean"
    weights = gaussian(distances, scale, threshold)
    notes.add(
        NoteKind.GRAPH,
        f"Weighed each distance d by exp(-(d / {scale:.6g})^2), with their {name} as the scale, and dropped "
        f"{np.count_nonzero(weights[roads] == 0):,} of {counted(np.count_nonzero(roads), 'link')} "
        f"as under {threshold:g} (--graph-threshold).",
    )
    return weights
