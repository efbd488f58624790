"""The readings that a forecast takes otherwise than its scores do, since they lie in a flat run."""

from typing import NamedTuple

import numpy as np


class FlatCells(NamedTuple):
    """Each array is `[cell]`, in the order of the rows.

    A forecast cannot know that a detector has died or frozen until the run of equal readings is long enough.
    Up to then it reads them as they were sent, and from then on as missing.
    """

    rows: np.ndarray
    sensors: np.ndarray
    channels: np.ndarray
    sent: np.ndarray
    proved_at: np.ndarray  # a row

    def show_as_known(self, readings: np.ndarray, rows: np.ndarray, now: np.ndarray) -> None:
        """In place. `readings` `[..., sensor, channel]` are those of `rows`, seen from the row `now`."""
        first = self.rows.searchsorted(rows.ravel())
        counts = self.rows.searchsorted(rows.ravel(), "right") - first
        owners = np.repeat(np.arange(rows.size), counts)
        cells = np.arange(len(owners)) + (first + counts - np.cumsum(counts))[owners]
        places = np.unravel_index(owners, rows.shape)
        proved = np.broadcast_to(now, rows.shape)[places] >= self.proved_at[cells]
        known = np.where(proved, np.nan, self.sent[cells])
        readings[(*places, self.sensors[cells], self.channels[cells])] = known

    def with_sensors_at(self, places: np.ndarray) -> "FlatCells":
        """For the series whose sensors are those at `places` of this one's, or none at the place -1."""
        moved_to = np.full(max(places.max(), self.sensors.max(initial=0)) + 1, -1)
        moved_to[places[places >= 0]] = np.flatnonzero(places >= 0)
        moved = self._replace(sensors=moved_to[self.sensors])
        return FlatCells._make(field[moved.sensors >= 0] for field in moved)
