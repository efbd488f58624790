"""The network as a map draws it: sensors in metres, their sides of the road, and the links between them."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from stforecast.reading.graphs.locations import EARTH_RADIUS
from stforecast.serving.served import Served

MOST_LINKS = 6  # from one sensor: its strongest
ROAD_WIDTH = 100  # metres, within which sensors of opposite directions may be on one road
OPPOSITE = -0.8  # the cosine between their directions, at most
NEAREST = 4  # sensors, among which one looks for the other carriageway's


@dataclass(frozen=True, eq=False)
class RoadMap:
    sensors: tuple[str, ...]
    names: tuple[str, ...]
    points: np.ndarray  # [sensor], complex: metres east and north of the middle, NaN where unknown
    links: np.ndarray  # [link, (from, to)]
    kerbs: np.ndarray  # [sensor], complex: the way from the middle of its road to its own side; 0 if unknown

    @classmethod
    def of(cls, served: Served) -> Self:
        sensors, adjacency = served.record.sensors, served.tables.adjacency
        points = np.full(len(sensors), complex(np.nan, np.nan))
        if served.locations is not None:
            points = in_metres(served.locations.coordinates)
        links = np.empty((0, 2), int) if adjacency is None else direct_links(adjacency, ~np.isnan(points))
        return cls(sensors, served.names, points, links, kerbs(points, links))

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            "points": np.stack([self.points.real, self.points.imag], 1),
            "kerbs": np.stack([self.kerbs.real, self.kerbs.imag], 1),
            "links": self.links,
        }

    @cached_property
    def key(self) -> str:
        """Equal for equal maps, so that a page need not be sent one that it has."""
        digest = hashlib.sha256(json.dumps([self.sensors, self.names]).encode())
        digest.update(self.points.tobytes() + self.links.tobytes())
        return digest.hexdigest()[:16]


def in_metres(coordinates: np.ndarray) -> np.ndarray:
    """An equirectangular projection about the network's middle, which may lie on the date line."""
    latitude, longitude = np.radians(coordinates.astype(float)).T
    middle_latitude = np.nanmean(latitude)
    turned = np.exp(1j * longitude)
    east = np.angle(turned * np.nanmean(turned).conjugate()) * np.cos(middle_latitude)
    return np.asarray(EARTH_RADIUS * (east + 1j * (latitude - middle_latitude)))


def direct_links(adjacency: sparse.csr_array, placed: np.ndarray) -> np.ndarray:
    """`[link, (from, to)]`, among the `placed` sensors.

    Many graphs link a sensor with all those that lie a few km downstream. So a link is left out if two
    stronger ones lead the same way, through a sensor in between.
    """
    edges = adjacency.tocoo()
    kept = (edges.row != edges.col) & (edges.data > 0) & placed[edges.row] & placed[edges.col]
    order = np.flatnonzero(kept)[np.lexsort((-edges.data[kept], edges.row[kept]))]
    starts, ends, weights = edges.row[order], edges.col[order], edges.data[order]
    ranks = np.arange(len(starts)) - np.searchsorted(starts, starts)
    starts, ends, weights, ranks = (each[ranks < MOST_LINKS] for each in (starts, ends, weights, ranks))

    bypassed = np.zeros(len(starts), bool)
    for back in range(1, MOST_LINKS):
        later = np.flatnonzero(ranks >= back)
        if len(later):
            stronger = later - back  # a link from the same sensor
            onward = np.asarray(adjacency[ends[stronger], ends[later]]).ravel()
            bypassed[later] |= np.minimum(weights[stronger], onward) > weights[later]
    return np.stack([starts, ends], 1)[~bypassed].astype(int)


def kerbs(points: np.ndarray, links: np.ndarray) -> np.ndarray:
    """`[sensor]`: across its direction of travel, to the side on which the network drives."""
    headings = _headings(points, links)
    return np.asarray(headings * (1j if _drives_on_the_left(points, headings) else -1j))


def _headings(points: np.ndarray, links: np.ndarray) -> np.ndarray:
    """`[sensor]`, of length 1: the mean direction of its links. It is 0 if they run both ways."""
    directions = _of_length_1(points[links[:, 1]] - points[links[:, 0]])
    sums = np.zeros(len(points), complex)
    for sensors in links.T:
        np.add.at(sums, sensors, directions)
    return _of_length_1(sums.round(6))


def _drives_on_the_left(points: np.ndarray, headings: np.ndarray) -> bool:
    """So it does if oncoming traffic mostly lies to the right."""
    directed = np.flatnonzero(headings)
    if len(directed) < 2:
        return False
    points, headings = points[directed], headings[directed]
    plane = np.stack([points.real, points.imag], 1)
    distances, others = KDTree(plane).query(plane, min(NEAREST, len(points)))
    oncoming = (distances < ROAD_WIDTH) & ((headings[others] / headings[:, None]).real < OPPOSITE)
    to_the_left = ((points[others] - points[:, None]) / headings[:, None]).imag
    return bool(np.sign(to_the_left[oncoming]).sum() < 0)


def _of_length_1(vectors: np.ndarray) -> np.ndarray:
    return np.divide(vectors, np.abs(vectors), out=np.zeros_like(vectors), where=vectors != 0)
