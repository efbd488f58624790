"""From a raw table to readings: which columns hold the time, the sensor and the value."""
