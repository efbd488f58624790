"""The locations of LargeST's 3,834 sensors in Greater Los Angeles."""

from samples.copies import copies
from samples.source import Source

# LargeST's own repository holds no data, and points to Kaggle.
SOURCE = Source("LMissher/PatchSTG", "8b298b230227a304a082e05241c69dca3740a73d")
SAMPLE = copies({"largest/gla_meta.csv": (SOURCE, "data/GLA/gla_meta.csv")})
