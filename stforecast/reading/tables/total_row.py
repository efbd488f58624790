"""A last row that has no time and no label, and only adds up the rows above it."""

import numpy as np
import pyarrow as pa

from stforecast.io.table import lower_text
from stforecast.notes import NoteKind, Notes
from stforecast.reading.tables.readings import Readings
from stforecast.reading.tables.seen import Seen

ROUNDING = 1e-4  # relative; a spreadsheet adds more digits than it shows


def without_total_row(readings: Readings, seen: Seen, notes: Notes) -> Readings:
    """Any other row without a time stays, and is refused later."""
    targets, earlier = readings.values[:, :, 0], seen.sums
    if earlier is not None:
        seen.sums = earlier + np.nansum(targets, axis=0, dtype=np.float64)
    if readings.stamps is None or not _ends_undated(readings.stamps):
        return readings
    sums = np.array(np.nansum(targets[:-1], axis=0, dtype=np.float64))
    if earlier is not None:
        sums += earlier
    filled = ~np.isnan(targets[-1])
    if not filled.any() or not np.allclose(targets[-1][filled], sums[filled], rtol=ROUNDING):
        return readings
    last = len(targets) - 1
    notes.add(NoteKind.TOTAL_ROW, f"Left out row {readings.where(last).row}, the sum of the rows above it.")
    return readings.take(np.arange(last))


def _ends_undated(stamps: pa.Array) -> bool:
    last = stamps[-1:]
    return bool((last if pa.types.is_timestamp(last.type) else lower_text(last)).null_count)
