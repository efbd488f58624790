"""Vehicle counts at 123 sensors in The Hague, every 15 minutes of November 2019, with their graph."""

from samples.copies import copies
from samples.source import Source

SOURCE = Source("mmtop/UrbanDCRNN", "5c04fdd3ac36f06950ba2999ca3ccc8465e64859")
SAMPLE = copies(
    {
        "den-haag/DH.h5": (SOURCE, "data/DH.h5"),
        "den-haag/adj_mx.pkl": (SOURCE, "data/sensor_graph/adj_mx.pkl"),
        "den-haag/denhaag_cost.csv": (SOURCE, "data/sensor_graph/denhaag_cost.csv"),
        "den-haag/graph_sensor_locations.csv": (SOURCE, "data/sensor_graph/graph_sensor_locations.csv"),
    }
)
