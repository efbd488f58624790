"""Half an hour of a Caltrans PeMS station export, and the stations' metadata, in the agency's formats."""

from samples.copies import copies
from samples.source import Source

EXPORT_SOURCE = Source("GillianZili/5800_final_project", "9fed2e37d5a20fdf5ad8dd8ad86f35b8f64e7d8a")
METADATA_SOURCE = Source("benchoi93/PeMS-BAY-2022", "a17d0852456801f907de319a99b0ca016faa2ed0")
EXPORT = "d04_text_station_5min_2026_04_02.txt"
METADATA = "d04_text_meta_2021_10_16.txt"
SAMPLE = copies(
    {
        f"caltrans/{EXPORT}": (EXPORT_SOURCE, f"data/{EXPORT}"),
        f"caltrans/{METADATA}": (METADATA_SOURCE, METADATA),
    }
)
