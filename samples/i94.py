"""Vehicles an hour at one site of Interstate 94 in Minnesota, 2012 to 2018, with the weather."""

from samples.copies import copies
from samples.source import Source

SOURCE = Source("netashanas/Heavy-Trafic-on-I-94", "6f955025be153914e3df887864239e686b5a8b90")
TABLE = "Metro_Interstate_Traffic_Volume.csv"
SAMPLE = copies({f"i94/{TABLE}": (SOURCE, TABLE)})
