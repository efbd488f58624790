"""Find and cure attention sinks in any PyTorch model.

`ProbeCallback` stays in `stforecast.diagnosis.callback`, because Lightning is slow to import.
"""

from stforecast.diagnosis.cure import regularize as regularize
from stforecast.diagnosis.heatmaps import draw
from stforecast.diagnosis.probing import probe as probe
from stforecast.diagnosis.result import Diagnosis, Forecast, Layer, Skipped, Sweep

__all__ = ["Diagnosis", "Forecast", "Layer", "Skipped", "Sweep", "draw"]
