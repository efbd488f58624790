"""Find and cure attention sinks in any PyTorch model.

`ProbeCallback` stays in `stforecast.diagnosis.callback`, because Lightning is slow to import.
"""

from stforecast.diagnosis.cure.twin import regularize as regularize
from stforecast.diagnosis.probing import probe as probe
from stforecast.diagnosis.result import Diagnosis, Forecast, Hops, Layer, Skipped, Sweep
from stforecast.diagnosis.show.heatmaps import draw

__all__ = ["Diagnosis", "Forecast", "Hops", "Layer", "Skipped", "Sweep", "draw"]
