"""Show a diagnosis, from its JSON form: as text, as HTML and as heat maps."""
