"""A traffic model that forecasts networks it was not trained on, and what pretrains and scores it."""
