"""`stforecast serve`: readings in, forecasts out, over HTTP. It needs the extra `serve`."""
