"""Change the attention of a model without editing its source."""
