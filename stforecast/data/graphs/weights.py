"""Links to the weights of an adjacency."""

import numpy as np
from scipy import sparse

from stforecast.data.graphs.links import Links
from stforecast.data.options import GraphOptions
from stforecast.errors import InputError
from stforecast.io.spelling import counted

TINY = float(np.finfo(np.float32).tiny)
FEW_ZEROS = 0.1  # of a distance matrix: so few are sensors at one place, and more mean "no road"


def weigh(links: Links, places: np.ndarray, count: int, options: GraphOptions) -> sparse.csr_array:
    """`places` holds, for each of the file's sensors, its place among the data's `count`, or -1."""
    kind, why = (options.kind, "as --graph-kind says") if options.kind != "auto" else _kind(links)
    links.notes.append(f"Read the {links.form} as {kind}, {why}.")
    origins, destinations, values = links.origins, links.destinations, links.values
    if kind == "distances" and links.form == "matrix":
        origins, destinations, values = _with_zeros(links)
    elif kind == "weights" and (values > np.finfo(np.float32).max).any():
        raise InputError(
            f"{links.source}: a weight is infinite. If these are distances, give --graph-kind distances."
        )

    origins, destinations = places[origins], places[destinations]
    kept = (origins >= 0) & (destinations >= 0) & np.isfinite(values)
    keys, values = origins[kept] * count + destinations[kept], values[kept]
    order = np.lexsort((values if kind == "distances" else -values, keys))
    keys, first = np.unique(keys[order], return_index=True)
    if repeats := len(values) - len(keys):
        best = "shortest" if kind == "distances" else "heaviest"
        links.notes.append(f"Dropped {counted(repeats, 'repeated link')}, keeping the {best} of each.")
    values, (origins, destinations) = values[order[first]], np.divmod(keys, count)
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
    override = "; --graph-kind overrides"
    if links.kind:
        return links.kind, "by its columns" + override
    if np.isinf(links.values).any():
        return "distances", "since some are infinite" + override
    if links.values.max(initial=0) <= 1 + 1e-6:
        return "weights", "since none exceeds 1" + override
    if np.count_nonzero(links.values[links.origins == links.destinations]) > links.size / 2:
        return "weights", "since a sensor's distance to itself would be 0" + override
    return "distances", "since some exceed 1" + override


def _with_zeros(links: Links) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A distance matrix's entries, with those of its zeros that are distances."""
    zero = np.ones((links.size, links.size), bool)
    zero[links.origins, links.destinations] = False
    if off := np.count_nonzero(zero) - np.count_nonzero(zero.diagonal()):
        if np.isinf(links.values).any() or off < FEW_ZEROS * zero.size:
            links.notes.append(f"Took {counted(off, 'zero')} off the diagonal for sensors at one place.")
        else:
            links.notes.append("Took the zeros off the diagonal to mean that there is no road.")
            zero &= np.eye(links.size, dtype=bool)
    rows, columns = np.nonzero(zero)
    return (
        np.r_[links.origins, rows],
        np.r_[links.destinations, columns],
        np.r_[links.values, np.zeros(len(rows))],
    )


def gaussian(distances: np.ndarray, scale: float, threshold: float) -> np.ndarray:
    with np.errstate(over="ignore"):
        weights = np.maximum(np.exp(-np.square(distances / (scale or 1))), TINY)
    return np.where(weights < threshold, 0, weights)


def _kernel(distances: np.ndarray, roads: np.ndarray, threshold: float, notes: list[str]) -> np.ndarray:
    """DCRNN's: exp(-(d / s)^2), where s is the standard deviation of the listed distances."""
    if not roads.any():
        return np.ones_like(distances)
    unit = distances.max() or 1  # so that no square overflows
    scale, name = float(np.std(distances / unit) * unit), "standard deviation"
    if not scale or not gaussian(distances[roads], scale, threshold or TINY * 2).any():
        # Distances that are all alike have so small a spread that no road would be left.
        scale, name = float(np.mean(distances[roads] / unit) * unit), "mean"
    weights = gaussian(distances, scale, threshold)
    notes.append(
        f"Weighed each distance d by exp(-(d / {scale:.6g})^2), with their {name} as the scale, and dropped "
        f"{np.count_nonzero(weights[roads] == 0):,} of {counted(np.count_nonzero(roads), 'link')} "
        f"as under {threshold:g} (--graph-threshold)."
    )
    return weights
