"""Lightning's part: the module, its data, its callbacks and its optimiser. It knows no model by name."""
