"""One module for each file format. `stforecast.data.files` registers them."""
